"""Keyframes on drawn clips, with a model that is exact on every frame that it sees."""

import io
import random
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

import aot
from aot.media import segment
from aot.media.marks.frame_marks import FrameMarks
from aot.media.marks.legend import Legend
from aot.media.marks.options import RunConfig
from aot.media.marks.plan import LONGEST_GAP, chained, leading_to, longest_gap, plan
from aot.media.matching.matcher import Matcher
from aot.media.runs.carry import Keyframe, carry, with_carried
from aot.media.runs.loop import Loop
from aot.media.runs.pass_work import Tracked
from aot.media.video.base import Frame
from aot.types import Size, StepResult
from tests.media.clips import BLUE, RED, write_frames
from tests.tracking.colour_model import ColourModel, ZoomingColourModel

SIZE, COUNT = Size(72, 160), 36
GROUND = cv2.resize(np.random.default_rng(0).integers(90, 150, (9, 20, 3), np.uint8), SIZE[::-1])
MODEL, ZOOMING = ColourModel(), ZoomingColourModel()


def scene(n, *, aside=(0, 0), shown=True, pole=None, ground=GROUND, colour=RED):
    """A ball (1) that rolls to the right, and a slab (2) that stands still."""
    labels = np.zeros(SIZE, np.uint8)
    labels[40:66, 126:154] = 2
    if shown:
        cv2.circle(labels, (24 + n + aside[0], 24 + aside[1]), 16, 1, -1)
    image = np.where(labels[..., None] > 0, np.array([RED, colour, BLUE], np.uint8)[labels], ground)
    if pole:
        image[:, pole], labels[:, pole] = 250, 0
    return image, labels.astype(np.uint16)


CALM = [scene(n) for n in range(COUNT)]


class Clip:
    """What the loop needs of a video, with no decoding."""

    size = SIZE

    def __init__(self, scenes):
        self._frames = [Frame(n, image, n / 10, str(n)) for n, (image, _) in enumerate(scenes)]

    def frames(self, start, stop, stride):
        yield from self._frames[start:stop:stride]

    def frames_backward(self, start, stop, stride):
        yield from (self._frames[n] for n in range(start, stop, -stride))


def loop_over(scenes, marks=None, frames=range(1000), tracker=None):
    marks = {0: FrameMarks.from_labels(scenes[0][1])} if marks is None else marks
    tracker, matcher = tracker or aot.Tracker(MODEL), Matcher(Legend(), selector=None)
    return closing(Loop(tracker, Clip(scenes), frames, marks, matcher, keyframes=True))


def track(*arguments, **keywords):
    with loop_over(*arguments, **keywords) as loop:
        return {frame.index: step for frame, step, _ in loop}


def carried(steps, ids=(1, 2)):
    return [n for n, step in steps.items() if any(one.carried and one.id in ids for one in step.objects)]


def whole(step):
    return step.labels.tobytes(), step.objects


def least_iou(steps, scenes):
    pairs = [(step.labels == one, scenes[n][1] == one) for n, step in steps.items() for one in (1, 2)]
    return min(
        (found & truth).sum() / (found | truth).sum() for found, truth in pairs if (found | truth).any()
    )


def test_a_calm_clip_needs_few_steps_and_every_frame_has_its_masks():
    tracker = aot.Tracker(MODEL)
    steps = track(CALM, tracker=tracker)
    assert list(steps) == list(range(COUNT)) and least_iou(steps, CALM) > 0.99
    assert {6, 7} <= set(carried(steps))  # where the next tests put their events
    assert tracker.frame_count == COUNT - len(carried(steps)) <= COUNT / 4
    for step in steps.values():
        assert [record.area for record in step.objects] == [(step.labels == one).sum() for one in (1, 2)]


