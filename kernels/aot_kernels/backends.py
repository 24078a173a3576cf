"""Which of an op's three implementations runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Literal, get_args

import torch
from torch import Tensor
from torch.backends import cuda
from torch.nn import functional

from aot_kernels import reference, tiled
from aot_kernels.readiness import triton_obstacle

Backend = Literal["auto", "reference", "tiled", "triton"]
BACKENDS = get_args(Backend)
# The attention kernels hold a whole key, and a whole row of the window, in one tile.
TRITON_MAX_DIM = 256
TRITON_MAX_OFFSET = 7

_default: ContextVar[str] = ContextVar("aot_kernels_backend", default="auto")


@contextmanager
def use_backend(backend: Backend) -> Iterator[None]:
    """Makes `backend="auto"` mean `backend`, in this thread and for the length of the block."""
    token = _default.set(_checked(backend))
    try:
        yield
    finally:
        _default.reset(token)


def local_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    relative_key: Tensor,
    relative_bias: Tensor,
    relative_value: Tensor | None,
    max_offset: int,
    backend: str,
) -> Tensor:
    chosen = _choose(backend, query.device, query.shape[-1], max_offset)
    return chosen.local_attention(query, key, value, relative_key, relative_bias, relative_value, max_offset)


def local_correlation(first: Tensor, second: Tensor, max_offset: int, backend: str) -> Tensor:
    return _choose(backend, first.device).local_correlation(first, second, max_offset)


def bank_attention(query: Tensor, key: Tensor, value: Tensor, lengths: Tensor | None, backend: str) -> Tensor:
    if query.is_cuda and _requested(backend) == "auto":
        by_head = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
        if _prefers_sdpa(*by_head, lengths):
            return functional.scaled_dot_product_attention(*by_head).transpose(1, 2).contiguous()
    return _choose(backend, query.device, query.shape[-1]).bank_attention(query, key, value, lengths)


def group_norm(
    x: Tensor, groups: int, weight: Tensor, bias: Tensor, epsilon: float, activation: str, backend: str
) -> Tensor:
    return _choose(backend, x.device).group_norm(x, groups, weight, bias, epsilon, activation)


def _prefers_sdpa(query: Tensor, key: Tensor, value: Tensor, lengths: Tensor | None) -> bool:
    """Torch's flash kernel where it applies; it cannot take lengths. Reasoned, not measured on a GPU."""
    return lengths is None and cuda.can_use_flash_attention(
        cuda.SDPAParams(query, key, value, None, 0.0, False, False)
    )


def _choose(backend: str, device: torch.device, dim: int = 0, max_offset: int = 0) -> ModuleType:
    backend = _requested(backend)
    fits_triton = dim <= TRITON_MAX_DIM and max_offset <= TRITON_MAX_OFFSET
    if backend == "auto":
        backend = "triton" if fits_triton and not triton_obstacle(device) else "tiled"
    if backend != "triton":
        return tiled if backend == "tiled" else reference
    if not fits_triton:
        raise ValueError(
            f"the triton backend takes keys up to {TRITON_MAX_DIM} wide and a max_offset up to "
            f"{TRITON_MAX_OFFSET}; use the tiled one"
        )
    if (obstacle := triton_obstacle(device)) and os.environ.get("TRITON_INTERPRET") != "1":
        raise ValueError(f"the triton backend needs Triton and a CUDA card that it serves. {obstacle}")
    from aot_kernels import gpu

    return gpu


def _requested(backend: str) -> str:
    return _default.get() if backend == "auto" else _checked(backend)


def _checked(backend: str) -> str:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    return backend
