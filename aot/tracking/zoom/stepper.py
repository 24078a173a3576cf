"""The tensor work of a step under zoom, in which each group is one object, seen in a view of its own.

A *window* is the part of the frame that an object wants. A *view* is a part that gets encoded: one window,
a few that nearly coincide, or the whole frame.

A long-term entry is stored at two scales: as the object's window showed it, and as the whole frame did. A
search of the whole frame reads the second.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from aot.models.base import Entry, Layout, Memory, Tensors
from aot.models.devices import upload
from aot.tracking import mask_merge, to_host
from aot.tracking.banks import GroupState
from aot.tracking.motion import MotionState, Window, WindowGeometry, motion_after_labels
from aot.tracking.objects import ObjectTable
from aot.tracking.stepper import Prediction, Stepper
from aot.tracking.view_outputs import ViewOutputs
from aot.tracking.zoom import windows

_VIEWS_AT_ONCE = 4
_SHARED = 1.35
"""Objects share the window around them all if it has at most this many times the area of each one's own."""
_SEARCH_PRESENCE = 2.0
"""The logit of presence (88 %) that a small object needs to count as found in the whole frame.

Short-term memory has the wrong scale there, and a look-alike scores a little over 0.
"""


class ViewBatch(NamedTuple):
    """The views to encode, and which object to predict in which. A *pair* is one object in one view."""

    views: Tensor
    """fp32 `[views, 4]`."""
    pairs: Tensor
    """`[4, pairs]`: each pair's group, its view, whether it searches the whole frame, and its last area."""
    choices: Tensor
    """`[2, objects]`: each object's first pair, and the pair that counts if the first shows nothing."""


