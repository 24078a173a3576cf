"""One video's state, and the step that every front door calls."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
import torch
from torch import Tensor

from aot.errors import InputError
from aot.models.base import PRECISIONS, Entry, Model, Tensors
from aot.tracking import checks, measuring, snapshot
from aot.tracking.allocation import Allocator, Reserve, computing_on
from aot.tracking.banks import Banks, Ledger, upload
from aot.tracking.cuda_graph import Replay
from aot.tracking.eviction import Held
from aot.tracking.objects import ObjectTable
from aot.tracking.stepping import Prediction, Stepper
from aot.types import Image, Labels, Size, StepResult

Scores = dict[int, tuple[float, float]]


@dataclass(frozen=True)
class PreparedFrame:
    """A frame that `Tracker.prepare` has encoded."""

    stepper: Stepper
    features: Tensors


class Tracker:
    """Follows objects through the frames of one video. Use it from one thread at a time.

    Args:
        long_term_gap: Frames between long-term entries; None keeps references only.
        max_memory_frames: Long-term entries at most; None never evicts, and so grows with the video.
        bank_dtype: How memory is stored.
        max_size: The limit on the long side at which the network sees a frame.
        reserve: Called with what `memory_need` gives, before each allocation. It refuses by raising.
        cuda_graph: Replay ordinary steps as a CUDA graph; by default, if AOT_CUDA_GRAPHS is 1.
    """

    def __init__(
        self,
        model: Model,
        *,
        long_term_gap: int | Literal["auto"] | None = "auto",
        max_memory_frames: int | None = 10,
        bank_dtype: Literal["fp16", "fp32"] = "fp16",
        max_size: int | Literal["auto"] = "auto",
        reserve: Reserve | None = None,
        cuda_graph: bool | None = None,
    ) -> None:
        traits = model.traits
        self._options = checks.tracker_options(
            traits.long_term_gap if long_term_gap == "auto" else long_term_gap,
            max_memory_frames,
            bank_dtype,
            traits.max_size if max_size == "auto" else max_size,
        )
        if cuda_graph is None:
            cuda_graph = os.environ.get("AOT_CUDA_GRAPHS") == "1" and model.device.type == "cuda"
        self.model = model
        self.frame_count = 0
        self._allocator = Allocator(
            max_memory_frames, PRECISIONS[bank_dtype], self.frame_batch, cuda_graph, reserve
        )
        self._objects = ObjectTable(traits.group_size)
        self._stepper: Stepper | None = None
        self._banks: Banks | None = None
        self._replays: dict[bool, Replay[Prediction]] = {}

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that decide the masks, with the model's own values filled in."""
        return dict(self._options)

    @property
    def object_ids(self) -> tuple[int, ...]:
        return self._objects.ids

    @property
    def source_size(self) -> Size | None:
        return self._stepper.source if self._stepper else None

    @property
    def bank_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self._banks.tensors) if self._banks else 0

    @property
    def frame_batch(self) -> int:
        """How many frames are worth preparing together."""
        return 4 if self.model.device.type == "cuda" else 1

    def memory_need(self, source: tuple[int, int], objects: int = 1) -> tuple[int, int]:
        """For frames of `(height, width)`: the most bytes held between steps, and taken besides in one."""
        size = self.model.working_size(Size(*source), self._options["max_size"])
        groups = -(-objects // self.model.traits.group_size)
        return self._allocator.need(
            Stepper(self.model, Size(*source), size), groups, self._allocator.first_capacity
        )

    def prepare(self, frames: Sequence[Image]) -> list[PreparedFrame]:
        """Encode frames as one batch, for `step`. The last bits of a result depend on the batch."""
        steppers = {self._stepper_for(checks.frame_size(frame)) for frame in frames}
        if len(steppers) != 1:
            raise InputError("Frames that are prepared together must be one or more, all of one size.")
        stepper = steppers.pop()
        with computing_on(self.model.device):
            features = stepper.encode(tuple(upload(frame, self.model.device) for frame in frames))
            return [
                PreparedFrame(stepper, rows) for rows in zip(*(x.split(1) for x in features), strict=True)
            ]

    def step(
        self, frame: Image | PreparedFrame, labels: np.ndarray | None = None, *, absent: Iterable[int] = ()
    ) -> StepResult:
        """Segment the next frame, RGB uint8 `[height, width, 3]`. An `AotError` leaves the tracker as it was.

        Each id in `labels` gets exactly that shape, each in `absent` none, and other objects keep their
        prediction where it is not covered. Either makes this frame a reference for those that follow.
        """
        source = frame.stepper.source if isinstance(frame, PreparedFrame) else checks.frame_size(frame)
        stepper = self._stepper_for(source)
        if isinstance(frame, PreparedFrame) and frame.stepper != stepper:
            raise InputError("This frame was prepared for another model or working size.")
        absent = set(absent)
        with computing_on(self.model.device):
            if labels is not None or absent:
                given = np.zeros(source, np.uint16) if labels is None else checks.labels_for(source, labels)
                mask, scores = self._step_reference(stepper, frame, given, absent)
            elif self._banks is not None:
                groups = range(len(self._objects.groups))
                self._adopt(self._objects, self._allocator.fit(self._banks, stepper, len(groups), groups))
                prediction = self._predict(stepper, frame)
                self._remember(prediction.entry, groups)
                mask, scores = self._fetch(prediction)
            else:
                mask, scores = np.zeros(source, np.uint16), {}
        self._stepper = stepper
        self.frame_count += 1
        return StepResult(mask, measuring.describe(mask, scores))

    def remove(self, object_id: int) -> None:
        """Stop tracking an object for good. The same id in later labels is a new object."""
        objects, kept = self._objects.remove(object_id)
        assert self._stepper is not None
        with computing_on(self.model.device):
            self._adopt(objects, self._allocator.fit(self._banks, self._stepper, len(kept), kept))

    def save(self, file: snapshot.File) -> None:
        """Write a snapshot, from which `load` continues with the same masks."""
        model, banks = self.model, self._banks
        identity = model.name, model.weights_hash, model.precision, self._options
        ledgers = tuple(banks.ledgers) if banks else ()
        info = snapshot.SnapshotInfo(
            *identity, self.frame_count, self.source_size, self._objects.groups, ledgers
        )
        snapshot.write(
            file, info, [bank[:, : banks.longest] for bank in banks.long] + banks.short if banks else []
        )

    @classmethod
    def load(cls, model: Model, file: snapshot.File, *, reserve: Reserve | None = None) -> "Tracker":
        """Continue from a snapshot that was made with the same model, weights and precision."""
        info = snapshot.describe(file)
        if (info.model, info.precision) != (model.name, model.precision):
            raise InputError(
                f"This snapshot is of {info.model} in {info.precision}, "
                f"not {model.name} in {model.precision}."
            )
        if info.weights_hash != model.weights_hash:
            raise InputError(f"This snapshot was made with other weights of {model.name}.")
        if any(len(group) != model.traits.group_size for group in info.groups):
            raise snapshot.damaged("its groups have another size than its model's.")
        tracker = cls(model, reserve=reserve, **info.options)
        tracker.frame_count = info.frame_count
        if info.source_size is not None:
            stepper = tracker._stepper = tracker._stepper_for(info.source_size)
            if info.groups:
                with computing_on(model.device):
                    banks = tracker._allocator.restore(stepper, info.ledgers, snapshot.read_banks(file))
                tracker._adopt(ObjectTable(model.traits.group_size, info.groups), banks)
        return tracker

    def _step_reference(
        self, stepper: Stepper, frame: Image | PreparedFrame, given: Labels, absent: set[int]
    ) -> tuple[Labels, Scores]:
        shown = set(np.flatnonzero(np.bincount(given.ravel())).tolist()) - {0}
        if both := shown & absent:
            raise InputError(f"Object {min(both)} is both in the labels and marked absent.")
        for object_id in absent:
            self._objects.place(object_id)
        objects, restarted = self._objects.admit(shown)
        groups, old_groups = len(objects.groups), len(self._objects.groups)
        banks = self._allocator.fit(self._banks, stepper, groups, range(old_groups))
        assert banks is not None

        if not isinstance(frame, PreparedFrame):
            frame = self.prepare([frame])[0]
        prediction = self._predict(stepper, frame) if old_groups else None
        labels, scores = self._fetch(prediction) if prediction else (given, {})
        labels = np.where((given > 0) | np.isin(labels, list(shown | absent)), given, labels)
        scores |= dict.fromkeys(shown | absent, (1.0, 1.0))

        told = {objects.place(object_id)[0] for object_id in shown | absent}
        taught = list(range(groups)) if self.model.traits.remembers_mask else sorted(told)
        masks = stepper.group_masks(upload(objects.to_numbers(labels), self.model.device), groups)
        entry = self.model.memorise_reference(frame.features, masks[taught], objects.slots)

        self._adopt(objects, banks)  # nothing has changed before this line
        if prediction and (others := [group for group in range(old_groups) if group not in taught]):
            self._remember(Entry(*(tuple(x[others] for x in part) for part in prediction.entry)), others)
        for row, group in enumerate(taught):
            if group in restarted:
                banks.ledgers[group] = Ledger()
            held = Held(self.frame_count, True, tuple(sorted(shown.intersection(objects.groups[group]))))
            banks.store_long(group, entry, row, held, objects.ids)
        banks.store_short(taught, entry, self.frame_count)
        return labels, scores

    def _predict(self, stepper: Stepper, frame: Image | PreparedFrame) -> Prediction:
        banks, device, prepared = self._banks, self.model.device, isinstance(frame, PreparedFrame)
        assert banks is not None
        picture = frame.features if isinstance(frame, PreparedFrame) else (upload(frame, device),)
        inputs = banks.contents(self.frame_count), upload(self._objects.open_slots(), device), *picture
        places = banks.capacity if self._allocator.cuda_graph else banks.longest

        def run(contents: Tensor, open_slots: Tensor, *picture: Tensor) -> Prediction:
            features = picture if prepared else stepper.encode(picture)
            return stepper.predict(features, banks.view(contents, places), open_slots)

        if not self._allocator.cuda_graph:
            return run(*inputs)
        if prepared not in self._replays:
            self._replays[prepared] = Replay(run, *inputs)
        return self._replays[prepared](*inputs)

    def _fetch(self, prediction: Prediction) -> tuple[Labels, Scores]:
        """Bring a prediction back from the device, in one copy, under the user's ids."""
        mask, scores = prediction.mask, prediction.scores
        packed = torch.cat([scores.flatten().view(torch.uint8), mask.flatten()]).cpu().numpy()
        pairs = packed[: scores.nbytes].view(np.float32).reshape(scores.shape).tolist()
        labels = cv2.LUT(packed[scores.nbytes :].reshape(mask.shape), self._objects.id_of_number())
        rows = zip(self._objects.groups, pairs, strict=True)
        by_id = {held: tuple(pair) for row in rows for held, pair in zip(*row, strict=False) if held > 0}
        return np.asarray(labels, np.uint16), by_id

    def _remember(self, entry: Entry, groups: Sequence[int]) -> None:
        """Keep an ordinary frame's entry."""
        banks, gap = self._banks, self._options["long_term_gap"]
        assert banks is not None
        banks.store_short(groups, entry, self.frame_count)
        if gap is not None and entry.long:
            for row, group in enumerate(groups):
                if self.frame_count - max(held.frame for held in banks.ledgers[group].long) >= gap:
                    banks.store_long(group, entry, row, Held(self.frame_count), self._objects.ids)

    def _stepper_for(self, source: Size) -> Stepper:
        if self._stepper is not None and source != self._stepper.source:
            raise InputError(
                f"This frame is {source}, but the video's first frame was {self._stepper.source}."
            )
        return self._stepper or Stepper(
            self.model, source, self.model.working_size(source, self._options["max_size"])
        )

    def _adopt(self, objects: ObjectTable, banks: Banks | None) -> None:
        if objects != self._objects or banks is not self._banks:
            self._replays.clear()  # they hold the old shapes and addresses
        self._objects, self._banks = objects, banks