def test_a_carried_mask_scores_less_the_less_its_keyframes_agree():
    scenes = [(image.copy(), labels) for image, labels in CALM]
    for image, _ in scenes[20:]:  # too faint to see, but not for this model
        image[40:43, 126:154, 0] += 8
    steps = track(scenes)
    assert 19 in carried(steps) and steps[19].objects[1].score < steps[0].objects[1].score - 0.03


FAINT = (150, 150, 150)
EVENTS = {
    "darts far and back": lambda n: {"aside": (60, 0)},
    "darts a little and back": lambda n: {"aside": (0, 9)},
    "blinks out": lambda n: {"shown": False},
    "is passed in front of": lambda n: {"pole": slice(12 + n, 30 + n)},
    "is crossed by a thin pole": lambda n: {"pole": slice(22 + n, 25 + n)},
}


@pytest.mark.parametrize(("frames", "colour"), [((7,), FAINT), ((6, 7), RED)])
@pytest.mark.parametrize("event", EVENTS)
def test_what_happens_wholly_between_two_keyframes_is_not_missed(event, frames, colour):
    scenes = [scene(n, colour=colour, **EVENTS[event](n) if n in frames else {}) for n in range(14)]
    steps = track(scenes)
    assert least_iou(steps, scenes) > 0.99 and carried(steps)


def test_a_limb_that_is_thrust_out_between_two_keyframes_is_not_missed():
    scenes = [scene(n) for n in range(14)]
    image, labels = scenes[7]
    image[21:27, 31:75], labels[21:27, 31:75] = RED, 1
    steps = track(scenes)
    assert least_iou(steps, scenes) > 0.99 and carried(steps)


def test_an_object_is_carried_while_the_frames_edge_cuts_it():
    scenes = [scene(n, aside=(-8 - 2 * n, 0)) for n in range(20)]
    steps = track(scenes)
    assert least_iou(steps, scenes) > 0.95 and len(carried(steps)) >= 14


def test_nothing_is_carried_while_an_object_is_hidden_so_a_glimpse_of_it_is_seen():
    scenes = [scene(n, shown=n < 12 or n == 19 or n > 24) for n in range(COUNT)]
    steps = track(scenes)
    assert least_iou(steps, scenes) > 0.99 and not set(carried(steps)) & set(range(11, 26))


SHAKEN = [scene(n, aside=(0, 14 * (n % 2)), shown=n not in (20, 21)) for n in range(COUNT)]


def test_a_hard_object_does_not_hold_an_easy_one_to_every_frame(monkeypatch):
    tracker = aot.Tracker(ZOOMING)
    plain = {n: tracker.step(image, None if n else labels) for n, (image, labels) in enumerate(SHAKEN)}
    colours, read = [], ZOOMING.read  # of the object, for each pass through the network
    monkeypatch.setattr(ZOOMING, "read", lambda *a: colours.extend(a[1].long[0][:, 0, 0]) or read(*a))
    steps = track(SHAKEN, tracker=aot.Tracker(ZOOMING))
    assert not carried(steps, [1]) and len(carried(steps, [2])) > 0.8 * COUNT
    assert sum(blue > red for red, _, blue in colours) == COUNT - 1 - len(carried(steps, [2]))
    assert all(np.array_equal(steps[n].labels == 1, plain[n].labels == 1) for n in plain)
    assert least_iou(steps, SHAKEN) >= least_iou(plain, SHAKEN) > 0.9


def test_a_preview_over_another_gap_does_not_change_a_step():
    trackers = aot.Tracker(ZOOMING), aot.Tracker(ZOOMING)
    for tracker in trackers:
        for n in (0, 3, 6):
            tracker.step(CALM[n][0], None if n else CALM[n][1])
    (prepared,) = tracker.prepare([CALM[9][0]])
    tracker.preview(replace(prepared, elapsed={1: 4}))
    assert whole(trackers[0].step(prepared)) == whole(tracker.step(prepared))


