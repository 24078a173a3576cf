import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

import aot
from aot.types import Size
from benchmarks.sam2_peer import Peer, scene

SIDE, SOURCE = 192, Size(180, 320)
FRAME, LABELS = scene(0, SOURCE)
BALL, SLAB, GROUND = (96, 60), (224, 133), (40, 150)


@pytest.fixture(scope="module")
def selector(sam):
    return aot.Selector(sam, FRAME, max_size=SIDE, zoom=False)


def peer_mask(model, points=(), negative_points=(), box=None):
    corners = [box[:2], np.add(box[:2], box[2:])] if box else []
    places = np.array([*corners, *points, *negative_points]) * SIDE / SOURCE[::-1]
    kinds = [2, 3][: len(corners)] + [1] * len(points) + [0] * len(negative_points)
    peer = Peer(model)
    prompt = {
        "point_coords": torch.tensor(places).float()[None, None],
        "point_labels": torch.tensor([[kinds]]),
    }
    peer.session.add_point_inputs(peer.session.obj_id_to_idx(1), 0, prompt)
    peer.session.obj_with_new_inputs.append(1)
    return (interpolate(peer.logits(0, FRAME), SOURCE, mode="bilinear")[0, 0] > 0).numpy()


@pytest.mark.parametrize(
    "prompt",
    [
        {"points": [BALL]},
        {"points": [GROUND]},
        {"points": [BALL, SLAB]},
        {"points": [(224.5, 133.25)], "negative_points": [BALL, GROUND]},
        {"points": [GROUND], "negative_points": [(44, 150)]},
        {"box": (58, 25, 76, 70)},
        {"box": (0, 0, 320, 180), "points": [SLAB], "negative_points": [BALL]},
    ],
    ids=str,
)
def test_masks_match_transformers(selector, peer_model, prompt):
    mask, expected = selector.select(**prompt), peer_mask(peer_model, **prompt)
    assert mask.dtype == bool and mask.shape == SOURCE
    assert expected.sum() > 20
    assert (mask != expected).sum() <= 1


def test_a_click_or_a_box_finds_the_object_without_embedding_the_frame_again(sam, monkeypatch):
    selector = aot.Selector(sam, FRAME, max_size=256)
    monkeypatch.setattr(sam, "encode", None)
    for mask, object_id in (
        (selector.select(np.array([BALL])), 1),
        (selector.select(box=(180, 109, 88, 48)), 2),
    ):
        assert (mask != (object_id == LABELS)).sum() < 0.1 * mask.sum()


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({}, "Nothing is selected"),
        ({"negative_points": [BALL]}, "Nothing is selected"),
        ({"points": [BALL, (320, 5)]}, r"\(320, 5\) is outside the 320×180 frame"),
        ({"points": [BALL], "negative_points": [(3, -1)]}, r"\(3, -1\) is outside"),
        ({"points": [(float("nan"), 1)]}, "is outside"),
        ({"points": BALL}, r"points must be a list of \(x, y\) pairs"),
        ({"points": [BALL, (1, 2, 3)]}, "pairs of numbers"),
        ({"points": [("left", "top")]}, "pairs of numbers"),
        ({"points": [BALL] * 257}, "the limit is 256"),
        ({"box": (1, 2, 3)}, "four numbers"),
        ({"box": (10, 10, 0, 5)}, "is empty"),
        ({"box": (300, 10, 21, 5)}, "reaches outside the 320×180 frame"),
    ],
)
def test_a_bad_prompt_is_named(selector, prompt, message):
    with pytest.raises(aot.InputError, match=message):
        selector.select(**prompt)


def test_a_bad_frame_size_or_model_is_named(sam, deaott):
    with pytest.raises(aot.InputError, match="RGB uint8"):
        aot.Selector(sam, FRAME[..., 0])
    with pytest.raises(aot.InputError, match="max_size"):
        aot.Selector(sam, FRAME, max_size=5000)
    with pytest.raises(aot.ModelError, match=r"deaott takes no clicks.*sam2\.1-tiny"):
        aot.Selector(deaott, FRAME)
