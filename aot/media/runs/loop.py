"""The tracking loop over a video, which the file job, evaluation and the service all run."""

from collections import deque
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import groupby, islice
from typing import TYPE_CHECKING

from aot.media.runs.marks import Prompt
from aot.media.video.footage import Frame, Video
from aot.types import Image, StepResult

if TYPE_CHECKING:
    from aot.tracking.tracker import PreparedFrame, Tracker


def track(
    tracker: "Tracker",
    video: Video,
    prompts: Mapping[int, Prompt],
    *,
    start: int,
    stop: int | None = None,
    backward: bool = False,
) -> Generator[tuple[Frame, StepResult], None, None]:
    """Steps from frame `start` towards `stop`, which is left out, or else to the video's end or beginning.

    After each yield the tracker's state is exactly that frame's, so it may be saved. Frames are decoded
    ahead in a thread, which ends when the generator is closed.
    """
    endless = -1 if backward else 1 << 62
    wanted = range(start, endless if stop is None else stop, -1 if backward else 1)
    if not wanted:
        return
    with closing(_read_ahead(_batches(video, wanted, tracker.frame_batch))) as batches:
        for batch in batches:
            images = [frame.image for frame in batch]
            inputs = tracker.prepare(images) if tracker.frame_batch > 1 else images
            for position in range(len(batch))[:: wanted.step]:
                frame = batch[position]
                if frame.index in wanted:
                    yield frame, _step(tracker, inputs[position], prompts.get(frame.index))


def _step(tracker: "Tracker", image: "Image | PreparedFrame", prompt: Prompt | None) -> StepResult:
    if prompt is None:
        return tracker.step(image)
    for object_id in sorted(set(prompt.remove) & set(tracker.object_ids)):
        tracker.remove(object_id)
    absent = set(prompt.absent) & set(tracker.object_ids) - set(prompt.masks)
    return tracker.step(image, prompt.labels(), absent=sorted(absent))


def _batches(video: Video, wanted: range, length: int) -> Generator[list[Frame], None, None]:
    """Whole batches that cover the wanted frames, each in rising order.

    A frame's features depend, in their last bits, on the batch that it is encoded in. So batches start at
    multiples of `length`, wherever the pass starts and stops.
    """
    low, high = sorted((wanted[0], wanted[-1]))
    low -= low % length
    high += length - 1 - high % length
    if wanted.step < 0:
        with closing(video.frames(wanted[0] + 1)) as later:  # the video may end inside the batch
            high = wanted[0] + sum(1 for _ in islice(later, high - wanted[0]))
    frames = video.frames(low) if wanted.step > 0 else video.frames_backward(high)
    with closing(frames):
        for _, batch in groupby(islice(frames, high - low + 1), key=lambda frame: frame.index // length):
            yield list(batch)[:: wanted.step]


def _read_ahead(batches: Generator[list[Frame], None, None]) -> Generator[list[Frame], None, None]:
    thread = ThreadPoolExecutor(1, thread_name_prefix="aot-decode")
    try:
        coming = deque(thread.submit(next, batches, None) for _ in range(2))
        while batch := coming.popleft().result():
            coming.append(thread.submit(next, batches, None))
            yield batch
    finally:
        thread.shutdown(cancel_futures=True)
        batches.close()