def test_a_step_that_leaves_an_object_out_gives_the_others_probabilities():
    tracker = aot.Tracker(ZOOMING)
    tracker.step(*CALM[0])
    (prepared,) = tracker.prepare([CALM[1][0]])
    step = tracker.step(replace(prepared, skipped=frozenset([1])), probabilities=True)
    assert list(step.probabilities) == [2] and np.array_equal(step.probabilities[2] > 0.5, step.labels == 2)


def test_a_loop_takes_over_a_tracker_that_already_has_objects():
    tracker = aot.Tracker(MODEL)
    tracker.step(*CALM[0])
    steps = track(CALM[:8], {}, range(1, 8), tracker)
    assert least_iou(steps, CALM) > 0.99 and carried(steps)


def test_where_a_carried_mask_meets_the_networks_the_smaller_object_is_in_front():
    image, labels = CALM[0]
    keyframe = Keyframe(image, aot.Tracker(MODEL).step(image, labels))
    (ball,) = carry([1], keyframe, [image], keyframe).masks[1]
    others = np.zeros(SIZE, np.uint16)
    others[:, :20], others[22:26, 30:50] = 5, 6
    both = with_carried(aot.Tracker(MODEL).step(image, others), {1: ball})
    assert np.array_equal(both.labels, np.where((labels == 1) & (others != 6), 1, others))
    assert [(one.id, one.carried) for one in both.objects] == [(1, True), (5, False), (6, False)]
    assert [one.area for one in both.objects] == [(both.labels == one).sum() for one in (1, 5, 6)]


@pytest.mark.parametrize("model", [MODEL, ZOOMING])
def test_both_sides_of_a_cut_are_keyframes(model):
    other = GROUND.copy()
    other[:, 75:120], other[52:, :120] = 255, 0  # and all is as it was around the objects
    scenes = [scene(n, ground=other if n >= 20 else GROUND) for n in range(COUNT)]
    steps = track(scenes, tracker=aot.Tracker(model))
    assert set(range(18, 23)) - set(carried(steps)) == {19, 20}


def test_marks_are_on_keyframes_and_nothing_is_carried_across_a_coming_or_going():
    only = {one: FrameMarks.from_labels(np.where(CALM[n][1] == one, one, 0)) for one, n in ((1, 0), (2, 13))}
    marks = {0: only[1], 13: only[2], 20: FrameMarks(SIZE, remove=(1,))}
    steps = track(CALM, marks)
    assert {12, 15, 19, 21} <= set(carried(steps)) and not marks.keys() & set(carried(steps))
    for n, step in steps.items():
        assert np.unique(step.labels).tolist() == [0] + [1] * (n < 20) + [2] * (n >= 13)


@pytest.mark.parametrize(("model", "scenes"), [(MODEL, CALM), (ZOOMING, SHAKEN)])
def test_a_detectors_frames_are_keyframes_and_their_marks_give_the_same_masks_again(model, scenes):
    marks = {0: FrameMarks.from_labels(scenes[0][1])}
    searched = dict.fromkeys((10, 20, 30), FrameMarks(SIZE, searched=True))
    with loop_over(scenes, marks | searched, tracker=aot.Tracker(model)) as loop:
        tracked = list(loop)
    steps = {frame.index: step for frame, step, _ in tracked}
    assert not {10, 20, 30} & set(carried(steps))
    marks |= {frame.index: matched for frame, _, matched in tracked if matched}
    again = track(scenes, marks, tracker=aot.Tracker(model))
    assert list(map(whole, again.values())) == list(map(whole, steps.values()))


def test_a_repeated_picture_keeps_its_masks_though_an_object_is_hidden_or_hard():
    scenes = [SHAKEN[n] for n in (18, 20, 23) for _ in range(20)]
    tracker = aot.Tracker(MODEL)
    steps = track(scenes, tracker=tracker)
    assert least_iou(steps, scenes) == 1 and not {20, 40} & set(carried(steps))
    assert tracker.frame_count == len(scenes) - len(carried(steps)) <= 16
    assert [one.visible for one in steps[35].objects] == [False, True]


