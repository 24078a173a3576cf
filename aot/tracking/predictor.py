"""Predicts a frame from the banks, eagerly or by a CUDA graph, and brings the outcome to the host."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from aot.models.base import Entry, Tensors
from aot.models.devices import upload
from aot.tracking import to_host
from aot.tracking.banks import Banks
from aot.tracking.cuda_graph import Replay
from aot.tracking.motion import MotionState, Window
from aot.tracking.objects import ObjectTable
from aot.tracking.stepper import Prediction, Stepper
from aot.tracking.to_host import Scores
from aot.tracking.view_outputs import Lookahead, ViewOutputs
from aot.tracking.zoom.stepper import ViewBatch, ZoomStepper

T = TypeVar("T")
_Found = dict[int, tuple[Window, Window | None]]
"""Under zoom, each group's view, and its object's box if the view shows it."""

_MOST_RETRIES = 2
"""Under zoom, on one frame: a search for an object that has left its window, then a closer view of it."""
_STEADY_STEPS = 3
"""A graph is recorded anew once other shapes have held for this long."""


class HostPrediction(NamedTuple):
    """A prediction whose mask and scores are on the host. Its entry and logits are still on the device."""

    numbers: np.ndarray
    scores: Scores
    entry: Entry | None
    groups: Sequence[int] = ()
    """Those that were predicted. The entry and the logits have a row for each."""
    motions: tuple[MotionState, ...] = ()
    """Under zoom, each group's motion after this frame."""
    logits: Tensors | None = None
    """What `Stepper.probabilities` takes. Like the entry, it is valid until the next prediction."""


