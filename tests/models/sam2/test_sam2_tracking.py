"""Our SAM 2.1, in the tracker, against `transformers`."""

import io
import os

import numpy as np
import pytest
import torch

import aot
from aot.models.base import PRECISIONS
from aot.models.catalog import CATALOG, CLICK_MODEL
from aot.models.checkpoints import load_checkpoint
from aot.models.devices import has_int8, placement_for
from aot.models.loading import click_model_beside
from aot.models.sam2 import memory_attention
from aot.models.weights import pull
from aot.types import Size
from benchmarks.sam2_peer import Peer, load_peer, scene

SIDE, SOURCE = 192, Size(180, 320)


class ExactPeer(Peer):
    """One object, without the peer's rounding of its memory to bf16, which would hide our errors."""

    def logits(self, index, frame):
        made = []
        with self.model.memory_encoder.register_forward_hook(lambda _, __, output: made.append(output[0])):
            logits = super().logits(index, frame)
        for entries in self.session.output_dict_per_obj[0].values():
            if index in entries:
                entries[index]["maskmem_features"] = made[0].flatten(2).permute(2, 0, 1)
        return logits


@pytest.fixture
def readings(sam, monkeypatch):
    """Everything that the model reads out while a tracker drives it."""
    seen, read = [], sam.read
    monkeypatch.setattr(sam, "read", lambda *arguments: seen.append(read(*arguments)) or seen[-1])
    return seen


def overlap(ours, theirs):
    return (ours & theirs).sum() / (ours | theirs).sum()


def test_logits_match_through_a_late_object_a_correction_and_an_absence(sam, peer_model, readings):
    # A session an object: in a shared one, a mask for one object also makes the others' entries binary.
    peers = {1: ExactPeer(peer_model), 2: ExactPeer(peer_model)}
    peers[2].session.cache = peers[1].session.cache
    told = {0: 1, 2: 2, 5: 1, 9: 2}
    gone = range(8, 11)
    tracker = aot.Tracker(sam, max_size=SIDE, zoom=False, bank_dtype="fp32")
    predicted_absent = []
    for index in range(21):
        frame, labels = scene(index, SOURCE, hidden=(2,) if index in gone else ())
        if index in told:
            shape = labels == told[index]
            peers[told[index]].give_mask(index, told[index], shape)
            given = {"labels": labels * shape} if shape.any() else {"absent": [told[index]]}
        result = tracker.step(frame, **given if index in told else {})
        for group, record in enumerate(result.objects):
            expected = peers[record.id].logits(index, frame)[0, 0]
            if told.get(index) != record.id:
                torch.testing.assert_close(readings[-1].logits[group, 1], expected, atol=5e-4, rtol=0)
                assert readings[-1].quality[group] > 0.5
                if not record.visible:
                    predicted_absent.append((index, record.id))
    assert predicted_absent == [(8, 2), (10, 2)]


def test_masks_match_with_fp16_banks_on_a_clip_longer_than_memory(sam, peer_model):
    tracker, peer = aot.Tracker(sam, max_size=SIDE, zoom=False), Peer(peer_model)
    frame, labels = scene(0, SOURCE)
    tracker.step(frame, labels)
    for object_id in (1, 2):
        peer.give_mask(0, object_id, labels == object_id)
    peer.step(0, frame)
    for index in range(1, 19):
        frame, truth = scene(index, SOURCE)
        ours, theirs = tracker.step(frame).labels, peer.step(index, frame)
        for object_id in (1, 2):
            assert overlap(ours == object_id, theirs == object_id) > 0.998
            assert overlap(ours == object_id, truth == object_id) > 0.9


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", "fp16"),
        ("cpu", "bf16"),
        *(pytest.param("cuda", p, marks=pytest.mark.gpu) for p in ("fp16", "bf16")),
    ],
)
def test_half_precision_gives_nearly_the_same_masks(sam, device, precision, monkeypatch):
    if precision == "fp16":  # the way that a GPU takes
        monkeypatch.setattr(memory_attention, "AxialCrossAttention", memory_attention.CrossAttention)
    half = load_checkpoint(CATALOG[CLICK_MODEL], pull(CLICK_MODEL))
    half.place(torch.device(device), PRECISIONS[precision])
    results = []
    for model in (sam, half):
        tracker = aot.Tracker(model, max_size=128)
        tracker.step(*scene(0, SOURCE))
        results.append([tracker.step(scene(index, SOURCE)[0]).labels for index in (1, 2)])
    full, halved = np.array(results)
    for object_id in (1, 2):
        assert overlap(full == object_id, halved == object_id) > 0.99


