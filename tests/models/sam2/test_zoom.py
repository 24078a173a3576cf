"""Zoom on drawn clips, whose right masks are known."""

import io
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

import aot
from aot import bench
from aot.models.sam2.decoder import whole_if_shrinking
from aot.tracking.motion import MotionState, Window, WindowGeometry
from aot.tracking.zoom import windows
from aot.types import USUAL_FIT, Size

SOURCE, SIDE = Size(540, 960), 192
COLOURS = [(220, 50, 40), (40, 70, 220), (240, 220, 40)]


def drawn(*balls, source=SOURCE):
    """Each ball is x, y and a radius, or None."""
    texture = np.random.default_rng(0).integers(80, 130, (9, 16, 3), dtype=np.uint8)
    frame, labels = (
        cv2.resize(texture, source[::-1], interpolation=cv2.INTER_CUBIC),
        np.zeros(source, np.uint8),
    )
    for number, ball in enumerate(balls, 1):
        if ball:
            x, y, radius = map(round, ball)
            cv2.circle(frame, (x, y), radius, COLOURS[number - 1], -1)
            cv2.circle(labels, (x, y), radius, number, -1)
    return frame, labels


def iou(ours, truth):
    return (ours & truth).sum() / (ours | truth).sum() if (ours | truth).any() else 1.0


CLIPS = {
    "grows": [(480, 270, 14 * 1.4**n) for n in range(9)],
    "shrinks": [(480, 270, 200 / 1.35**n) for n in range(9)],
    "moves fast": [(60 + 120 * n, 100 + 40 * n, 20) for n in range(8)],
    "turns back": [(300 + 70 * min(n, 8 - n), 270, 20) for n in range(8)],
    "leaves": [(850 + 32 * n, 270, 22) for n in range(8)],
    "hides": [None if 3 <= n < 6 else (300 + 6 * n, 270, 14) for n in range(9)],
    "comes back elsewhere": [(200, 150, 45)] * 3 + [None] * 3 + [(780, 420, 45)] * 3,
}


@pytest.fixture(scope="module")
def fast():
    return aot.load("sam2.1-tiny-fast", device="cpu")


@pytest.mark.parametrize("name", CLIPS)
def test_the_fast_models_closer_windows_follow_each_case(fast, name):
    (first, *later), tracker = map(drawn, CLIPS[name]), aot.Tracker(fast)
    tracker.step(*first)
    scores = [iou(tracker.step(frame).labels > 0, truth > 0) for frame, truth in later]
    assert min(scores) > 0.8, scores


@pytest.mark.parametrize("name", CLIPS)
def test_no_case_is_worse_than_without_zoom(sam, name):
    first, *later = map(drawn, CLIPS[name])
    scores = {}
    for zoom in (False, True):
        tracker = aot.Tracker(sam, max_size=SIDE, zoom=zoom)
        tracker.step(*first)
        scores[zoom] = [iou(tracker.step(frame).labels > 0, truth > 0) for frame, truth in later]
    assert min(scores[True]) > 0.8 and np.mean(scores[True]) >= np.mean(scores[False]), scores


@pytest.fixture
def encoded(sam, monkeypatch):
    batches, encode = [], sam.encode
    monkeypatch.setattr(sam, "encode", lambda images: batches.append(len(images)) or encode(images))
    return batches


def test_large_objects_share_one_view_and_windows_run_as_a_batch(sam, encoded):
    for balls, views in [
        ([(230, 270, 200), (730, 270, 200)], 1),
        ([(230, 270, 200), (700, 99, 15), (800, 400, 15)], 3),
    ]:
        tracker = aot.Tracker(sam, max_size=SIDE)
        tracker.step(*drawn(*balls))
        encoded.clear()
        labels = tracker.step(drawn(*balls)[0]).labels
        assert encoded == [views]
        assert all(iou(labels == n, drawn(*balls)[1] == n) > 0.85 for n in range(1, len(balls) + 1))


@pytest.mark.parametrize(
    ("whole", "surest", "wanted"),
    [(38, 10, 1), (50, 25, 1), (40, 37, 3), (90, 25, 3), (20, 25, 3), (90, 5, 3), (40, 0, 3)],
    ids=[
        "a part",
        "half",
        "hardly shrunk",
        "with its neighbour",
        "a smaller whole",
        "the background",
        "gone",
    ],
)
def test_an_object_that_covered_40_percent_is_not_given_up_for_a_part(whole, surest, wanted):
    logits = (torch.tensor([[40], [whole], [40], [surest]]) - torch.arange(100)).view(1, 4, 10, 10)
    assert whole_if_shrinking(torch.tensor([3]), logits, torch.tensor([0.4])).item() == wanted


def test_the_fast_model_is_told_how_much_of_its_view_each_object_covered(fast, monkeypatch):
    read, pairs = fast.read, []

    def noting(*given):
        readout = read(*given)
        pairs.append((given[-1], (readout.logits[:, 1] > 0).float().mean((1, 2))))
        return readout

    monkeypatch.setattr(fast, "read", noting)
    frame, labels = drawn((230, 270, 200), (700, 99, 12))
    tracker = aot.Tracker(fast, max_size=SIDE)
    for given in (labels, None, None):
        tracker.step(frame, given)
    assert len(pairs) == 2
    for told, drawn_now in pairs:
        torch.testing.assert_close(told, drawn_now, rtol=0.1, atol=0)


