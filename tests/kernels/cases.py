"""Seeded calls of the ops, and how far a backend strays from the reference on them. Needs only torch."""

import math
from dataclasses import dataclass, replace

import torch

import aot_kernels
from aot_kernels.ops import group_norm

FP16, BF16, FP32 = torch.float16, torch.bfloat16, torch.float32
# Largest error over largest output. A half-precision result is rounded by up to 2⁻¹¹ or 2⁻⁸ of its size.
TOLERANCES = {FP32: 2e-5, FP16: 2e-3, BF16: 1e-2}


@dataclass(frozen=True, kw_only=True)
class Case:
    batch: int = 1
    dtype: torch.dtype = FP32
    bank_dtype: torch.dtype = FP16
    spread: float = 1.0  # multiplies the scores
    views: bool = False  # no input is contiguous, and the items share their keys

    def call(self, backend, device="cpu"):
        return self.op(*self.inputs(device), **self.options, backend=backend)

    def error(self, backend, device="cpu"):
        query, *others = self.inputs(device)
        expected = self.op(query.float(), *others, **self.options, backend="reference")
        actual = self.call(backend, device)
        assert (actual.shape, actual.dtype, actual.is_contiguous()) == (expected.shape, self.dtype, True)
        return float((actual - expected).abs().max() / expected.abs().max())

    @property
    def tolerance(self):
        return TOLERANCES[self.dtype]

    def _tensors(self, device, query, key, value):
        torch.manual_seed(0)
        key = self._normal(device, self.bank_dtype, self.batch, *key)
        return (
            self._normal(device, self.dtype, self.batch, *query).mul_(self.spread),
            key[:1].expand(key.shape) if self.views else key,
            self._normal(device, self.bank_dtype, self.batch, *value),
        )

    def _normal(self, device, dtype, *shape):
        if not self.views:
            return torch.randn(shape).to(device, dtype)
        larger = torch.randn([size + 3 for size in shape]).to(device, dtype)
        return larger[tuple(slice(1, size + 1) for size in shape)]


@dataclass(frozen=True)
class Local(Case):
    height: int
    width: int
    heads: int
    dim: int
    value_dim: int
    relative_value: bool = True
    max_offset: int = 7

    op = staticmethod(aot_kernels.local_attention)
    options = property(lambda self: {"max_offset": self.max_offset})

    def inputs(self, device="cpu"):
        grid, table = (self.height, self.width, self.heads), (self.heads, (2 * self.max_offset + 1) ** 2)
        return (
            *self._tensors(device, (*grid, self.dim), (*grid, self.dim), (*grid, self.value_dim)),
            self._normal(device, self.dtype, *table, self.dim).div_(math.sqrt(self.dim)),
            self._normal(device, self.dtype, *table),
            self._normal(device, self.dtype, *table, self.value_dim) if self.relative_value else None,
        )


@dataclass(frozen=True)
class Correlation(Case):
    height: int
    width: int
    channels: int
    max_offset: int = 7

    op = staticmethod(aot_kernels.local_correlation)
    options = Local.options

    def inputs(self, device="cpu"):
        shape = (self.height, self.width, self.channels)
        return self._tensors(device, shape, shape, ())[:2]


@dataclass(frozen=True)
class Bank(Case):
    queries: int
    capacity: int
    heads: int
    dim: int
    value_dim: int
    lengths: tuple[int, ...] | None = None

    op = staticmethod(aot_kernels.bank_attention)
    options = property(lambda self: {})

    def inputs(self, device="cpu"):
        bank = (self.capacity, self.heads)
        query, key, value = self._tensors(
            device, (self.queries, self.heads, self.dim), (*bank, self.dim), (*bank, self.value_dim)
        )
        if self.lengths is None:
            return query, key, value, None
        for item, length in enumerate(self.lengths):  # as memory that was never written may be
            key[item, max(self.lengths) if self.views else length :] = math.nan
            value[item, length:] = math.nan
        return query, key, value, torch.tensor(self.lengths, dtype=torch.int32, device=device)


