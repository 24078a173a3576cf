"""The public ops. Each checks its arguments and calls a torch custom op, which picks an implementation.

The choice is made inside the custom op, so a compiled or exported graph holds one opaque node for each call.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from aot_kernels import backends
from aot_kernels.backends import Backend


def local_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    relative_key: Tensor,
    relative_bias: Tensor,
    relative_value: Tensor | None = None,
    *,
    max_offset: int = 7,
    backend: Backend = "auto",
) -> Tensor:
    """Attention of each position over the window around it; positions outside the map get no weight.

    With side = 2·max_offset + 1, offset (dy, dx) has index o = side·(dy + max_offset) + (dx + max_offset).
    Its score is query·key/√dim + query·relative_key[o] + relative_bias[o], and its weight multiplies
    value + relative_value[o].

    Args:
        query, key: [batch, height, width, heads, dim]
        value: [batch, height, width, heads, value_dim]
        relative_key: [heads, side², dim]
        relative_bias: [heads, side²]
        relative_value: [heads, side², value_dim]

    Returns:
        [batch, height, width, heads, value_dim], in the query's dtype.
    """
    offsets = _window_side(max_offset) ** 2
    _expect("query", query, ("batch", "height", "width", "heads", "dim"))
    heads, dim = query.shape[3:]
    _expect("key", key, query.shape)
    _expect("value", value, (*query.shape[:4], "value_dim"))
    _expect("relative_key", relative_key, (heads, offsets, dim))
    _expect("relative_bias", relative_bias, (heads, offsets))
    if relative_value is not None:
        _expect("relative_value", relative_value, (heads, offsets, value.shape[4]))
    return torch.ops.aot_kernels.local_attention.default(
        query, key, value, relative_key, relative_bias, relative_value, max_offset, backend
    )


def local_correlation(
    first: Tensor, second: Tensor, *, max_offset: int = 7, backend: Backend = "auto"
) -> Tensor:
    """The cost volume: first[y, x]·second[y + dy, x + dx], unscaled, and zero outside the map.

    Args:
        first, second: [batch, height, width, channels]

    Returns:
        [batch, side, side, height, width] with side = 2·max_offset + 1, in the first's dtype.
        Offset (dy, dx) is at [:, dy + max_offset, dx + max_offset].
    """
    _window_side(max_offset)
    _expect("first", first, ("batch", "height", "width", "channels"))
    _expect("second", second, first.shape)
    return torch.ops.aot_kernels.local_correlation.default(first, second, max_offset, backend)


def bank_attention(
    query: Tensor, key: Tensor, value: Tensor, lengths: Tensor | None = None, *, backend: Backend = "auto"
) -> Tensor:
    """softmax(query·key/√dim)·value over the live tokens of a bank. The rest may hold anything.

    Args:
        query: [batch, queries, heads, dim]
        key: [batch, capacity, heads, dim]
        value: [batch, capacity, heads, value_dim]
        lengths: [batch], int32 on the same device, each from 1 to capacity. None means the whole bank.

    Returns:
        [batch, queries, heads, value_dim], in the query's dtype.
    """
    _expect("query", query, ("batch", "queries", "heads", "dim"))
    batch, _, heads, dim = query.shape
    _expect("key", key, (batch, "capacity", heads, dim))
    _expect("value", value, (*key.shape[:3], "value_dim"))
    if lengths is not None:
        _expect("lengths", lengths, (batch,), (torch.int32,))
    return torch.ops.aot_kernels.bank_attention.default(query, key, value, lengths, backend)


def group_norm(
    x: Tensor,
    groups: int,
    weight: Tensor,
    bias: Tensor,
    epsilon: float = 1e-5,
    activation: str = "none",
    *,
    backend: Backend = "auto",
) -> Tensor:
    """GroupNorm of a channels-last map, then "none", "relu" or "gelu".

    Args:
        x: [batch, height, width, channels], as is the result.
        weight, bias: [channels], in the map's dtype.
    """
    _expect("x", x, ("batch", "height", "width", "channels"))
    _expect("weight", weight, x.shape[3:], (x.dtype,))
    _expect("bias", bias, x.shape[3:], (x.dtype,))
    if groups < 1 or x.shape[3] % groups:
        raise ValueError(f"groups must divide the {x.shape[3]} channels, and {groups} does not")
    if activation not in ("none", "relu", "gelu"):
        raise ValueError(f"activation must be none, relu or gelu, not {activation!r}")
    return torch.ops.aot_kernels.group_norm.default(x, groups, weight, bias, epsilon, activation, backend)


def _window_side(max_offset: int) -> int:
    if max_offset < 0:
        raise ValueError(f"max_offset must be 0 or more, not {max_offset}")
    return 2 * max_offset + 1


def _expect(
    name: str,
    tensor: Tensor,
    shape: tuple[int | str, ...],
    dtypes: tuple[torch.dtype, ...] = (torch.float32, torch.float16, torch.bfloat16),
) -> None:
    """Refuses another dtype or shape. A name in `shape` stands for any size from 1."""
    if tensor.dtype not in dtypes:
        raise ValueError(f"{name} must be {' or '.join(map(str, dtypes))}, not {tensor.dtype}")
    if tensor.ndim != len(shape) or any(
        size == 0 if isinstance(wanted, str) else size != wanted
        for size, wanted in zip(tensor.shape, shape, strict=True)
    ):
        raise ValueError(f"{name} must have shape [{', '.join(map(str, shape))}], not {list(tensor.shape)}")


# Not `torch.library.custom_op`: its first call imports the compiler, which takes seconds.
_library = torch.library.Library("aot_kernels", "DEF")


def _register(op: str, parameters: str, run: Callable[..., Tensor], fake: Callable[..., Tensor]) -> None:
    def run_checked(*arguments: object) -> Tensor:
        devices = {argument.device for argument in arguments if isinstance(argument, Tensor)}
        if len(devices) > 1:
            raise ValueError(f"{op} needs its tensors on one device, not on {sorted(map(str, devices))}")
        device_type = devices.pop().type
        if not torch.is_autocast_enabled(device_type):
            return run(*arguments)
        with torch.autocast(device_type, enabled=False):  # it would narrow the fp32 products
            return run(*arguments)

    def refuse_gradient(*_: object) -> None:
        raise NotImplementedError(f"{op} is for inference, and has no gradient")

    _library.define(f"{op}({parameters}, str backend) -> Tensor")
    _library.impl(op, run_checked, "CompositeExplicitAutograd")
    torch.library.register_fake(f"aot_kernels::{op}", fake, lib=_library)
    torch.library.register_autograd(f"aot_kernels::{op}", refuse_gradient, lib=_library)


def _attention_output(query: Tensor, key: Tensor, value: Tensor, *rest: object) -> Tensor:
    return query.new_empty((*query.shape[:-1], value.shape[-1]))


def _correlation_output(first: Tensor, second: Tensor, max_offset: int, backend: str) -> Tensor:
    side = _window_side(max_offset)
    return first.new_empty((first.shape[0], side, side, *first.shape[1:3]))


_register(
    "local_attention",
    "Tensor query, Tensor key, Tensor value, Tensor relative_key, Tensor relative_bias, "
    "Tensor? relative_value, int max_offset",
    backends.local_attention,
    _attention_output,
)
_register(
    "local_correlation",
    "Tensor first, Tensor second, int max_offset",
    backends.local_correlation,
    _correlation_output,
)
_register(
    "bank_attention",
    "Tensor query, Tensor key, Tensor value, Tensor? lengths",
    backends.bank_attention,
    _attention_output,
)
_register(
    "group_norm",
    "Tensor x, int groups, Tensor weight, Tensor bias, float epsilon, str activation",
    backends.group_norm,
    lambda x, *_: x.new_empty(x.shape),
)
