"""The one interface between the tracker and a network.

A model is weights and nothing else. `encode`, `read`, `memorise` and `memorise_reference` are pure
functions of tensors, with no branch on a tensor's values and no wait for the device, so that they trace
whole and can be captured in a CUDA graph. Object groups are their batch dimension.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from aot.types import USUAL_FIT, Recipe, Size, WindowFit

Tensors = tuple[Tensor, ...]
Shape = tuple[int, ...]
Merge = Literal["product", "highest"]
KeyRules = tuple[tuple[str, str], ...]

PRECISIONS = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16, "int8": torch.int8}


@dataclass(frozen=True)
class Traits:
    """What the tracker and the selector need to know of a model, in place of its family."""

    group_size: int
    """Objects that share one pass through the network."""
    long_term_gap: int | None
    """Frames between ordinary long-term entries; None keeps references only."""
    max_size: int
    """The default limit on the working size's long side."""
    merge: Merge
    """How groups become one mask: by the product of their backgrounds, or by the highest logit above 0."""
    remembers_mask: bool
    """Whether entries are made from the merged mask. If so, a correction is a reference for every group."""
    zoomed_size: int | None = None
    """`max_size` under zoom, for a model that zooms unless it is told not to. That needs groups of one."""
    window_fit: WindowFit = USUAL_FIT
    keeps_whole: bool = False
    """Whether `read` wants `last_cover` under zoom."""
    click_stride: int | None = None
    """For a model that has `select`: the pixels of the working size along the side of a token."""

    @property
    def zoom(self) -> bool:
        return self.zoomed_size is not None


class Layout(NamedTuple):
    """The shape of each tensor of one group's entry."""

    long: tuple[Shape, ...]
    short: tuple[Shape, ...]
    short_frames: tuple[int, ...]
    """For each short-term tensor, how many past frames are kept."""


class Entry(NamedTuple):
    """What one frame leaves in memory: `[groups, *shape]` for each shape of the layout.

    Either part is empty if such an entry never joins that memory.
    """

    long: Tensors
    short: Tensors


class Memory(NamedTuple):
    """The banks as a network reads them. An age counts frames back from this one, and is 0 where empty.

    Places that are empty hold finite values. Entries are in no order.
    """

    long: Tensors
    """Each `[groups, capacity, *shape]` in the banks' dtype. A group's live entries come first."""
    long_lengths: Tensor
    """`[groups]` int32: the live entries of each group, at least 1."""
    long_ages: Tensor
    """`[groups, capacity]` int32."""
    short: Tensors
    """Each `[groups, frames, *shape]` in the banks' dtype."""
    short_ages: Tensors
    """Each `[groups, frames]` int32."""


class Readout(NamedTuple):
    """What `Model.read` predicts for one frame."""

    logits: Tensor
    """`[groups, 1 + slots, height, width]` at the decoder's stride; channel 0 is background."""
    quality: Tensor
    """`[groups]`, 0 to 1: the network's own trust in these logits; ones if it has no such estimate."""
    trace: Tensors
    """What `memorise` needs of this pass, each `[groups, …]`."""


class PointKind(IntEnum):
    """What a point given to `Model.select` says. The numbers are the rows of SAM's weights."""

    OUTSIDE = 0
    INSIDE = 1
    TOP_LEFT = 2
    BOTTOM_RIGHT = 3