@dataclass(frozen=True)
class ZoomStepper(Stepper):
    """Runs a model on views of a frame. They are not known ahead, so `encode` passes the frame on as is."""

    @property
    def geometry(self) -> WindowGeometry:
        return WindowGeometry(self.source, self.size.width, self.model.traits.window_fit)

    @property
    def layout(self) -> Layout:
        plain = super().layout
        return plain._replace(long=tuple((2, *shape) for shape in plain.long))

    def scratch_bytes(self, groups: int, entries: int, frame_batch: int) -> int:
        at_once = min(groups + 1, _VIEWS_AT_ONCE)
        encoding = (at_once - 1) * self.model.scratch_bytes(self.size, 0)
        # A hidden object has two pairs, each with its view's features and a copy of them.
        return encoding + self.model.scratch_bytes(self.size, 6 * groups, entries)

    def encode(self, frames: Tensors) -> Tensors:
        return (torch.stack(frames),)

    def batch_views(
        self, wanted: Mapping[int, Sequence[Window]], motions: Mapping[int, MotionState]
    ) -> ViewBatch:
        """`wanted` gives each group one window, or two."""
        shared = _shared({view for views in wanted.values() for view in views})
        views = sorted(set(shared.values()))
        pairs, choices = list[tuple[int, int, bool, int]](), []
        for group, own in wanted.items():
            choices.append((len(pairs), len(pairs) + len(own) - 1))
            small, area = motions[group].zoomed, motions[group].area
            pairs += [
                (group, views.index(shared[one]), small and one == self.geometry.whole, area) for one in own
            ]
        arrays = np.array(views, np.float32), np.array(pairs, np.int64).T, np.array(choices, np.int64).T
        return ViewBatch(*(upload(array, self.model.device) for array in arrays))

    def predict_in_views(self, frame: Tensor, memory: Memory, batch: ViewBatch) -> ViewOutputs:
        (groups, views, whole, areas), (first, second) = batch.pairs, batch.choices
        features = self._encode_views(frame, batch.views)
        own = Memory(
            tuple(bank[groups, :, whole] for bank in memory.long),
            memory.long_lengths[groups],
            memory.long_ages[groups],
            tuple(ring[groups] for ring in memory.short),
            tuple(ages[groups] for ages in memory.short_ages),
        )
        covers = areas / _areas(batch.views)[views] if self.model.traits.keeps_whole else None
        readout = self.model.read(_rows(features, views), own, 1, _SEARCH_PRESENCE * whole, covers)
        shown = readout.logits[:, 1].amax((1, 2)) > 0
        chosen = torch.where(shown[first] | ~shown[second], first, second)
        trace, views = tuple(x[chosen] for x in readout.trace), views[chosen]
        entry = self.model.memorise(_rows(features, views), trace, None, 1)
        entry = entry._replace(long=tuple(torch.stack((x, x), 1) for x in entry.long))
        return ViewOutputs(
            readout.logits[chosen].float(), readout.quality[chosen].float(), batch.views[views], entry
        )

    def merge(self, outputs: ViewOutputs) -> Prediction:
        """Paste each object's logits into its view, to make the frame's mask."""
        logits, quality, views, entry = outputs
        views_and_boxes = torch.stack((views, windows.boxes(logits[:, 1], views)), 1)
        mask = windows.paste(logits[:, 1], views, self.source)
        return Prediction(
            mask, mask_merge.scores(logits, quality), entry, to_host.extremes(entry), logits, views_and_boxes
        )

    def probabilities(self, logits: Tensor, *views: Tensor) -> Tensor:
        shares = logits.new_zeros(len(logits), 1, *self.source)
        for own, view, target in zip(logits, views[0].tolist(), shares, strict=True):
            part = target[0][Window(*view).slices]
            part.copy_(interpolate(own[None, 1:], part.shape, mode="bilinear")[0, 0].sigmoid())
        return shares

    def memorise_reference(
        self,
        features: Tensors,
        numbers: np.ndarray,
        groups: list[int],
        objects: ObjectTable,
        states: Sequence[GroupState],
    ) -> tuple[Entry, dict[int, MotionState]]:
        geometry = self.geometry
        motions = {
            group: motion_after_labels(states[group].motion, geometry, numbers == group + 1)
            for group in groups
        }
        wanted = {group: replace(motion, dx=0, dy=0).window(geometry) for group, motion in motions.items()}
        return self._reference_in(features[0][0], upload(numbers, self.model.device), wanted), motions

    def _reference_in(self, frame: Tensor, numbers: Tensor, wanted: Mapping[int, Window]) -> Entry:
        """The entry of these groups, each with its window, from a mask of numbers."""
        whole, groups = self.geometry.whole, list(wanted)
        features = self._encode_views(frame, upload(np.array([whole], np.float32), frame.device))
        masks = self.group_masks(numbers, max(groups) + 1)[groups]
        wide = self.model.memorise_reference(features, masks, 1)
        scales = tuple(torch.stack((x, x), 1) for x in wide.long)
        shared = _shared(set(wanted.values()))
        for view in sorted(set(shared.values()) - {whole}):
            rows = [row for row, group in enumerate(groups) if shared[wanted[group]] == view]
            shapes = [(numbers[view.slices] == groups[row] + 1).byte() for row in rows]
            masks = torch.stack([self.model.resize_mask(shape, self.size) for shape in shapes])
            features = self._encode_views(frame, upload(np.array([view], np.float32), frame.device))
            for both, near in zip(
                scales, self.model.memorise_reference(features, masks, 1).long, strict=True
            ):
                both[rows, 0] = near
        return wide._replace(long=scales)

    def _encode_views(self, frame: Tensor, views: Tensor) -> Tensors:
        batches = [
            Stepper.encode(self, tuple(windows.crop(frame, view, self.size) for view in some))
            for some in views.split(_VIEWS_AT_ONCE)
        ]
        return batches[0] if len(batches) == 1 else tuple(map(torch.cat, zip(*batches, strict=True)))


def _areas(views: Tensor) -> Tensor:
    return (views[:, 2:] - views[:, :2]).prod(1)


def _rows(features: Tensors, views: Tensor) -> Tensors:
    """The features of each pair's view. A single view is not repeated, so that objects share its work."""
    return features if len(features[0]) == 1 else tuple(x[views] for x in features)


def _shared(wanted: set[Window]) -> dict[Window, Window]:
    """The view that serves each window."""
    clusters: list[tuple[Window, list[Window]]] = []
    for window in sorted(wanted, key=lambda one: (-one.area, one)):
        for index, (view, members) in enumerate(clusters):
            if (both := view.joined(window)).area <= _SHARED * window.area:
                clusters[index] = both, [*members, window]
                break
        else:
            clusters.append((window, [window]))
    return {member: view for view, members in clusters for member in members}