@dataclass(frozen=True)
class Norm(Case):
    height: int
    width: int
    channels: int
    groups: int
    activation: str = "none"
    mean: float = 0

    op = staticmethod(group_norm)
    options = property(lambda self: {"activation": self.activation})

    def inputs(self, device="cpu"):
        torch.manual_seed(0)
        x = self._normal(device, self.dtype, self.batch, self.height, self.width, self.channels) + self.mean
        return x, self.groups, *(self._normal(device, self.dtype, self.channels) for _ in range(2))

    def error(self, backend, device="cpu"):
        x, groups, weight, bias = self.inputs(device)
        normed = torch.nn.functional.group_norm(
            x.double().permute(0, 3, 1, 2), groups, weight.double(), bias.double()
        )
        expected = {"none": lambda x: x, "relu": torch.relu, "gelu": torch.nn.functional.gelu}[
            self.activation
        ](normed)
        return float(
            (self.call(backend, device).permute(0, 3, 1, 2) - expected).abs().max() / expected.abs().max()
        )


# Small enough for Triton's interpreter.
AWKWARD = {
    "local 1x1": Local(1, 1, 2, 32, 32),
    "local one row": Local(1, 35, 1, 8, 5, dtype=FP16),
    "local one column": Local(17, 1, 1, 20, 40, dtype=FP16),
    "local aot": Local(2, 5, 8, 32, 32, dtype=FP16),
    "local deaot": Local(3, 4, 1, 128, 1024, relative_value=False, dtype=FP16),
    "local pyramid": Local(9, 18, 1, 256, 256, dtype=FP16),
    "local views": Local(2, 7, 2, 24, 136, batch=2, views=True, bank_dtype=FP32),
    "local bf16": Local(4, 9, 1, 32, 32, dtype=BF16),
    "local offset 0": Local(3, 7, 1, 16, 16, max_offset=0),
    "local offset 2": Local(4, 17, 1, 16, 16, max_offset=2, dtype=FP16, bank_dtype=FP32),
    "local sharp": Local(5, 9, 1, 16, 16, spread=50),
    "correlation 1x1": Correlation(1, 1, 1),
    "correlation wide": Correlation(9, 19, 70, max_offset=1, dtype=FP16),
    "correlation views": Correlation(2, 5, 3, batch=2, views=True),
    "correlation far": Correlation(2, 27, 8, max_offset=10, dtype=BF16),
    "bank one token": Bank(1, 1, 1, 8, 8),
    "bank aot": Bank(35, 150, 8, 32, 32, lengths=(1, 131), batch=2, dtype=FP16),
    "bank deaot": Bank(131, 100, 1, 128, 1024, lengths=(67,), dtype=FP16),
    "bank parts": Bank(19, 1600, 1, 256, 64, lengths=(1599, 3), batch=2, dtype=FP16),
    "bank views": Bank(33, 70, 2, 24, 40, lengths=(70, 41), batch=2, views=True, bank_dtype=FP32),
    "bank bf16": Bank(9, 77, 2, 64, 64, dtype=BF16),
    "bank sharp": Bank(5, 1100, 1, 16, 24, spread=50),
    "norm one place": Norm(1, 1, 16, 2),
    "norm shares": Norm(23, 19, 96, 4, "relu", batch=2, views=True),
    "norm half": Norm(9, 31, 64, 2, "gelu", mean=8, dtype=FP16),
}

# Every shape that a model uses, at 480p.
MODELS = {
    "local aot": Local(31, 54, 8, 32, 32),
    "local deaot": Local(31, 54, 1, 128, 1024, relative_value=False),
    "local pyramid": Local(61, 107, 1, 256, 256),
    "correlation": Correlation(31, 54, 256),
    "bank aot": Bank(1674, 3348, 8, 32, 32, lengths=(3000,)),
    "bank deaot": Bank(1674, 3348, 1, 128, 1024, lengths=(3000,)),
    "bank pyramid": Bank(1674, 3348, 1, 256, 256, lengths=(3000,)),
    "bank sam": Bank(1024, 7232, 1, 256, 64, lengths=(7000,)),
    "self deaot": Bank(1674, 1674, 1, 128, 1024),
    "self pyramid": Bank(6527, 3264, 4, 64, 64),
}


def model_case(name, dtype):
    return replace(MODELS[name], dtype=dtype)
