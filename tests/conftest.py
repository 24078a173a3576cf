import os

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:  # workers that each take every core slow one another tenfold
    os.environ["OMP_NUM_THREADS"] = "1"

import torch

import aot
from tests.parity import cases


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def model_home(tmp_path_factory):
    """Keeps the tests, and the processes they start, from the models that the user has installed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AOT_MODEL_DIR", str(tmp_path_factory.mktemp("models")))
        yield


@pytest.fixture(scope="session")
def deaott_checkpoint(tmp_path_factory):
    """Seeded weights in the official format: their masks mean nothing, but depend on all of the input."""
    return cases.save_seeded("deaott", tmp_path_factory.mktemp("checkpoints") / "deaott.pth")


@pytest.fixture(scope="session")
def deaott(deaott_checkpoint):
    return aot.load("deaott", deaott_checkpoint, device="cpu")


@pytest.fixture(scope="session")
def sam():
    """SAM 2.1 tiny with its real weights. `max_size=256` makes it quick."""
    return aot.load("sam2.1-tiny", device="cpu")