@pytest.mark.parametrize(("max_size", "side"), [(32, 128), (191, 160), (352, 352)])
def test_any_max_size_works(sam, max_size, side):
    assert sam.working_size(SOURCE, max_size) == (side, side)
    tracker = aot.Tracker(sam, max_size=max_size)
    frame, labels = scene(0, SOURCE)
    tracker.step(frame, labels == 1)
    frame, truth = scene(1, SOURCE)
    assert overlap(tracker.step(frame).labels == 1, truth == 1) > 0.85


def test_objects_too_small_for_the_working_size_keep_a_pixel_each(sam):
    mask = torch.zeros(1024, 1024, dtype=torch.uint8)
    mask[:512] = 3
    mask[99, 99], mask[99, 100], mask[803, 403] = 1, 2, 250
    resized = sam.resize_mask(mask, Size(128, 128))
    assert [(resized == number).nonzero().tolist() for number in (1, 2, 250)] == [
        [[12, 12]],
        [[11, 12]],
        [[100, 50]],
    ]
    assert (resized == 3).sum() == 64 * 128 - 2


@pytest.mark.parametrize("name", ["sam2.1-small", "sam2.1-base-plus", "sam2.1-large"])
def test_a_larger_model_matches_transformers(name, monkeypatch):
    if not os.environ.get("AOT_TEST_LARGE"):
        pytest.skip("downloads 1.4 GB; set AOT_TEST_LARGE=1")
    model, peer = aot.load(name, device="cpu", precision="fp32"), ExactPeer(load_peer(SIDE, name))
    readings, read = [], model.read
    monkeypatch.setattr(model, "read", lambda *arguments: readings.append(read(*arguments)) or readings[-1])
    tracker, (frame, labels) = (
        aot.Tracker(model, max_size=SIDE, zoom=False, bank_dtype="fp32"),
        scene(0, SOURCE),
    )
    tracker.step(frame, labels == 1)
    peer.give_mask(0, 1, labels == 1)
    peer.logits(0, frame)
    for index in (1, 2, 3):
        frame, _ = scene(index, SOURCE)
        tracker.step(frame)
        torch.testing.assert_close(
            readings[-1].logits[0, 1], peer.logits(index, frame)[0, 0], atol=5e-4, rtol=0
        )


@pytest.fixture
def on_a_cpu_with(monkeypatch):
    """Loads a model as `aot.load` would with these features. Where they are missing, torch emulates them."""

    def load(features, name="sam2.1-tiny", **given):
        with monkeypatch.context() as patch:
            patch.setattr("aot.models.devices._has_any", lambda *wanted: bool({*wanted} & {*features}))
            return aot.load(name, device="cpu", **given)

    return load


def saved_after_a_step(model):
    tracker = aot.Tracker(model, max_size=128)
    tracker.step(*scene(0, SOURCE))
    tracker.save(file := io.BytesIO())
    return tracker, io.BytesIO(file.getvalue())


@pytest.mark.parametrize("name", ["sam2.1-tiny", "sam2.1-tiny-fast"])
def test_work_that_began_in_fp32_goes_on_so_where_the_default_is_lower(name, on_a_cpu_with):
    tracker, snapshot = saved_after_a_step(on_a_cpu_with([], name))
    lower = on_a_cpu_with(["avx2", "amx_bf16"], name)
    assert (tracker.model.precision, click_model_beside(lower).precision) == ("fp32", "fp32")
    assert lower.precision == CATALOG[name].cpu_precision != "fp32"
    wanted, got = (one.step(scene(1, SOURCE)[0]) for one in (tracker, aot.Tracker.load(lower, snapshot)))
    assert got.objects == wanted.objects and np.array_equal(got.labels, wanted.labels)


