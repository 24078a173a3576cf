import argparse
import functools
import http.server
import logging
import os
import shutil
import threading

import pytest
import torch

import aot
from aot.models import checkpoints, weights
from aot.models.catalog import AUTO_ORDER, CATALOG, FALLBACK_MODEL
from aot.models.checkpoints import read_state
from tests.parity import cases


@pytest.fixture(autouse=True)
def model_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("AOT_MODEL_DIR", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """A folder served on loopback in place of Drive. A request for deaots is never answered."""
    folder, over = tmp_path / "mirror", threading.Event()
    folder.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            over.wait() if "deaots" in self.path else super().do_GET()

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("AOT_MODEL_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        yield folder
        over.set()
        server.shutdown()


@pytest.fixture
def state(deaott_checkpoint):
    return torch.load(deaott_checkpoint)["state_dict"]


@pytest.fixture
def load_as_deaott(tmp_path):
    def load(content):
        torch.save(content, tmp_path / "file.pth")
        return aot.load("deaott", tmp_path / "file.pth", device="cpu")

    return load


def test_every_official_wrapping_gives_the_same_weights(state, load_as_deaott, deaott):
    prefixed = {f"module.{key}": tensor for key, tensor in state.items()}
    for content in (
        state,
        {"model": state},
        {"state_dict": prefixed, "optimizer": {"step": 3}},
        state | {"spare": torch.ones(1)},
    ):
        assert load_as_deaott(content).weights_hash == deaott.weights_hash
    state["id_norm.bias"][0] += 1
    assert load_as_deaott(state).weights_hash != deaott.weights_hash


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (None, "is missing"),
        (torch.ones(3), r"has shape \[3\], not \[256\]"),
        (torch.full((256,), torch.nan), "holds values"),
    ],
)
def test_a_bad_tensor_is_named(state, load_as_deaott, tensor, cause):
    with pytest.raises(aot.ModelError, match=f"tensor id_norm.bias {cause}"):
        load_as_deaott(state | {"id_norm.bias": tensor})


@pytest.mark.parametrize(("other", "guess"), [("aott", "aott"), ("deaotb", "deaotb or deaotl")])
def test_another_models_file_is_recognised(other, guess, tmp_path):
    with pytest.raises(aot.ModelError, match=f"It looks like {guess}\\."):
        aot.load("deaott", cases.save_seeded(other, tmp_path / "other.pth"))


def test_every_model_is_told_by_its_tensors():
    shapes = {
        spec: {key: shape for key, (_, shape) in checkpoints._wanted(spec).items()}
        for spec in CATALOG.values()
        if not spec.weights_of
    }
    for own in shapes.values():
        state = {key: torch.empty(shape, device="meta") for key, shape in own.items()}
        assert checkpoints._models_of(state) == [spec for spec in shapes if shapes[spec] == own]


def test_a_checkpoint_alone_names_its_model(deaott_checkpoint):
    assert aot.load(checkpoint=deaott_checkpoint).name == "deaott"


def test_a_pickle_that_would_run_code_is_refused(load_as_deaott, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(aot.ModelError, match="more than tensors"):
        load_as_deaott({"state_dict": MakesFolder()})
    assert not (tmp_path / "ran").exists()


def test_naming_a_model_pulls_it_once(mirror, deaott_checkpoint, deaott, model_dir):
    with pytest.raises(aot.ModelError, match="aot models pull deaott"):
        aot.load("deaott", download=False)
    shutil.copy(deaott_checkpoint, mirror / "deaott.pth")
    assert aot.load("deaott").weights_hash == deaott.weights_hash
    (mirror / "deaott.pth").unlink()
    assert aot.load("deaott").name == "deaott"
    assert [path.name for path in model_dir.iterdir()] == ["deaott.pth"]


@pytest.mark.parametrize(
    ("name", "cause"), [("aott", "404"), ("deaott", "cannot be read"), ("deaots", "timed out")]
)
def test_a_failed_download_gives_the_link_and_leaves_nothing(name, cause, mirror, model_dir, monkeypatch):
    if name == "deaots":
        monkeypatch.setattr(weights, "TIMEOUT_SECONDS", 0.2)
    (mirror / "deaott.pth").write_text("<html>Too many users have downloaded this file.</html>")
    with pytest.raises(aot.ModelError, match=cause) as failure:
        aot.load(name)
    assert CATALOG[name].source.id in str(failure.value) and f"aot models add {name} FILE" in str(
        failure.value
    )
    assert not list(model_dir.iterdir())


def test_auto_takes_sam_until_an_aot_model_is_installed(deaott_checkpoint, model_dir, caplog):
    with caplog.at_level(logging.WARNING, "aot"):
        assert aot.load(device="cpu").name == FALLBACK_MODEL
    assert "aot models pull deaott" in caplog.text
    weights.add("deaott", deaott_checkpoint)
    assert aot.load(device="cpu").name == weights.resolve("auto", "cuda") == "deaott"
    (model_dir / "r50-deaotl.pth").touch()
    assert (weights.resolve("auto", "cpu"), weights.resolve("auto", "cuda")) == ("deaott", "r50-deaotl")
    aot_family = sorted(name for name, spec in CATALOG.items() if spec.family != "SAM 2.1")
    assert all(sorted(order) == aot_family for order in AUTO_ORDER.values())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "../deaott"}, "no model named"),
        ({"name": "deaott", "checkpoint": "nowhere.pth"}, "no checkpoint file"),
        ({"device": "cuda:99"}, "no device cuda:99"),
        ({"device": "tpu"}, "must be auto, cpu"),
        ({"device": "cpu", "precision": "fp16"}, "fp16 is for CUDA"),
        ({"precision": "int4"}, "int4"),
    ],
)
def test_a_bad_argument_is_named(arguments, cause):
    with pytest.raises(aot.AotError, match=cause):
        aot.load(**arguments)


def test_bf16_is_offered_only_with_the_instructions(deaott_checkpoint, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    with pytest.raises(aot.InputError, match="no bf16 instructions"):
        aot.load("deaott", deaott_checkpoint, "cpu", "bf16")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    assert aot.load("deaott", deaott_checkpoint, "cpu", "bf16").precision == "bf16"


@pytest.mark.parametrize("prefix", ["_orig_mod.", "module._orig_mod.", "_orig_mod.module."])
def test_a_checkpoint_loads_as_training_scripts_save_it(deaott, deaott_checkpoint, tmp_path, prefix):
    state = {prefix + key: x for key, x in read_state(deaott_checkpoint).items()}
    saved = {
        "model": "deaott",
        "model_state_dict": state,
        "args": argparse.Namespace(lr=0.1, data=["a"]),
        "epoch": 3,
    }
    torch.save(saved, tmp_path / "tuned.pt")
    assert aot.load("deaott", tmp_path / "tuned.pt", device="cpu").weights_hash == deaott.weights_hash
    torch.save(saved | {"args": argparse.Namespace(hook=print)}, tmp_path / "tuned.pt")
    with pytest.raises(aot.ModelError, match="more than tensors and plain values"):
        aot.load("deaott", tmp_path / "tuned.pt", device="cpu")
