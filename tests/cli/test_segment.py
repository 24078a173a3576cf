import json
import signal
import subprocess
import sys
import time
from unittest.mock import Mock

import numpy as np
import pytest

from aot.media import open_result
from aot.media.shapes.png import encode_png, read_ids
from aot.models import checkpoints
from tests.media.clips import encoded, iou, moving_discs, write_frames, write_video
from tests.media.matching.scenes import ColourSelector

IMAGES, TRUTHS = moving_discs(5)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "clip.mp4", IMAGES)
    (tmp_path / "mask.png").write_bytes(encode_png(TRUTHS[0]))
    return tmp_path


@pytest.fixture
def aot_segment(aot_command, deaott_checkpoint):
    def run(line):
        model = [] if "--model" in line else ["--checkpoint", deaott_checkpoint]
        return aot_command("segment", "-o", "out", "--device", "cpu", *line.split(), *model)

    return run


def mask_of(folder, frame):
    return read_ids(folder / f"out/masks/{frame:05d}.png")


def report(folder):
    return json.loads((folder / "out/result.json").read_text())


def test_a_video_and_a_mask_give_masks_an_overlay_and_a_result(aot_segment, folder):
    code, said = aot_segment("clip.mp4 mask.png --max-size 64")
    assert code == 0 and "5/5" in said and "Wrote 5 masks by deaott" in said
    assert np.array_equal(mask_of(folder, 0), TRUTHS[0]) and (folder / "out/overlay.mp4").exists()
    assert (len(report(folder)["frames"]), report(folder)["options"]["max_size"]) == (5, 64)


def test_corrections_and_the_mask_kind(aot_segment, folder):
    (folder / "fix:a.png").write_bytes(encoded((TRUTHS[3] == 1) * np.uint8(200)))
    flags = "--frame 1 --mask 3:fix:a.png --mask-kind ids --absent 2:1 --remove 4:2 --no-overlay"
    assert aot_segment(f"clip.mp4 mask.png {flags}")[0] == 0
    assert np.array_equal(mask_of(folder, 1), TRUTHS[0]) and not (mask_of(folder, 2) == 1).any()
    assert np.array_equal(mask_of(folder, 3) == 200, TRUTHS[3] == 1)
    assert [one["id"] for one in report(folder)["frames"][4]["objects"]] == [1, 200]
    assert not (folder / "out/overlay.mp4").exists()


def test_progress_counts_the_videos_frames_however_many_passes_cross_them(aot_segment, folder):
    (folder / "late.png").write_bytes(encode_png(TRUTHS[4] * 3))
    code, said = aot_segment("clip.mp4 --mask 2:mask.png --mask 4:late.png --backward each --max-size 64")
    assert code == 0 and "5/5" in said


def test_a_mask_named_by_frame_says_so(aot_segment, folder):
    (folder / "mask.png").rename(folder / "00002.png")
    code, said = aot_segment("clip.mp4 00002.png")
    assert code == 0 and "00002.png is for frame 2" in said
    assert report(folder)["prompted_frames"] == [2]


def test_a_click_on_a_later_frame_is_tracked_both_ways_by_one_load_of_sam(aot_segment, folder, monkeypatch):
    monkeypatch.setattr(checkpoints, "load_checkpoint", loads := Mock(wraps=checkpoints.load_checkpoint))
    code, _ = aot_segment(
        "clip.mp4 --point 38,26 --negative-point 90,70 --frame 2 --model sam2.1-tiny --max-size 256"
        " --precision fp32"
    )
    assert code == 0 and loads.call_count == 1
    assert min(iou(mask_of(folder, n) == 1, TRUTHS[n] == 1) for n in range(5)) > 0.8


@pytest.mark.parametrize(("model", "loads"), [("sam2.1-tiny", 1), ("sam2.1-tiny-fast", 2)])
def test_clicks_use_the_checkpoint_and_precision_that_were_asked_for(
    aot_segment, folder, sam, monkeypatch, model, loads
):
    (folder / "mine.safetensors").symlink_to(sam.checkpoint)
    loaded, selecting, load_checkpoint = [], [], checkpoints.load_checkpoint

    def load(spec, path):
        loaded.append(load_checkpoint(spec, path))
        return loaded[-1]

    monkeypatch.setattr(checkpoints, "load_checkpoint", load)
    monkeypatch.setattr("aot.models.devices.has_bf16", lambda _: True)  # the test ends before any step
    monkeypatch.setattr(
        "aot.Selector", lambda model, _: selecting.append(model) or sys.exit(0), raising=False
    )
    aot_segment(f"clip.mp4 --point 32,26 --model {model} --checkpoint mine.safetensors --precision bf16")
    (used,) = selecting
    assert (used.name, used.checkpoint.name, used.precision) == ("sam2.1-tiny", "mine.safetensors", "bf16")
    assert len(loaded) == loads and loaded[-1] is used


