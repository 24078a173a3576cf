import copy
import io
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import aot
from tests.parity import recipe
from tests.tracking.colour_model import ColourModel, bars


def saved(tracker):
    file = io.BytesIO()
    tracker.save(file)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("max_memory_frames", [3, None])
def test_saving_and_loading_at_every_frame_changes_nothing(deaott, max_memory_frames):
    frames, labels = recipe.clip(49, 65)
    given = {
        1: labels[1] * (labels[1] < 3),
        4: np.arange(49 * 65).reshape(49, 65) // 16 % 300 * (labels[4] == 3) % 13,
    }
    straight, resumed = (
        aot.Tracker(deaott, long_term_gap=1, max_memory_frames=max_memory_frames) for _ in range(2)
    )
    for t, frame in enumerate(frames):
        resumed = aot.Tracker.load(deaott, saved(resumed))
        if t == 3:
            straight.remove(1)
            resumed.remove(1)
        wanted, result = straight.step(frame, given.get(t)), resumed.step(frame, given.get(t))
        np.testing.assert_array_equal(result.labels, wanted.labels)
        assert result.objects == wanted.objects
    assert len(np.unique(wanted.labels)) > 1
    assert saved(resumed).getvalue() == saved(straight).getvalue()


def test_a_snapshot_of_version_1_opens():
    tracker = aot.Tracker.load(ColourModel(), Path(__file__).with_name("version1.safetensors"))
    frame, labels = bars([1, 2, 300], shift=2)
    assert tracker.frame_count == 4
    np.testing.assert_array_equal(tracker.step(frame).labels, labels * (labels != 2))


@pytest.fixture
def tracker():
    tracker = aot.Tracker(ColourModel())
    tracker.step(*bars([1, 2]))
    return tracker


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights_hash": "other"}, "other weights"),
        ({"name": "aott"}, "not aott"),
        ({"dtype": torch.bfloat16}, "bf16"),
    ],
)
def test_another_model_is_refused(tracker, change, cause):
    other = copy.copy(tracker.model)
    vars(other).update(change)
    with pytest.raises(aot.InputError, match=cause):
        aot.Tracker.load(other, saved(tracker))


@pytest.mark.parametrize(
    "change",
    [
        {"version": 4},
        {"frame_count": -1},
        {"source_size": None},
        {"source_size": [5]},
        {"groups": [[1, 1, *[0] * 8]]},
        {"groups": [[1, 2]]},
        {"groups": []},
        {"ledgers": [{"long": [], "short": []}]},
        {"ledgers": [{"long": [{"frame": 7, "reference": True, "objects": []}], "short": []}]},
        {"options": {"max_size": 64}},
        {"options": None},
    ],
)
def test_a_tampered_header_is_refused(tracker, change, tmp_path):
    path = tmp_path / "snapshot.safetensors"
    tracker.save(path)
    with safetensors.safe_open(path, "pt") as file:
        state = json.loads(file.metadata()["aot-runtime"]) | change
    data = safetensors.torch.save(safetensors.torch.load_file(path), {"aot-runtime": json.dumps(state)})
    with pytest.raises(aot.InputError, match="snapshot"):
        aot.Tracker.load(tracker.model, io.BytesIO(data))


@pytest.mark.parametrize("keep", [0, 5, 100, -1])
def test_a_file_cut_short_is_refused(tracker, keep):
    with pytest.raises(aot.InputError, match="snapshot"):
        aot.Tracker.load(tracker.model, io.BytesIO(saved(tracker).getvalue()[:keep]))
