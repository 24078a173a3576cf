"""What AOT, DeAOT and Pyramid AOT have in common: sizes, the identity bank, and entries a block."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from aot.models.aot_family.attention import WIDTH, Block, BlockMemory, ReadMemory, Trace
from aot.models.aot_family.encoders import ENCODERS, SwinB
from aot.models.base import Entry, KeyRules, Layout, Memory, Model, Readout, Tensors, Traits
from aot.models.catalog import Spec
from aot.models.layers import channels_first, channels_last, place_layers
from aot.types import Size

SLOTS = 10

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_STD = np.array([0.229, 0.224, 0.225])
# From RGB in 0…255 to the network's input, as an affine map [3, 4].
_NORMALISE = np.column_stack([np.diag(1 / (255 * _IMAGENET_STD)), -_IMAGENET_MEAN / _IMAGENET_STD])


class IdentityBank(nn.Module):
    """Embeds a mask patch by patch: a convolution of its one-hot form, over the slots in use alone."""

    def __init__(self, stride: int, align_corners: bool, normed: bool) -> None:
        super().__init__()
        kernel, self.padding = (stride + 1, stride // 2) if align_corners else (stride, 0)
        self.stride = stride
        self.weight = nn.Parameter(torch.empty(WIDTH, 1 + SLOTS, kernel, kernel))
        self.bias = nn.Parameter(torch.empty(WIDTH))
        self.norm = nn.LayerNorm(WIDTH) if normed else nn.Identity()

    def forward(self, masks: Tensor, slots: int) -> Tensor:
        numbers = torch.arange(1 + slots, dtype=masks.dtype, device=masks.device)
        one_hot = (masks[:, None] == numbers[:, None, None]).to(self.weight.dtype)
        embedded = F.conv2d(one_hot, self.weight[:, : 1 + slots], self.bias, self.stride, self.padding)
        return self.norm(channels_last(embedded).contiguous())


class SlotLogits(nn.Module):
    """The last 1×1 convolution, over the slots in use: a map to `[groups, 1 + slots, height, width]`."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(1 + SLOTS, inputs, 1, 1))
        self.bias = nn.Parameter(torch.empty(1 + SLOTS))

    def forward(self, x: Tensor, slots: int) -> Tensor:
        return channels_first(F.linear(x, self.weight[: 1 + slots, :, 0, 0], self.bias[: 1 + slots]))