@pytest.mark.parametrize("event", EVENTS)
def test_what_happens_for_one_frame_of_a_still_picture_is_not_missed(event):
    scenes = [scene(0, colour=FAINT, **EVENTS[event](0) if n == 7 else {}) for n in range(14)]
    steps = track(scenes)
    assert least_iou(steps, scenes) == 1 and {5, 6} <= set(carried(steps))


def test_a_picture_that_differs_by_one_level_of_one_pixel_is_no_repeat():
    scenes = [(image.copy(), labels) for image, labels in [SHAKEN[18], *[SHAKEN[20]] * 16]]
    assert 14 in carried(track(scenes))
    scenes[14][0][0, 0, 0] ^= 1
    assert 14 not in carried(track(scenes))


def test_an_object_that_only_its_window_shows_is_found_in_a_still_picture_as_soon_as_without(monkeypatch):
    read = ZOOMING.read

    def in_windows_only(features, memory, slots, min_presence, last_cover):
        readout = read(features, memory, slots)
        readout.logits[min_presence > 0, 1] = -10
        return readout

    monkeypatch.setattr(ZOOMING, "read", in_windows_only)
    scenes = [(GROUND + 9 * (min(n, 35) % 2), np.zeros(SIZE, np.uint16)) for n in range(48)]
    for image, labels in (scenes[0], *scenes[35:]):  # it flickers until the dot is back
        image[30:38, 30:38], labels[30:38, 30:38] = RED, 1
    tracker = aot.Tracker(ZOOMING)
    plain = [tracker.step(image, None if n else labels) for n, (image, labels) in enumerate(scenes)]
    found = [step.objects[0].visible for step in plain]
    assert not found[36] and found[-1]
    steps = track(scenes, tracker=aot.Tracker(ZOOMING))
    assert [step.objects[0].visible for step in steps.values()] == found


ROUGH = [scene(n, shown=n != 13, aside=(0, 20 * (n == 27))) for n in range(COUNT)]
ROUGH[4:7], ROUGH[14:25] = [ROUGH[3]] * 3, [ROUGH[13]] * 11


@pytest.mark.parametrize("frames", [range(COUNT), range(COUNT - 1, -1, -2)])
@pytest.mark.parametrize("model", [MODEL, ZOOMING])
def test_a_loop_goes_on_from_any_snapshot_with_the_same_masks(model, frames):
    marks = {frames[0]: FrameMarks.from_labels(ROUGH[frames[0]][1]), 21: FrameMarks(SIZE, absent=(2,))}
    steps, snapshots = [], {}
    with loop_over(ROUGH, marks, frames, aot.Tracker(model)) as loop:
        for _, step, _ in loop:
            steps.append(whole(step))
            if loop.can_save:
                loop.save(snapshots.setdefault(len(steps), io.BytesIO()))
    assert 3 < len(snapshots) < len(frames)
    for done, file in list(snapshots.items())[1:-1:3]:
        tracker = aot.Tracker.load(model, io.BytesIO(file.getvalue()))
        assert list(map(whole, track(ROUGH, marks, frames[done:], tracker).values())) == steps[done:]


@pytest.mark.parametrize(("model", "scenes"), [(MODEL, CALM), (ZOOMING, ROUGH)])
def test_layers_with_equal_digests_are_equal_and_the_loop_gives_the_plans_digests(model, scenes):
    rng, layers, repeats = random.Random(0), {}, 0
    for _ in range(6):
        marks = {0: FrameMarks.from_labels(CALM[0][1])}
        for n in rng.sample(range(1, COUNT), 2):
            marks[n] = rng.choice([FrameMarks.from_labels(CALM[n - 1][1]), FrameMarks(SIZE, absent=(2,))])
        (one,) = plan(marks, range(COUNT), "first", keyframes=True)
        digests, met = {n: digest for frames, digest in one.stretches() for n in frames}, ""
        with loop_over(scenes, marks, one.frames, aot.Tracker(model)) as loop:
            for frame, step, _ in loop:
                n, met = frame.index, chained(met, frame.index, marks.get(frame.index))
                assert digests[n] == leading_to(met, None if n in marks else loop.next_marked(n))
                repeats += (n, digests[n]) in layers
                assert layers.setdefault((n, digests[n]), whole(step)) == whole(step)
    assert repeats > 10