def test_clicks_are_in_fp32_though_the_checkpoint_has_gone(on_a_cpu_with, sam, tmp_path):
    (path := tmp_path / "mine.safetensors").symlink_to(pull(sam.name))
    lower = on_a_cpu_with(["amx_bf16"], checkpoint=path)
    path.unlink()
    frame, truth = scene(0, SOURCE)
    point = tuple(np.argwhere(truth == 1).mean(0)[::-1])
    assert np.array_equal(*(aot.Selector(one, frame, 128).select([point]) for one in (lower, sam)))


def test_work_in_the_default_bf16_goes_on_by_default_on_a_cpu_without_it(on_a_cpu_with, sam):
    tracker, snapshot = saved_after_a_step(on_a_cpu_with(["avx512_bf16"]))
    with pytest.raises(aot.InputError, match=r"in bf16, not sam2\.1-tiny in fp32"):
        aot.Tracker.load(sam, io.BytesIO(snapshot.getvalue()))
    moved = aot.Tracker.load(on_a_cpu_with(["avx2", "bf16"]), snapshot)
    wanted, got = (one.step(scene(1, SOURCE)[0]).labels for one in (tracker, moved))
    assert moved.model.precision == "fp32" and overlap(got > 0, wanted > 0) > 0.98


@pytest.mark.parametrize(
    ("name", "made_in", "device", "placement"),
    [
        ("sam2.1-tiny", "bf16", "cpu", ("cpu", "auto")),
        ("sam2.1-tiny", "bf16", "auto", ("auto", "bf16")),
        ("sam2.1-tiny", "int8", "auto", ("cpu", "int8")),
        ("sam2.1-tiny", "fp32", "auto", ("auto", "fp32")),
        ("sam2.1-tiny-fast", "int8", "auto", ("cpu", "auto")),
        ("deaott", "fp32", "auto", ("auto", "fp32")),
    ],
)
def test_a_result_is_corrected_where_its_precision_can_go_on(name, made_in, device, placement, monkeypatch):
    monkeypatch.setattr("aot.models.cards.obstacle", lambda _: None)  # a card is there
    assert placement_for(name, made_in, device) == placement


def test_int8_leaves_the_default_models_finer_maps_exact(sam):
    rounded = load_checkpoint(CATALOG[sam.name], pull(sam.name))
    rounded.place(sam.device, torch.int8)
    image = sam.resize_frame(torch.from_numpy(scene(0, SOURCE)[0]), Size(128, 128))
    with torch.inference_mode():
        errors = [
            (x - y).norm() / y.norm() for x, y in zip(rounded.encode(image), sam.encode(image), strict=True)
        ]
    assert 0 < errors[0] < 0.1 and errors[1:] == [0, 0]


def test_the_fast_model_is_tinys_weights_on_a_smaller_budget(sam):
    fast = aot.load("sam2.1-tiny-fast", device="cpu")
    assert fast.weights_hash == sam.weights_hash
    assert fast.precision == ("int8" if has_int8(fast.device) else "fp32")
    assert aot.load(checkpoint=pull(CLICK_MODEL), device="cpu").name == CLICK_MODEL
    rounded = load_checkpoint(CATALOG[fast.name], pull(fast.name))
    rounded.place(fast.device, torch.int8)  # by the plain twin where the instructions are missing
    tracker = aot.Tracker(rounded)
    tracker.step(*scene(0, SOURCE))
    frame, truth = scene(1, SOURCE)
    assert overlap(tracker.step(frame).labels > 0, truth > 0) > 0.95
    with pytest.raises(aot.InputError, match="int8 is for the SAM"):
        aot.load("deaott", precision="int8", download=False)
