"""`aot.load`: a model by name, on a device, in a precision."""

import logging
import re
from os import PathLike
from pathlib import Path

import torch

from aot.errors import InputError, ModelError
from aot.models import checkpoints, weights
from aot.models.base import PRECISIONS, Model
from aot.models.catalog import SAM, spec_of

log = logging.getLogger("aot")


def load(
    name: str = "auto",
    checkpoint: str | PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    *,
    download: bool = True,
) -> Model:
    """Load a model once, to share among any number of trackers.

    Args:
        name: A name from `aot models list`. "auto" is the model that `checkpoint` fits, or else the best
            installed AOT model for the device, or else SAM 2.1 tiny.
        checkpoint: A file of weights to use in place of the installed one.
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where there is one.
        precision: "fp32", "fp16", "bf16", or "auto" for fp16 on CUDA and fp32 on a CPU.
        download: Whether to download a model that is not installed.
    """
    where = pick_device(device)
    dtype = pick_dtype(precision, where)
    if checkpoint is not None:
        path = Path(checkpoint).expanduser()
        spec = checkpoints.identify(path) if name == "auto" else spec_of(name)
    else:
        spec = spec_of(weights.resolve(name, where.type))
        if name == "auto" and spec.name == SAM:
            log.warning(
                "Using %s. `aot models pull deaott` gets a faster model, "
                "which tracks ten objects for the price of one.",
                SAM,
            )
        if not download and not weights.is_installed(spec.name):
            raise ModelError(f"{spec.name} is not installed. Run `aot models pull {spec.name}`.")
        path = weights.pull(spec.name)
    model = checkpoints.load_checkpoint(spec, path)
    model.place(where, dtype)
    return model


def pick_device(name: str) -> torch.device:
    name = str(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise InputError(f"The device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    index, count = int(match[1] or 0), torch.cuda.device_count()
    if index >= count:
        raise InputError(f"There is no device {name}: this torch sees {count} CUDA devices.")
    return torch.device("cuda", index)


def pick_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        precision = "fp16" if device.type == "cuda" else "fp32"
    if precision not in PRECISIONS:
        raise InputError(f"The precision must be auto, {', '.join(PRECISIONS)}, not {precision!r}.")
    if device.type == "cpu" and precision == "fp16":
        raise InputError("fp16 is for CUDA. On a CPU use fp32, or bf16 if it has the instructions.")
    if precision == "bf16" and not _has_bf16(device):
        raise InputError(
            f"{device} has no bf16 instructions, and would be many times slower. Use precision auto."
        )
    return PRECISIONS[precision]


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_bf16", "amx_bf16", "bf16"))
