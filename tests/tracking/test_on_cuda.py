import io

import numpy as np
import pytest
import torch

import aot
from aot import bench
from aot.types import Size

pytestmark = pytest.mark.gpu

FAMILIES = ["aots", "deaots", "r50-paot", "swinb-deaotl", "sam2.1-tiny"]
OPTIONS = {"long_term_gap": 2, "max_memory_frames": 3, "max_size": 256}


def masks(tracker, reload=False):
    """Twelve frames: ten objects, a late group on frame 3, and a removal on frame 8."""
    frames, labels = bench.scene(Size(130, 200), 12)
    given, results = {0: labels * (labels <= 10), 3: labels * (labels > 10)}, []
    for index in range(12):
        if index == 8:
            tracker.remove(4)
        results.append(tracker.step(next(frames), given.get(index)).labels)
        if reload:
            tracker.save(file := io.BytesIO())
            tracker = aot.Tracker.load(tracker.model, io.BytesIO(file.getvalue()))
    return np.stack(results)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_cuda_graph_gives_the_eager_masks(name):
    model = bench.seeded_model(name, "cuda")
    eager, replayed = (masks(aot.Tracker(model, cuda_graph=graph, **OPTIONS)) for graph in (False, True))
    assert (eager == replayed).mean() >= 0.999


@pytest.mark.parametrize("name", FAMILIES)
def test_snapshots_continue_bit_for_bit(name):
    model = bench.seeded_model(name, "cuda")
    straight, reloaded = (masks(aot.Tracker(model, **OPTIONS), reload) for reload in (False, True))
    np.testing.assert_array_equal(reloaded, straight)


@pytest.mark.parametrize("name", FAMILIES)
def test_banks_are_fp16_on_the_card_and_a_step_fits_its_reservation(name):
    frames, labels = bench.scene(Size(480, 854), 12)
    promised = []
    tracker = aot.Tracker(bench.seeded_model(name, "cuda"), reserve=lambda *need: promised.append(need))
    tracker.step(next(frames), labels)
    assert {(bank.device.type, bank.dtype) for bank in tracker._banks.tensors} == {("cuda", torch.float16)}
    peak = bench.scratch_peak(lambda: tracker.step(next(frames), labels), tracker.model.device)
    assert 0 < peak <= sum(promised[0]) - tracker.bank_bytes
