"""Which device and precision a name means, and how work reaches a device."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from aot.errors import CapacityError, InputError
from aot.models import cards
from aot.models.base import PRECISIONS
from aot.models.catalog import Spec, spec_of
from aot.models.numerics import fixed_numerics
from aot_kernels import private

log = logging.getLogger("aot")


def pick_device(name: str) -> torch.device:
    name = str(name)
    if name == "auto":
        if (obstacle := cards.obstacle(0)) is None:
            return torch.device("cuda", 0)
        if cards.is_present():
            _warn_once(f"Running on the CPU, not the card: {obstacle}")
    if name in ("auto", "cpu"):
        return torch.device("cpu")
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise InputError(f"The device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if obstacle := cards.obstacle(index := int(match[1] or 0)):
        raise InputError(f"There is no device {name}: {obstacle}")
    return torch.device("cuda", index)


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def pick_dtype(precision: str, device: torch.device, spec: Spec) -> torch.dtype:
    if precision == "auto":
        precision = "fp16" if device.type == "cuda" else _cpu_precision(device, spec)
    if precision == "int8" and not spec.budget:
        raise InputError(f"int8 is for the SAM 2.1 models, and {spec.name} is none. Use precision auto.")
    if precision == "int8" and not has_int8(device):
        raise InputError(f"int8 is for a CPU with AVX2, and {device} is none. Use precision auto.")
    if precision not in PRECISIONS:
        raise InputError(f"The precision must be auto, {', '.join(PRECISIONS)}, not {precision!r}.")
    if device.type == "cpu" and precision == "fp16":
        raise InputError("fp16 is for CUDA. On a CPU use fp32, or bf16 if it has the instructions.")
    if precision == "bf16" and not has_bf16(device):
        raise InputError(
            f"{device} has no bf16 instructions, and would be many times slower. Use precision auto."
        )
    return PRECISIONS[precision]


def _cpu_precision(device: torch.device, spec: Spec) -> str:
    """Arm's bf16 has not been measured."""
    pays = has_int8(device) if spec.cpu_precision == "int8" else _has_any("avx512_bf16", "amx_bf16")
    return spec.cpu_precision if pays else "fp32"


def needs_fp32_twin(precision: str, device: torch.device, spec: Spec) -> bool:
    """Whether a model is also loaded in fp32, for clicks and for work that began so."""
    by_default = precision == "auto" and device.type == "cpu" and _cpu_precision(device, spec) != "fp32"
    return by_default or precision == "int8"


def placement_for(name: str, precision: str, device: str) -> tuple[str, str]:
    """The device and precision with which to go on with work that a model began in `precision`.

    On a CPU, work in the model's default goes on under "auto", which needs no special instructions.
    """
    device = "cpu" if precision == "int8" else device
    by_default = "fp32" != precision == spec_of(name).cpu_precision and pick_device(device).type == "cpu"
    return device, "auto" if by_default else precision


def has_int8(device: torch.device) -> bool:
    return device.type == "cpu" and _has_any("avx2") and private.works("int8 linear")


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return _has_any("avx512_bf16", "amx_bf16", "bf16")


def _has_any(*features: str) -> bool:
    return any(map(torch.cpu.get_capabilities().get, features))


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    try:
        current = torch.cuda.device(device if device.type == "cuda" else -1)
        with torch.inference_mode(), fixed_numerics(device), current:
            yield
    except torch.OutOfMemoryError as error:
        raise CapacityError(f"{device} is out of memory. Lower max_size or max_memory_frames.") from error


def lasting_fault(device: torch.device) -> str | None:
    """The error that has broken a device for the rest of this process, if one has. Waits for its work.

    After an illegal address or an ECC error every CUDA call fails, while other errors are reported once.
    """
    if device.type != "cuda":
        return None
    for _ in range(2):
        try:
            # Not the whole device: that would spoil a graph that another thread is capturing.
            torch.cuda.current_stream(device).synchronize()
        except RuntimeError as error:
            fault = str(error).partition("\n")[0]
        else:
            return None
    return fault


def upload(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """To the device; on a CPU, without a copy. For a card, the caller may reuse its array on return.

    An array goes through a pinned copy, so that the host need not wait. One that is pinned already would not
    be copied, so for that one the host waits.
    """
    if isinstance(array, Tensor):
        tensor = array.contiguous()
    else:
        tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if tensor.is_cpu and device.type != "cpu" and not tensor.is_pinned():
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