def test_an_object_that_steps_leave_out_is_tracked_as_if_it_were_alone(sam):
    clip = [drawn((100 + 9 * n, 99, 15), (700, 400 - 9 * n, 18)) for n in range(9)]
    both, alone = (aot.Tracker(sam, max_size=128, long_term_gap=2) for _ in range(2))
    both.step(*clip[0])
    alone.step(clip[0][0], clip[0][1] * (clip[0][1] == 2))
    assert both.sharing_work() == [{1}, {2}]
    for n, (frame, _) in enumerate(clip[1:], 1):
        (prepared,) = both.prepare([frame])
        if n % 2:
            step = both.step(replace(prepared, skipped=frozenset([2])))
            assert [one.id for one in step.objects] == [1] and np.unique(step.labels).tolist() == [0, 1]
        else:
            step = both.step(replace(prepared, skipped=frozenset([1]), elapsed={2: 2}))
            wanted = alone.step(replace(prepared, elapsed={2: 2}))
            assert step.objects == wanted.objects and np.array_equal(step.labels, wanted.labels)
            assert iou(step.labels == 2, clip[n][1] == 2) > 0.8


def test_snapshots_and_prepared_frames_change_no_mask_through_a_loss_and_a_correction(sam):
    clip = [drawn((100 + 30 * n, 99, 15), None if n in (2, 3) else (700, 400 - 9 * n, 18)) for n in range(6)]
    straight, resumed = (aot.Tracker(sam, max_size=128, long_term_gap=2) for _ in range(2))
    for index, (frame, truth) in enumerate(clip):
        labels = {0: truth, 4: truth * (truth == 1)}.get(index)
        wanted, got = straight.step(frame, labels), resumed.step(resumed.prepare([frame])[0], labels)
        assert got.objects == wanted.objects and (got.labels == wanted.labels).all()
        resumed.save(file := io.BytesIO())
        resumed = aot.Tracker.load(sam, io.BytesIO(file.getvalue()))
    assert [one.visible for one in got.objects] == [True, True]
    assert [info.frame for info in resumed._banks.states[1].long] == [0, 2, 4]


def test_a_step_needs_no_more_than_was_reserved(sam):
    promised, balls = [], [(100, 99, 15), (500, 300, 15), (800, 400, 15)]
    tracker = aot.Tracker(sam, max_size=256, reserve=lambda *need: promised.append(need))
    tracker.step(*drawn(*balls))
    peak = bench.scratch_peak(lambda: tracker.step(drawn()[0]), sam.device)  # all are lost, and searched for
    assert 0 < peak <= sum(promised[0]) - tracker.bank_bytes


@pytest.mark.parametrize("prompt", [{"points": [(2003, 1198)]}, {"box": (1984, 1184, 33, 33)}], ids=str)
def test_a_30_pixel_object_in_4k_footage_gets_a_good_first_mask(sam, prompt):
    frame, truth = drawn((2000, 1200, 15), source=Size(2160, 3840))
    near, far = (
        iou(aot.Selector(sam, frame, zoom=zoom).select(**prompt), truth > 0) for zoom in (True, False)
    )
    assert near > 0.85 > far


def test_a_click_on_a_large_object_in_4k_footage_selects_all_of_it(sam):
    frame, truth = drawn((2000, 1200, 500), source=Size(2160, 3840))
    assert iou(aot.Selector(sam, frame).select([(1900, 1100)]), truth > 0) > 0.95


@pytest.mark.parametrize("on_cpu", [True, False], ids=["by slices", "in fixed shapes"])
def test_cropping_and_pasting_equal_interpolation_of_the_window(on_cpu, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", on_cpu, raising=False)
    torch.manual_seed(0)
    frame, logits = torch.randint(256, (50, 70, 3), dtype=torch.uint8), torch.randn(2, 8, 8)
    views, fine = [Window(9, 4, 40, 50), Window(20, 0, 70, 13)], torch.zeros(3, 50, 70)
    for view, own, target in zip(views, logits, fine[1:], strict=True):
        wanted = interpolate(frame[view.slices].permute(2, 0, 1)[None].float(), (32, 32), mode="bilinear")
        cropped = windows.crop(frame, torch.tensor(view).float(), Size(32, 32))
        torch.testing.assert_close(cropped, wanted[0].permute(1, 2, 0), rtol=0, atol=0.01)
        target[view.slices] = interpolate(own[None, None], target[view.slices].shape, mode="bilinear")[0, 0]
    assert windows.paste(logits, torch.tensor(views).float(), Size(50, 70)).equal(fine.argmax(0).byte())


def test_an_object_at_the_threshold_does_not_flicker_between_a_window_and_the_frame():
    geometry = WindowGeometry(SOURCE, SIDE, USUAL_FIT)
    motion, zoomed = MotionState.on(geometry, Window(400, 200, 500, 300)), []
    for side in [250, 262, 272, 262, 272, 262, 320, 290, 300, 290, 300]:
        motion = motion.after(
            geometry, Window(450 - side / 2, 250 - side / 2, 450 + side / 2, 250 + side / 2)
        )
        zoomed.append(motion.views(geometry) != (geometry.whole,))
    assert zoomed == [True] * 6 + [False] * 5


def test_the_fast_model_gives_large_objects_windows_of_their_own(fast):
    tracker = aot.Tracker(fast, max_size=128)
    tracker.step(*drawn((230, 270, 180), (730, 270, 180)))
    assert tracker.sharing_work() == [{1}, {2}]


def test_zoom_is_sams_default_and_the_aot_family_refuses_it(sam, deaott):
    assert [aot.Tracker(sam, **given).options["max_size"] for given in ({}, {"zoom": False})] == [448, 512]
    assert (aot.Tracker(sam).options["zoom"], aot.Tracker(deaott).options["zoom"]) == (True, False)
    with pytest.raises(aot.InputError, match="deaott cannot zoom"):
        aot.Tracker(deaott, zoom=True)