def test_a_new_mark_outdates_the_frames_just_before_it_and_a_changed_one_does_not():
    def first_outdated(old, new):
        old, new = (
            {
                (n, digest)
                for frames, digest in plan(one, range(COUNT), "first", True)[0].stretches()
                for n in frames
            }
            for one in (old, new)
        )
        return min(new - old)[0]

    marks, absent = {0: FrameMarks.from_labels(CALM[0][1])}, FrameMarks(SIZE, absent=(1,))
    assert first_outdated(marks, marks | {30: absent}) == 30 - LONGEST_GAP + 2
    assert first_outdated(marks, marks | {4: absent}) == 1
    assert first_outdated(marks | {30: absent}, marks | {30: replace(absent, absent=(2,))}) == 30


@pytest.mark.parametrize(
    ("size", "place"),
    [
        ((1, 1), np.s_[:]),
        ((40, 60), np.s_[:]),
        ((40, 60), np.s_[0, 0]),
        ((20, 3000), np.s_[7]),
        ((3000, 20), np.s_[:, 5:15]),
    ],
)
def test_a_still_shape_of_any_kind_is_carried_as_it_is(size, place):
    image, labels = np.zeros((*size, 3), np.uint8), np.zeros(size, np.uint16)
    image[place], labels[place] = RED, 300
    keyframe = Keyframe(image, aot.Tracker(MODEL).step(image, labels))
    found = carry([300], keyframe, [image, image], keyframe)
    for mask in found.masks[300] if found else ():
        assert np.array_equal(with_carried(StepResult(0 * labels, ()), {300: mask}).labels, labels)
    assert found or max(size) > 1024


def test_a_gap_holds_few_frames_of_8k():
    assert longest_gap(Size(4320, 7680)) == 3 and longest_gap(Size(2160, 3840)) == LONGEST_GAP


def test_the_flow_is_no_work_of_the_device(monkeypatch):
    on_device, flows, create = [False], [], cv2.remap
    monkeypatch.setattr(cv2, "remap", lambda *a, **k: flows.append(on_device[0]) or create(*a, **k))
    with loop_over(CALM[:8]) as loop:
        for event in loop.events:
            if callable(event):
                on_device[0] = True
                event()
                on_device[0] = False
            elif not isinstance(event, Tracked):
                event.result()
    assert flows and not any(flows)


def test_a_result_says_which_masks_were_carried(tmp_path):
    video = write_frames(tmp_path, [image for image, _ in CALM[:12]])
    for keyframes in (True, False):
        result = segment(
            video,
            CALM[0][1],
            tmp_path.with_name("out"),
            model=MODEL,
            keyframes=keyframes,
            detector=lambda _: [],
        )
        assert (result.info.run_options["keyframes"], result.info.prompted_frames) == (keyframes, (0,))
        assert any(one.carried for frame in result.frames() for one in frame.objects) == keyframes


@pytest.mark.parametrize(
    ("model", "device", "on"),
    [("sam2.1-tiny", "cpu", True), ("sam2.1-tiny", "cuda", False), ("deaott", "cpu", False)],
)
def test_auto_is_on_for_sam_on_a_cpu_and_stored_work_goes_on_without(model, device, on):
    assert RunConfig.of(None, {}).for_model(model, device).keyframes is on
    assert RunConfig().for_model(model, device).keyframes is False
    with pytest.raises(aot.InputError, match="keyframes must be True or False"):
        RunConfig.of(None, {"keyframes": "off"})
