"""SAM's codes for places in a picture and in time. All are worked out in fp32."""

import math
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

import torch
from torch import Tensor

from aot.models.sam2.parts import WIDTH

_LONGEST_WAVE = 10_000.0


def _kept(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Keeps the last few tables of a pure function, whose callers must not write to them.

    A traced or captured graph makes its own: it would outlive a kept table that it pointed to.
    """
    cached = lru_cache(maxsize=4)(make)

    @wraps(make)
    def table(*args: Any) -> Tensor:
        in_graph = torch.compiler.is_compiling() or (
            torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        )
        return make(*args) if in_graph else cached(*args)

    return table


def _phases(places: Tensor, count: int) -> Tensor:
    """`[…]` to `[…, count]`: each place in waves of geometrically rising length."""
    steps = torch.arange(count, device=places.device) / count
    return places[..., None] * (-math.log(_LONGEST_WAVE) * steps).exp()


def _by_axis(code: Tensor) -> tuple[Tensor, Tensor]:
    """A code along one axis, `[side, channels]`, as each token's for its row and for its column."""
    side = code.shape[0]
    return code[:, None].expand(-1, side, -1).flatten(0, 1), code.repeat(side, 1)


@_kept
def patch_code(background: Tensor, window: Tensor, side: int) -> Tensor:
    """`[1, side, side, channels]`: one learnt map stretched over the picture, and one tiled across it."""
    stretched = torch.nn.functional.interpolate(background.float(), (side, side), mode="bicubic")
    repeats = side // window.shape[-1]
    return (stretched + window.tile(repeats, repeats)).permute(0, 2, 3, 1).contiguous().to(window.dtype)


@_kept
def sine_code(side: int, channels: int, device: torch.device) -> Tensor:
    """`[side², channels]`: pairs of a sine and a cosine, of the row and then of the column."""
    phases = _phases(torch.arange(1, side + 1, device=device) * (math.tau / (side + 1e-6)), channels // 4)
    return torch.cat(_by_axis(torch.stack((phases.sin(), phases.cos()), -1).flatten(1)), -1)


@_kept
def rotations(side: int, device: torch.device) -> Tensor:
    """`[side², WIDTH / 2, 2]`: the cosine and sine of the angle by which a token turns each channel pair."""
    rows, columns = _by_axis(_phases(torch.arange(side, device=device), WIDTH // 4))
    angles = torch.cat((columns, rows), -1)
    return torch.stack((angles.cos(), angles.sin()), -1)


def rotate_(x: Tensor, turns: Tensor) -> Tensor:
    """Turn the channel pairs of `[…, tokens, WIDTH]` by `rotations`, in place."""
    pairs = x.unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling():  # compilers have no code for complex numbers
        (real, imaginary), (cos, sin) = pairs.unbind(-1), turns.unbind(-1)
        turned = (real * cos).addcmul_(imaginary, sin, value=-1), (real * sin).addcmul_(imaginary, cos)
        pairs.copy_(torch.stack(turned, -1))
    else:
        wide = pairs.float()  # halves have no complex type to rely on
        torch.view_as_complex(wide).mul_(torch.view_as_complex(turns))
        if wide is not pairs:
            pairs.copy_(wide)
    return x


def time_code(times: Tensor) -> Tensor:
    """`[…]` to `[…, WIDTH]`: sines and then cosines, with every wave used twice."""
    phases = _phases(times, WIDTH // 4)[..., None].expand(*times.shape, -1, 2).flatten(-2)
    return torch.cat((phases.sin(), phases.cos()), -1)


def point_code(waves: Tensor, points: Tensor) -> Tensor:
    """`[…, 2]`, x and y as fractions of the picture, to `[…, WIDTH]` by the wave vectors `[2, WIDTH / 2]`."""
    phases = (2 * points - 1) @ waves * math.tau
    return torch.cat((phases.sin(), phases.cos()), -1)


@_kept
def grid_code(waves: Tensor, side: int) -> Tensor:
    """`[side², WIDTH]`: the `point_code` of each token's centre."""
    rows, columns = _by_axis((torch.arange(side, device=waves.device)[:, None] + 0.5) / side)
    return point_code(waves, torch.cat((columns, rows), -1))