def test_a_box_adds_an_object_to_those_of_a_mask(aot_segment, folder):
    (folder / "mask.png").write_bytes(encoded(TRUTHS[0] == 1))
    assert aot_segment("clip.mp4 mask.png --box 78,52,37,37")[0] == 0
    assert min(iou(mask_of(folder, 0) == n, TRUTHS[0] == n) for n in (1, 2)) > 0.8


def test_each_box_is_an_object_in_the_order_given_and_may_pass_the_edge(aot_segment, folder, monkeypatch):
    scene = np.zeros((96, 128, 3), np.uint8)
    scene[:30, :40], scene[50:90, 70:128] = 90, 200
    write_frames(folder / "frames", [scene] * 2)
    monkeypatch.setattr("aot.models.loading.click_model_beside", lambda model: None)
    monkeypatch.setattr("aot.Selector", lambda _, image: ColourSelector(image), raising=False)
    boxes = "--box 70,50,58.3,40 --box -0.3,0,40,30"
    for flags, ids in [(f"{boxes} --box 71,50,57,40", (1, 2)), (f"{boxes} --object 7 --object 3", (7, 3))]:
        assert aot_segment(f"frames {flags} --no-overlay")[0] == 0
        assert np.array_equal(
            mask_of(folder, 0), (scene[..., 0] == 200) * ids[0] + (scene[..., 0] == 90) * ids[1]
        )
        kept = [(one.box, one.object_id) for one in open_result(folder / "out").detections()]
        assert kept[:2] == [((70, 50, 58, 40), ids[0]), ((0, 0, 39.7, 30), ids[1])]  # for redaction


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mask.png clip.mp4", "The video comes first"),
        ("clip.mp4 clip.mp4", "clip.mp4: The mask is neither a picture"),
        ("clip.mp4", "Give a MASK"),
        ("clip.mp4 mask.png --frame 5", "frames 0 to 4"),
        ("clip.mp4 --mask mask.png", "--mask takes FRAME:FILE"),
        ("clip.mp4 mask.png --absent 2:dog", "--absent takes FRAME:ID"),
        ("clip.mp4 mask.png --remove 2:9", "Object 9"),
        ("clip.mp4 mask.png --object 2", "--object is the id of a clicked object"),
        ("clip.mp4 --point 3", "--point takes X,Y"),
        ("clip.mp4 --point 128,5", "outside"),
        ("clip.mp4 --box 500,5,9,9", "outside"),
        ("clip.mp4 --box 0.2,0.2,0.5,0.5", "fractions"),
        ("clip.mp4 --box 5,5,9,9 --box 20,5,9,9 --point 6,6", "Each --box is an object"),
        ("clip.mp4 --box 5,5,9,9 --box 20,5,9,9 --object 3", "--object once for each"),
        ("clip.mp4 --point 5,5 --frame 7", "no frame 7"),
        ("clip.mp4 --point 5,5 --frame 1 --start 2", "The clicks are on frame 1"),
        ("clip.mp4 --negative-point 5,5", "Add --point or --box"),
    ],
)
def test_bad_input_is_one_message_before_any_model_is_loaded(aot_segment, folder, monkeypatch, line, cause):
    monkeypatch.setattr("aot.load", None, raising=False)
    code, said = aot_segment(line)
    assert code == 2 and cause in said and len(said.splitlines()) == 1
    assert not (folder / "out").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_midway_leaves_no_output_and_no_traceback(folder, deaott_checkpoint, stop):
    write_video(folder / "long.mp4", IMAGES * 100, options={"preset": "ultrafast"})
    command = [sys.executable, "-m", "aot_app", "segment", "long.mp4", "mask.png", "-o", "out"]
    with subprocess.Popen(
        [*command, "--checkpoint", deaott_checkpoint],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    ) as job:
        while job.poll() is None and not any(folder.glob("out/.*/new/masks/*.png")):
            time.sleep(0.05)
        job.send_signal(stop)
        _, said = job.communicate(timeout=300)
    assert job.returncode == 128 + stop and "Traceback" not in said
    assert not (folder / "out").exists()