class AotFamily(Model):
    """An encoder, blocks that each keep a key map and a value map a frame, and a decoder."""

    KEY_RULES: ClassVar[KeyRules] = (
        (r"window\.relative_key$", "short_term_attn.relative_emb_k.weight"),
        (r"window\.relative_bias$", "short_term_attn.relative_emb_k.bias"),
        (r"window\.relative_value$", "short_term_attn.relative_emb_v"),
    )
    SCRATCH_PER_PIXEL: ClassVar[int]
    """Bytes for each group and pixel of the working size: the measured fp32 peak, rounded up."""

    blocks: nn.ModuleList

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.encoder = ENCODERS[spec.encoder]()
        self.align_corners = not isinstance(self.encoder, SwinB)
        self.traits = Traits(SLOTS, spec.long_term_gap, max_size=1040, merge="product", remembers_mask=True)

    @abstractmethod
    def adapt(self, maps: Tensors) -> Tensors:
        """The encoder's maps to features."""

    @abstractmethod
    def identities(self, masks: Tensor, slots: int) -> Sequence[Tensor]:
        """The masks' embedding for each block."""

    @abstractmethod
    def propagate(self, features: Tensors, readers: Sequence[ReadMemory]) -> Tensor:
        """Run the blocks, each with its own way to memory, and return the decoder's input."""

    @abstractmethod
    def decode(self, features: Tensors, x: Tensor, slots: int) -> Tensor:
        """Logits at stride 4."""

    def key_rules(self) -> KeyRules:
        return (*self.encoder.KEY_RULES, *self.KEY_RULES)

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        place_layers(self, device, dtype)
        self.device, self.dtype = device, dtype

    def working_size(self, source: Size, max_size: int) -> Size:
        scale = min(1, max_size / max(source))
        sides = (int(side * scale) for side in source)
        if self.align_corners:
            return Size(*(16 * round((side - 1) / 16) + 1 for side in sides))
        return Size(*(16 * max(1, round(side / 16)) for side in sides))

    def layout(self, size: Size) -> Layout:
        long, short = [], []
        for block in self._blocks():
            for channels in (block.key_channels, block.value_channels):
                short.append((*(-(-side // block.stride) for side in size), channels))
                long.append((*(-(-side // (block.stride * block.thinning)) for side in size), channels))
        return Layout(tuple(long), tuple(short), (1,) * len(short))

    def scratch_bytes(self, size: Size, groups: int, entries: int = 1) -> int:
        return (groups + 1) * size.height * size.width * self.SCRATCH_PER_PIXEL

    def resize_frame(self, frame: Tensor, size: Size) -> Tensor:
        if not frame.is_cpu:
            return self.resize_frame_in_torch(frame, size)
        image = cv2.resize(frame.numpy().astype(np.float32), size[::-1], interpolation=cv2.INTER_CUBIC)
        return channels_first(torch.from_numpy(cv2.transform(image, _NORMALISE))[None]).to(self.dtype)

    def resize_frame_in_torch(self, frame: Tensor, size: Size) -> Tensor:
        """The same on any device: torch's bicubic has OpenCV's kernel and borders."""
        image = F.interpolate(channels_first(frame[None]).float(), tuple(size), mode="bicubic")
        for channel, row in enumerate(_NORMALISE.tolist()):  # scalars, so that nothing is uploaded
            image[:, channel].mul_(row[channel]).add_(row[3])
        return image.to(self.dtype)

    def resize_mask(self, mask: Tensor, size: Size) -> Tensor:
        return F.interpolate(mask[None, None], tuple(size), mode="nearest")[0, 0]

    def encode(self, images: Tensor) -> Tensors:
        return self.adapt(self.encoder(channels_last(images)))

    def read(
        self,
        features: Tensors,
        memory: Memory,
        slots: int,
        min_presence: Tensor | float = 0,
        last_cover: Tensor | None = None,
    ) -> Readout:
        groups = memory.long_lengths.shape[0]
        traced: list[Tensor] = []

        def from_banks(index: int, trace: Trace) -> BlockMemory:
            traced.extend(tensor.expand(groups, -1, -1, -1) for tensor in trace)
            key, value = 2 * index, 2 * index + 1
            height, width = memory.long[key].shape[2:4]
            return BlockMemory(
                memory.long[key].flatten(1, 3),
                memory.long[value].flatten(1, 3),
                memory.long_lengths * (height * width),
                memory.short[key][:, 0],
                memory.short[value][:, 0],
            )

        x = self.propagate(features, [partial(from_banks, index) for index in range(len(self.blocks))])
        return Readout(self.decode(features, x, slots), x.new_ones(groups), tuple(traced))

    def memorise(self, features: Tensors, trace: Tensors, masks: Tensor | None, slots: int) -> Entry:
        assert masks is not None
        pairs = [
            block.entry(Trace(trace[2 * index], trace[2 * index + 1]), identity)
            for index, (block, identity) in enumerate(
                zip(self._blocks(), self.identities(masks, slots), strict=True)
            )
        ]
        return self._entry(pairs)

    def memorise_reference(self, features: Tensors, masks: Tensor, slots: int) -> Entry:
        pairs: list[tuple[Tensor, Tensor]] = []

        def from_itself(block: Block, identity: Tensor, trace: Trace) -> BlockMemory:
            key, value = block.entry(
                Trace(*(tensor.expand(len(masks), -1, -1, -1) for tensor in trace)), identity
            )
            pairs.append((key, value))
            return BlockMemory(
                _thin(key, block).flatten(1, 2), _thin(value, block).flatten(1, 2), None, key, value
            )

        identities = self.identities(masks, slots)
        self.propagate(
            features, [partial(from_itself, *pair) for pair in zip(self._blocks(), identities, strict=True)]
        )
        return self._entry(pairs)

    def _blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]

    def _entry(self, pairs: list[tuple[Tensor, Tensor]]) -> Entry:
        long = (
            _thin(tensor, block) for block, pair in zip(self._blocks(), pairs, strict=True) for tensor in pair
        )
        return Entry(tuple(long), tuple(tensor for pair in pairs for tensor in pair))


def _thin(x: Tensor, block: Block) -> Tensor:
    return x[:, :: block.thinning, :: block.thinning]
