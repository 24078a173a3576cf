"""Which device and precision a name means, and how work reaches a device."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from aot.errors import CapacityError, InputError
from aot.models.base import PRECISIONS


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


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    try:
        with torch.inference_mode(), torch.cuda.device(device if device.type == "cuda" else -1):
            yield
    except torch.OutOfMemoryError as error:
        raise CapacityError(f"{device} is out of memory. Lower max_size or max_memory_frames.") from error


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """To the device without waiting for it; on a CPU, without a copy."""
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)