class Predictor:
    """Predicts frames for one set of objects and banks.

    A change to either needs a new predictor, since a CUDA graph holds shapes and addresses.
    """

    def __init__(self, stepper: Stepper, objects: ObjectTable, banks: Banks, cuda_graph: bool) -> None:
        self._stepper, self._objects, self._banks, self._cuda_graph = stepper, objects, banks, cuda_graph
        self._graph: tuple[object, Replay[Any]] | None = None
        self._shapes: object = None
        self._steady_steps = 0

    def predict(
        self, picture: Tensors, frame_count: int, elapsed: Mapping[int, int], *, encoded: bool
    ) -> HostPrediction:
        """Predicts a frame.

        Args:
            picture: The frame alone or, if `encoded`, a prepared frame's features.
            elapsed: Under zoom, the groups to predict, each with the frames since its last step.
        """
        stepper, banks, groups = self._stepper, self._banks, range(len(self._objects.groups))
        contents, places = banks.contents(frame_count), banks.longest
        if self._cuda_graph:  # so that a growing bank is recorded a few times, not for every entry
            places = min(banks.capacity, 1 << (places - 1).bit_length())
        if isinstance(stepper, ZoomStepper):
            return self._predict_zoomed(stepper, picture[0], contents, places, elapsed)

        def run(contents: Tensor, open_slots: Tensor, *picture: Tensor) -> Prediction:
            features = picture if encoded else stepper.encode(picture)
            return stepper.predict(features, banks.view(contents, places), open_slots)

        open_slots = upload(self._objects.open_slots(), banks.device)
        return self._to_host(self._run(run, places, contents, open_slots, *picture), groups)[0]

    def _predict_zoomed(
        self, stepper: ZoomStepper, frame: Tensor, contents: Tensor, places: int, elapsed: Mapping[int, int]
    ) -> HostPrediction:
        """Predicts the groups in `elapsed`.

        A group that is predicted some frames ahead keeps its outputs as a lookahead. When the steps reach
        that frame, it is not looked for again, and its outputs are merged with those of the other groups.
        """
        states = {group: self._banks.states[group] for group in elapsed}
        motions = {group: one.motion.faster(elapsed[group]) for group, one in states.items() if one.motion}
        known = {
            group: one.lookahead.outputs
            for group, one in states.items()
            if one.lookahead and one.lookahead.is_of(frame, elapsed[group])
        }
        if fresh := {group: motion for group, motion in motions.items() if group not in known}:
            outputs, (result, found) = self._look(
                stepper, frame.view(frame.shape[-3:]), contents, places, fresh
            )
            for row, group in enumerate(fresh):
                if elapsed[group] > 1:
                    states[group].lookahead = Lookahead(frame, elapsed[group], outputs.row(row))
        if known:
            known |= {group: outputs.row(row) for row, group in enumerate(fresh)}
            together = ViewOutputs.stacked([known[group] for group in states])
            result, found = self._to_host(stepper.merge(together), list(states))
        after = []
        for group, motion in motions.items():
            view, box = found[group]
            moved = motion.after(stepper.geometry, box).faster(1 / elapsed[group])
            after.append(replace(moved, area=int(np.count_nonzero(result.numbers[view.slices] == group + 1))))
        return result._replace(motions=tuple(after))

    def _look(
        self,
        stepper: ZoomStepper,
        frame: Tensor,
        contents: Tensor,
        places: int,
        motions: Mapping[int, MotionState],
    ) -> tuple[ViewOutputs, tuple[HostPrediction, _Found]]:
        """Looks for these groups in their windows, and again where a window has not served."""
        geometry, banks, groups = stepper.geometry, self._banks, list(motions)

        def run(contents: Tensor, frame: Tensor, *batch: Tensor) -> tuple[ViewOutputs, Prediction]:
            outputs = stepper.predict_in_views(frame, banks.view(contents, places), ViewBatch(*batch))
            return outputs, stepper.merge(outputs)

        wanted = {group: motion.views(geometry) for group, motion in motions.items()}
        outputs, prediction = self._run(run, places, contents, frame, *stepper.batch_views(wanted, motions))
        result, found = self._to_host(prediction, groups)
        searched = set[int]()
        for _ in range(_MOST_RETRIES):
            searched |= {group for group, views in wanted.items() if geometry.whole in views}
            again = {one: motions[one].retry_views(geometry, *found[one], one in searched) for one in wanted}
            if not (wanted := {group: views for group, views in again.items() if views}):
                break
            closer = stepper.predict_in_views(
                frame, banks.view(contents, places), stepper.batch_views(wanted, motions)
            )
            outputs = outputs.with_rows(
                upload(np.array(list(map(groups.index, wanted))), banks.device), closer
            )
            result, found = self._to_host(stepper.merge(outputs), groups)
        return outputs, (result, found)

    def _run(self, function: Callable[..., T], places: int, *inputs: Tensor) -> T:
        """One graph is kept, since each holds a step's scratch. Other shapes run the same kernels eagerly."""
        if not self._cuda_graph:
            return function(*inputs)
        shapes = places, [x.shape for x in inputs]
        self._steady_steps = self._steady_steps + 1 if shapes == self._shapes else 1
        self._shapes = shapes
        if self._graph and self._graph[0] != shapes:
            if self._steady_steps < _STEADY_STEPS:
                return function(*inputs)
            self._graph = None
        self._graph = self._graph or (shapes, Replay(function, *inputs))
        return self._graph[1](*inputs)

    def _to_host(self, prediction: Prediction, groups: Sequence[int]) -> tuple[HostPrediction, _Found]:
        zoomed = [] if prediction.views_and_boxes is None else [prediction.views_and_boxes]
        figures = [prediction.scores, prediction.extremes, *zoomed]
        (scores, extremes, *tables), numbers = to_host.copy(figures, prediction.mask)
        to_host.check_range(self._stepper.model, self._banks.dtype, extremes, scores)
        if len(groups) < len(self._objects.groups):  # the mask numbers only these, so renumber it
            numbers = np.array([0, *(group + 1 for group in groups)], np.uint8)[numbers]
        by_id = {
            object_id: tuple(pair)
            for group, pairs in zip(groups, scores.tolist(), strict=True)
            for object_id, pair in zip(self._objects.groups[group], pairs, strict=False)
            if object_id > 0
        }
        logits = (prediction.logits, *(table[:, 0] for table in zoomed))
        found = {
            group: (Window(*view), Window(*box) if Window(*box).width > 0 else None)
            for table in tables
            for group, (view, box) in zip(groups, table.tolist(), strict=True)
        }
        return HostPrediction(numbers, by_id, prediction.entry, groups, (), logits), found
