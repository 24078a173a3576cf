"""What will run on this machine, checked by a real step."""

import platform
from collections.abc import Iterator
from importlib import import_module, metadata
from typing import Literal, NamedTuple

import torch

from aot import bench
from aot.errors import AotError
from aot.models import cards, weights
from aot.models.base import Model
from aot.models.catalog import CLICK_MODEL
from aot.models.devices import has_bf16, has_int8, pick_device
from aot.tracking.tracker import Tracker
from aot.types import Size
from aot_kernels import private, use_backend
from aot_kernels.readiness import triton_obstacle

_LIBRARIES = {"torch": "torch", "av": "av", "opencv-python": "cv2", "fastapi": "fastapi"}
_CHECKED_MODELS = ("aott", "deaott")
"""Between them they call every kernel."""
_LARGEST_ERRORS = {"fp32": 0.002, "fp16": 0.03, "bf16": 0.15}
"""Of a probability, against the plain twins in fp32."""


class Finding(NamedTuple):
    """One line of the doctor's report."""

    subject: str
    said: str
    state: Literal["ok", "note", "fault"] = "ok"


def examine(device_name: str = "auto", precision: str = "auto") -> Iterator[Finding]:
    """Downloads nothing. A finding that is not ok says how to fix it."""
    yield Finding("python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    yield from (_library(*names) for names in _LIBRARIES.items())
    try:
        device = pick_device(device_name)
    except AotError as error:
        yield Finding("device", str(error), "fault")
        return
    yield from (
        _card(device) if device.type == "cuda" else _processor(device, passed_over=device_name == "auto")
    )
    for subject, name in (("model", weights.resolve("auto", device.type)), ("clicks", CLICK_MODEL)):
        if weights.is_installed(name):
            yield Finding(subject, name)
        else:
            yield Finding(
                subject, f"{name} downloads at first use. To get it now: aot models pull {name}", "note"
            )
    yield from (_step(name, device, precision) for name in _CHECKED_MODELS)


def _library(package: str, module: str) -> Finding:
    try:
        return Finding(package, getattr(import_module(module), "__version__", "installed"))
    except ImportError as error:
        return Finding(package, f"{error}. Install it with: pip install {package}", "fault")


def _card(device: torch.device) -> Iterator[Finding]:
    card = torch.cuda.get_device_properties(device)
    yield Finding(
        "device", f"{device}: {card.name}, {card.total_memory >> 20:,} MiB, CUDA {torch.version.cuda}"
    )
    if obstacle := triton_obstacle(device):
        yield Finding("attention", f"tiled, which is slower than Triton. {obstacle}", "note")
    else:
        yield Finding("attention", f"Triton {metadata.version('triton')}")


def _processor(device: torch.device, passed_over: bool) -> Iterator[Finding]:
    lower = ", int8" * has_int8(device) + ", bf16" * has_bf16(device)
    yield Finding(
        "device", f"cpu: {torch.backends.cpu.get_cpu_capability()}{lower}, {torch.get_num_threads()} threads"
    )
    if passed_over and cards.is_present():
        yield Finding("card", f"It is not used: {cards.obstacle(0)}", "note")
    yield Finding("attention", "tiled")
    if missing := [op for op in ("convolution", "linear", "flash attention") if not private.works(op)]:
        cure = "Plain ones run in their place, more slowly. torch 2.13 for x86 has them."
        yield Finding("cpu ops", f"This torch lacks the fused {', '.join(missing)}. {cure}", "note")


def _step(name: str, device: torch.device, precision: str) -> Finding:
    subject = f"{name} step"
    try:
        model = bench.seeded_model(name, str(device), "auto" if precision == "int8" else precision)
        tuned = _probabilities(model)
        with use_backend("reference"):
            plain = _probabilities(bench.seeded_model(name, "cpu", "fp32", plain=True))
    except Exception as error:  # this is the command that people run to learn which
        return Finding(subject, f"It fails with {type(error).__name__}: {error}", "fault")
    gap, limit = float((tuned - plain).abs().max()), _LARGEST_ERRORS[model.precision]
    said = f"In {model.precision}, probabilities are within {gap:.1g} of the plain twins'"
    if gap <= limit:
        return Finding(subject, f"{said}.")
    cure = "Do not trust masks from this set-up: try precision fp32 or device cpu, and report it."
    return Finding(subject, f"{said}, and should be within {limit}. {cure}", "fault")


def _probabilities(model: Model) -> torch.Tensor:
    frames, labels = bench.scene(Size(145, 193), 2)
    tracker = Tracker(model)
    tracker.step(next(frames), labels)
    shares = tracker.step(next(frames), probabilities=True).probabilities or {}
    return torch.stack([torch.from_numpy(share) for share in shares.values()])