class Model(nn.Module, ABC):
    """A network and its weights. Any number of trackers share one, since it holds nothing of a video."""

    KEY_RULES: ClassVar[KeyRules] = ()
    """Regular-expression substitutions that, in turn, make a checkpoint's key out of one of ours."""

    name: str
    weights_hash: str
    traits: Traits
    device: torch.device
    dtype: torch.dtype
    checkpoint: Path | None = None
    """The file that its weights were loaded from."""
    int8: bool = False
    """Whether wide layers multiply in 8 bits. What passes between them is in `dtype`."""
    fp32_twin: Callable[[], "Model"] | None = None
    """For a model in int8, or in bf16 by default: gives the same weights in fp32."""
    default_precision: str | None = None
    """What "auto" is on a CPU with the instructions. On one without, work that began so goes on in fp32."""
    align_corners: bool = False
    """For resizing logits to the source size."""

    @property
    def precision(self) -> str:
        own = torch.int8 if self.int8 else self.dtype
        return next(name for name, dtype in PRECISIONS.items() if dtype == own)

    def recipe(self, options: dict[str, Any]) -> Recipe:
        return Recipe(self.name, self.weights_hash, self.precision, options)

    def in_fp32(self) -> "Model":
        return self.fp32_twin() if self.fp32_twin else self

    def for_recipe(self, recipe: Recipe) -> "Model":
        """The model with which to go on. Work that began in fp32 stays so, though "auto" may now be lower."""
        return self.in_fp32() if (recipe.model, recipe.precision) == (self.name, "fp32") else self

    def mismatch(self, recipe: Recipe) -> str | None:
        """Why this model cannot go on with work that was made by `recipe`, if it cannot."""
        if recipe.model != self.name or recipe.precision not in (self.precision, self.default_precision):
            return f"was made with {recipe.model} in {recipe.precision}, not {self.name} in {self.precision}"
        if recipe.weights_hash != self.weights_hash:
            hashes = f"{recipe.weights_hash[:12]}, not {self.weights_hash[:12]}"
            return f"was made with other weights of {self.name}: {hashes}"
        return None

    def key_rules(self) -> KeyRules:
        return self.KEY_RULES

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        """Called once, with fp32 weights loaded on the CPU: fold and fuse them, and move them."""
        self.device, self.dtype = device, dtype
        self.to(device, dtype)

    @abstractmethod
    def working_size(self, source: Size, max_size: int) -> Size:
        """The size at which the network sees a frame."""

    @abstractmethod
    def layout(self, size: Size) -> Layout:
        """The entries of frames of this working size."""

    @abstractmethod
    def scratch_bytes(self, size: Size, groups: int, entries: int = 1) -> int:
        """An upper bound on what one step needs besides weights and banks of so many long-term entries."""

    @abstractmethod
    def resize_frame(self, frame: Tensor, size: Size) -> Tensor:
        """RGB uint8 `[height, width, 3]` on the device to the network's input `[1, 3, *size]`."""

    @abstractmethod
    def resize_mask(self, mask: Tensor, size: Size) -> Tensor:
        """uint8 `[height, width]`, a number an object and 0 for background, to `[*size]`."""

    @abstractmethod
    def encode(self, images: Tensor) -> Tensors:
        """`[frames, 3, *size]` to all that depends on the picture alone, each `[frames, …]`."""

    @abstractmethod
    def read(
        self,
        features: Tensors,
        memory: Memory,
        slots: int,
        min_presence: Tensor | float = 0,
        last_cover: Tensor | None = None,
    ) -> Readout:
        """Predict one frame for every group, for the first `slots` slots.

        Under zoom, `features` may have a row for each group. A model that estimates whether an object is in
        view hides it unless that logit is over `min_presence`, one number or `[groups]`. One that has
        several candidate masks may choose by `last_cover`, `[groups]`: the share of the picture that the
        object's last mask would cover. Other models ignore both.
        """

    @abstractmethod
    def memorise(self, features: Tensors, trace: Tensors, masks: Tensor | None, slots: int) -> Entry:
        """The entry of a predicted frame.

        `masks` is uint8 `[groups, *size]`, from 0 to `slots`, or None unless `traits.remembers_mask`.
        """

    @abstractmethod
    def memorise_reference(self, features: Tensors, masks: Tensor, slots: int) -> Entry:
        """The entry of a frame whose `masks` are known. A group's mask may be empty."""

    def select(self, features: Tensors, points: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor]:
        """The coarse logits, `[height, width]`, of the object that some points mean, and their quality.

        `points` is fp32 `[count, 2]`, x and y as fractions of the picture; `kinds` has their `PointKind`.
        Only a model with `traits.click_stride` has this.
        """
        raise NotImplementedError
