"""A wide 3×3 convolution by Winograd's F(4×4, 3×3) (Lavin, Gray, CVPR 2016): a quarter of the products.

A 6×6 patch and the kernel are each taken to 36 values of a polynomial, where convolving is multiplying,
and the products are interpolated back to 4×4 outputs. The result differs from the plain one by rounding.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import torch
from torch import Tensor

from aot.models.layers import PACKINGS, Conv, channels_first, channels_last
from aot_kernels import private

_TILE, _PATCH = 4, 6
# With infinity as the sixth. These round less than 0, ±1, ±2 (Barabasz et al., 2020).
_POINTS = (0, 1, -1, 0.5, -2)
_PRODUCTS = private.Geometry([0, 0], [1, 1], [1, 1], _PATCH**2)
TILES_AT_ONCE = 256
"""Enough to repay reading the weights, which are four times as large."""
FEWEST_TILES = 64


def _powers(count: int) -> Tensor:
    """`[6, count]`: evaluates a polynomial of so many coefficients at each point."""
    rows = [[point**power for power in range(count)] for point in _POINTS] + [[0] * (count - 1) + [1]]
    return torch.tensor(rows, dtype=torch.float64, device="cpu")


class WideConv(Conv):
    """On a CPU, once packed, large maps take Winograd's way."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3)
        self._spectra: Callable[[torch.Size], Tensor] | None = None

    def pack(self) -> None:
        super().pack()
        # Elsewhere oneDNN may have no fast kernel for a grouped convolution.
        if self._packed is not None and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512"):
            assert self.bias is not None
            self._spectra = lru_cache(PACKINGS)(partial(_packed_spectra, self.weight))
            self._inward = _powers(_PATCH).inverse().T.float().contiguous()
            self._outward = _powers(_TILE).T.float().contiguous()
            # Every power of the point 1 is 1, so what is added there reaches each output once.
            spread = self.bias.new_zeros(_PATCH, _PATCH, len(self.bias))
            spread[_POINTS.index(1), _POINTS.index(1)] = self.bias
            self._spread_bias = spread.flatten()

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        small = x.shape[1] * x.shape[2] < FEWEST_TILES * _TILE**2
        if torch.compiler.is_compiling() or self._spectra is None or small or residual is not None:
            return super().forward(x, residual)
        output = x.new_empty(*x.shape[:3], len(self.weight))
        for image, target in zip(x.contiguous(), output, strict=True):
            self._convolve(image, target)
        return output

    def _convolve(self, image: Tensor, output: Tensor) -> None:
        """Both are `[height, width, channels]`. A band is a row of tiles, and is transformed in the cache."""
        assert self._spectra is not None
        height, width, channels = image.shape
        across, tops = -(-width // _TILE), range(0, height, _TILE)
        rounds = -(-len(tops) // max(1, TILES_AT_ONCE // across))
        bands = -(-len(tops) // rounds)
        columns = image.new_zeros(across * _TILE + 2, _PATCH, channels)  # with the padding on both sides
        patches = columns.flatten(1).unfold(0, _PATCH, _TILE).mT
        spectra = image.new_empty(bands, across, _PATCH, _PATCH * channels)
        as_map = channels_first(spectra.view(1, bands, across, -1))
        weight = self._spectra(as_map.shape)
        for start in range(0, len(tops), bands):
            # A shorter last round leaves the bands of the one before in place: one shape, one packing.
            some = tops[start : start + bands]
            for top, band in zip(some, spectra, strict=False):
                first, stop = max(top - 1, 0), min(top - 1 + _PATCH, height)
                down = self._inward[:, first - top + 1 : stop - top + 1].expand(width, -1, -1)
                torch.bmm(down, image[first:stop].transpose(0, 1), out=columns[1 : 1 + width])
                torch.bmm(self._inward.expand(across, -1, -1), patches, out=band)
            products = channels_last(private.convolve(as_map, weight, self._spread_bias, _PRODUCTS))[0]
            for top, band in zip(some, products, strict=False):
                wide = (self._outward @ band.view(across, _PATCH, -1)).view(across * _TILE, _PATCH, -1)
                rows = output[top : top + _TILE]
                rows.copy_((self._outward[: len(rows)] @ wide[:width]).transpose(0, 1))


def _packed_spectra(weight: Tensor, shape: torch.Size) -> Tensor:
    """A 1×1 convolution with a group for each pair of points: the column's, then the row's."""
    spectra = torch.einsum("ay,bx,oiyx->baoi", _powers(3), _powers(3), weight.double())
    return private.pack(spectra.float().reshape(-1, weight.shape[1], 1, 1), _PRODUCTS, shape)
