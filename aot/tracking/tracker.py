"""One video's state, and the step that the CLI, the service and Python programs all call."""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

import numpy as np
from torch import Tensor

from aot import checks
from aot.errors import InputError
from aot.models.base import PRECISIONS, Model
from aot.models.devices import computing_on, upload
from aot.options import TRACKER_OPTIONS, TrackerOptions, resolve_options
from aot.tracking import snapshot, step
from aot.tracking.allocator import Allocator, Reserve
from aot.tracking.banks import Banks
from aot.tracking.cuda_graph import use_graphs
from aot.tracking.frames import Frame, PreparedFrame, Preview
from aot.tracking.objects import ObjectTable
from aot.tracking.predictor import HostPrediction, Predictor
from aot.tracking.step import StepOutcome, StepPlan
from aot.tracking.stepper import Stepper
from aot.tracking.to_host import LazyResult
from aot.tracking.zoom.stepper import ZoomStepper
from aot.types import Size, StepResult


class Tracker:
    """Follows objects through the frames of one video. Use it from one thread at a time.

    Args:
        options: Those of `aot.options.TrackerOptions`, which decide the masks.
        reserve: Called with what `memory_need` gives, before each allocation. It refuses by raising.
        cuda_graph: Replay ordinary steps as a CUDA graph; by default, if AOT_CUDA_GRAPHS is 1.
    """

    def __init__(
        self,
        model: Model,
        *,
        reserve: Reserve | None = None,
        cuda_graph: bool | None = None,
        **options: Unpack[TrackerOptions],
    ) -> None:
        chosen = self._options = resolve_options(TRACKER_OPTIONS, options, model.traits)
        if chosen["zoom"] and not model.traits.zoom:
            raise InputError(f"{model.name} cannot zoom, since its objects share one pass. SAM 2.1 can.")
        if chosen["zoom"] and options.get("max_size", "auto") == "auto":
            chosen["max_size"] = model.traits.zoomed_size
        self.model = model
        self.frame_count = 0
        self.notes = ""
        """What was saved with the snapshot that this tracker was loaded from."""
        self._allocator = Allocator(
            chosen["max_memory_frames"],
            PRECISIONS[chosen["bank_dtype"]],
            self.frame_batch,
            use_graphs(cuda_graph, model.device),
            reserve,
        )
        self._objects = ObjectTable(model.traits.group_size)
        self._stepper: Stepper | None = None
        self._banks: Banks | None = None
        self._predictor: Predictor | None = None
        self._preview: Preview | None = None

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
        return 4 if self.model.device.type == "cuda" and not self._options["zoom"] else 1

    def sharing_work(self) -> list[frozenset[int]]:
        """The objects, in sets that share the work of a step. A step can leave some of these sets out.

        Under zoom, an object that has a window or is hidden is a set of its own. All others make one set,
        since they are seen in the same view of the whole frame.
        """
        states = self._banks.states if self._banks else []
        alone = [
            frozenset(ids)
            for ids, state in zip(self._objects.groups, states, strict=True)
            if state.motion and (state.motion.zoomed or state.motion.hidden)
        ]
        others = frozenset(self.object_ids).difference(*alone)
        return [others, *alone] if others else alone

    def memory_need(self, source: tuple[int, int], objects: int = 1) -> tuple[int, int]:
        """For frames of `(height, width)`: the most bytes held between steps, and needed during one."""
        groups = -(-objects // self.model.traits.group_size)
        return self._allocator.need(self._new_stepper(Size(*source)), groups, self._allocator.first_capacity)

    def prepare(self, frames: Sequence[Frame]) -> list[PreparedFrame]:
        """Encode frames as one batch, for `step`. The last bits of a result depend on the batch.

        Under zoom this only takes them to the device, since their windows are not known yet.
        """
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
        self,
        frame: Frame | PreparedFrame,
        labels: np.ndarray | Tensor | None = None,
        *,
        absent: Iterable[int] = (),
        probabilities: bool = False,
    ) -> StepResult:
        """Segment the next frame, RGB uint8 `[height, width, 3]`. An `AotError` leaves the tracker as it was.

        Each id in `labels` gets exactly that shape, each in `absent` none, and other objects keep their
        prediction where it is not covered. Either makes this frame a reference for those that follow.
        A frame may be a tensor. `probabilities` fills in the result's field of that name.
        """
        stepper = self._stepper_of(frame)
        with computing_on(self.model.device):
            plan = step.plan(stepper, self._objects, self._banks, self._allocator, labels, set(absent))
            outcome = self._compute(plan, frame)
            prediction = outcome.prediction
            shares = step.probabilities(plan, prediction) if probabilities else None
            # Nothing has changed so far, and nothing below can fail.
            self._stepper, self._preview = stepper, None
            self._adopt(plan.objects, plan.banks)
            step.commit(plan, outcome, self.frame_count, self._options["long_term_gap"])
            self.frame_count += 1
        return LazyResult.of(prediction.numbers, plan.objects.id_of_number(), prediction.scores, shares)

    def preview(self, frame: Frame | PreparedFrame) -> StepResult:
        """What `step(frame)` would give, with nothing changed. A `step` of that frame reuses the work."""
        stepper = self._stepper_of(frame)
        if not self._objects.groups:
            return StepResult(np.zeros(stepper.source, np.uint16), ())
        prepared = frame if isinstance(frame, PreparedFrame) else self.prepare([frame])[0]
        prediction = self._preview.prediction if self._preview and self._preview.is_of(prepared) else None
        with computing_on(self.model.device):
            prediction = prediction or self._predict(prepared)
        kept = None if isinstance(frame, Tensor) else frame.copy() if isinstance(frame, np.ndarray) else frame
        self._preview = Preview(kept, prepared, prediction)
        return LazyResult.of(prediction.numbers, self._objects.id_of_number(), prediction.scores)

    def remove(self, object_id: int) -> None:
        """Stop tracking an object for good. The same id in later labels is a new object."""
        objects, kept = self._objects.remove(object_id)
        assert self._stepper is not None
        with computing_on(self.model.device):
            self._adopt(objects, self._allocator.fit(self._banks, self._stepper, len(kept), kept))
        self._preview = self._preview and self._preview._replace(prediction=None)

    def save(self, file: snapshot.File, *, notes: str = "") -> None:
        """Write a snapshot, from which `load` continues with the same masks. `notes` are the caller's."""
        banks, recipe = self._banks, self.model.recipe(self._options)
        states = tuple(banks.states) if banks else ()
        info = snapshot.SnapshotInfo(
            recipe, self.frame_count, self.source_size, self._objects.groups, states, notes
        )
        snapshot.write(
            file, info, [bank[:, : banks.longest] for bank in banks.long] + banks.short if banks else []
        )

    @classmethod
    def load(cls, model: Model, file: snapshot.File, *, reserve: Reserve | None = None) -> "Tracker":
        """Continue from a snapshot that was made with the same model, weights and precision.

        One that was made in fp32 goes on in fp32, even if `model` is in int8, or in bf16 by default.
        """
        info = snapshot.describe(file)
        model = model.for_recipe(info.recipe)
        if mismatch := model.mismatch(info.recipe):
            raise InputError(f"This snapshot {mismatch}.")
        if any(len(group) != model.traits.group_size for group in info.groups):
            raise snapshot.damaged("its groups have another size than its model's.")
        tracker = cls(model, reserve=reserve, **info.recipe.options)
        tracker.frame_count, tracker.notes = info.frame_count, info.notes
        if info.source_size is not None:
            stepper = tracker._stepper = tracker._stepper_for(info.source_size)
            if info.groups:
                with computing_on(model.device):
                    banks = tracker._allocator.restore(stepper, info.states, snapshot.read_banks(file))
                tracker._adopt(ObjectTable(model.traits.group_size, info.groups), banks)
        return tracker

    def _compute(self, plan: StepPlan, frame: Frame | PreparedFrame) -> StepOutcome:
        """Changes nothing, and ends with the mask on the host."""
        prediction = None
        if self._preview and self._preview.is_of(frame):
            frame, prediction = self._preview.prepared, self._preview.prediction
        if not self._objects.groups:
            prediction = HostPrediction(np.zeros(plan.stepper.source, np.uint8), {}, None)
        if not plan.marked:
            return step.as_ordinary(plan, prediction or self._predict(frame))
        prepared = frame if isinstance(frame, PreparedFrame) else self.prepare([frame])[0]
        return step.as_reference(plan, prediction or self._predict(prepared), prepared)

    def _predict(self, frame: Frame | PreparedFrame) -> HostPrediction:
        assert self._predictor is not None
        self._preview = None  # replaying a CUDA graph overwrites the preview's tensors
        if isinstance(frame, PreparedFrame):
            elapsed = frame.elapsed_by_group(self._objects)
            return self._predictor.predict(frame.features, self.frame_count, elapsed, encoded=True)
        picture = upload(frame, self.model.device)
        elapsed = dict.fromkeys(range(len(self._objects.groups)), 1)
        return self._predictor.predict((picture,), self.frame_count, elapsed, encoded=False)

    def _stepper_of(self, frame: Frame | PreparedFrame) -> Stepper:
        if not isinstance(frame, PreparedFrame):
            return self._stepper_for(checks.frame_size(frame))
        if frame.stepper != self._stepper_for(frame.stepper.source):
            raise InputError("This frame was prepared for another model or working size.")
        return frame.stepper

    def _stepper_for(self, source: Size) -> Stepper:
        if self._stepper is not None and source != self._stepper.source:
            raise InputError(
                f"This frame is {source}, but the video's first frame was {self._stepper.source}."
            )
        return self._stepper or self._new_stepper(source)

    def _new_stepper(self, source: Size) -> Stepper:
        size = self.model.working_size(source, self._options["max_size"])
        kind = ZoomStepper if self._options["zoom"] else Stepper
        return kind(self.model, source, size)

    def _adopt(self, objects: ObjectTable, banks: Banks | None) -> None:
        """Take on these objects and banks. Any change needs a new predictor."""
        if objects != self._objects or banks is not self._banks:
            assert self._stepper is not None
            graphs = self._allocator.cuda_graph
            self._predictor = Predictor(self._stepper, objects, banks, graphs) if banks else None
        self._objects, self._banks = objects, banks
