"""The mask decoder: a few tokens and the frame attend to each other, and the tokens become masks."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from aot.models.layers import channels_first, channels_last
from aot.models.sam2.hiera import Pyramid
from aot.models.sam2.parts import WIDTH, Perceptron, Projections, attend, fine_norm, gelu_

_CANDIDATES, _WHOLE = 4, 1
_SHRUNK, _GROWN = 0.9, 1.3


class Proposal(NamedTuple):
    """Four candidate masks an object, not yet drawn.

    The first was trained for prompts that leave no doubt; the others for a whole, a part and a subpart.
    """

    tokens: Tensor
    """`[objects, 4, WIDTH]`."""
    quality: Tensor
    """`[objects, 4]` fp32: each one's predicted IoU."""
    presence: Tensor
    """`[objects]` fp32: the logit of the object's being in view."""
    image: Tensor
    """`[objects, tokens, WIDTH]`."""

    @property
    def surest(self) -> Tensor:
        """`[objects]`: which of the last three has the highest quality."""
        return self.quality[:, 1:].argmax(1) + 1


def pick(candidates: Tensor, choice: Tensor) -> Tensor:
    """`[objects, 4, …]` to `[objects, …]`."""
    return candidates[torch.arange(candidates.shape[0], device=candidates.device), choice]


def whole_if_shrinking(choice: Tensor, logits: Tensor, last_cover: Tensor) -> Tensor:
    """Takes the whole's candidate where the chosen one has shrunk, and the whole's is nearer the last area.

    The network is surer of a compact part, such as a boot or a head, than of all of a half-hidden object.
    Once memory holds that part, the rest does not come back.
    """
    covers = (logits > 0).float().mean((2, 3))
    chosen, whole = pick(covers, choice), covers[:, _WHOLE]
    shrunk = (chosen > 0) & (chosen < _SHRUNK * last_cover)  # an empty mask says that the object has gone
    nearer = (whole > chosen) & (whole * chosen < last_cover**2)  # by their ratios to it
    return choice.masked_fill(shrunk & nearer & (whole < _GROWN * last_cover), _WHOLE)


class _Enlarge(nn.Module):
    """Doubles a map by a transposed convolution."""

    def __init__(self, channels: int, out: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(channels, out, 2, 2))
        self.bias = nn.Parameter(torch.empty(out))

    def forward(self, x: Tensor) -> Tensor:
        return channels_last(
            nn.functional.conv_transpose2d(channels_first(x), self.weight, self.bias, stride=2)
        )


class _Attention(Projections):
    """Multi-head attention with its projections."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return self.out(attend(self.query(query), self.key(key), self.value(value), heads=8))


class _TwoWayBlock(nn.Module):
    """SAM's two-way block: tokens attend to themselves and to the image, and the image to the tokens."""

    def __init__(self, first: bool) -> None:
        super().__init__()
        self.first = first
        self.own, self.own_norm = _Attention(), nn.LayerNorm(WIDTH)
        self.gather, self.gather_norm = _Attention(inner=WIDTH // 2), nn.LayerNorm(WIDTH)
        self.feed, self.feed_norm = Perceptron(WIDTH, 2048, WIDTH), nn.LayerNorm(WIDTH)
        self.scatter, self.scatter_norm = _Attention(inner=WIDTH // 2), nn.LayerNorm(WIDTH)

    def forward(self, tokens: Tensor, image: Tensor, prompt: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
        """`prompt`, the tokens as they began, serves as their position; `grid` as the image's."""
        if self.first:
            tokens = self.own_norm(self.own(tokens, tokens, tokens))
        else:
            placed = tokens + prompt
            tokens = self.own_norm(tokens + self.own(placed, placed, tokens))
        placed_image = image + grid
        tokens = self.gather_norm(tokens + self.gather(tokens + prompt, placed_image, image))
        tokens = self.feed_norm(tokens + self.feed(tokens))
        return tokens, self.scatter_norm(self.scatter(placed_image, tokens + prompt, tokens).add_(image))


class MaskDecoder(nn.Module):
    """Turns a frame's tokens and any clicks into four candidate masks for each object."""

    def __init__(self) -> None:
        super().__init__()
        self.presence_token = nn.Parameter(torch.empty(1, WIDTH))
        self.quality_token = nn.Parameter(torch.empty(1, WIDTH))
        self.candidate_tokens = nn.Parameter(torch.empty(_CANDIDATES, WIDTH))
        self.exchanges = nn.ModuleList((_TwoWayBlock(first=True), _TwoWayBlock(first=False)))
        self.last_gather, self.last_norm = _Attention(inner=WIDTH // 2), nn.LayerNorm(WIDTH)
        self.presence = Perceptron(WIDTH, WIDTH, WIDTH, 1)
        self.quality = Perceptron(WIDTH, WIDTH, WIDTH, _CANDIDATES)
        self.filters = nn.ModuleList(Perceptron(WIDTH, WIDTH, WIDTH, 32) for _ in range(_CANDIDATES))
        self.to_middle, self.middle_norm = _Enlarge(WIDTH, 64), fine_norm(64)
        self.to_fine = _Enlarge(64, 32)

    def propose(self, image: Tensor, grid: Tensor, points: Tensor) -> Proposal:
        """`image` is `[objects, tokens, WIDTH]`, `grid` its positions, and `points` `[count, WIDTH]`."""
        prompt = torch.cat((self.presence_token, self.quality_token, self.candidate_tokens, points))
        tokens = prompt.expand(image.shape[0], -1, -1)
        for exchange in self.exchanges:
            tokens, image = exchange(tokens, image, prompt, grid)
        tokens = self.last_norm(tokens + self.last_gather(tokens + prompt, image + grid, image))
        presence, quality = self.presence(tokens[:, 0]).float(), self.quality(tokens[:, 1]).float()
        return Proposal(tokens[:, 2 : 2 + _CANDIDATES], quality.sigmoid(), presence[:, 0], image)

    def draw(self, proposal: Proposal, frame: Pyramid) -> Tensor:
        """The candidates' logits at stride 4, `[objects, 4, height, width]` in fp32."""
        x = self.to_middle(proposal.image.unflatten(1, frame.coarse.shape[1:3]))
        x = gelu_(self.middle_norm(x.add_(frame.middle)))
        x = gelu_(self.to_fine(x).add_(frame.fine))
        filters = torch.stack([make(proposal.tokens[:, i]) for i, make in enumerate(self.filters)], 1)
        return (filters @ x.flatten(1, 2).mT).unflatten(2, x.shape[1:3]).float()
