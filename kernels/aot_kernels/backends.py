"""Which of an op's three implementations runs."""

import functools
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, get_args

import torch

Backend = Literal["auto", "reference", "tiled", "triton"]
BACKENDS = get_args(Backend)

_default: ContextVar[str] = ContextVar("aot_kernels_backend", default="auto")


@contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    """Makes `backend="auto"` mean `backend`, in this thread and for the length of the block."""
    token = _default.set(_checked(backend))
    try:
        yield
    finally:
        _default.reset(token)


def requested(backend: str) -> str:
    """What a call's argument and `use_backend` ask for together. "auto" leaves the choice to the op."""
    return _default.get() if backend == "auto" else _checked(backend)


@functools.cache
def best_for(device: torch.device) -> str:
    """Triton where it is installed and supports the card (Ampere and later), else torch alone."""
    supported = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return "triton" if supported and importlib.util.find_spec("triton") else "tiled"


def _checked(backend: str) -> str:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    return backend
