import logging
import os
import signal
import sys

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:  # workers that each take every core slow one another tenfold
    os.environ["OMP_NUM_THREADS"] = "1"

import torch

import aot
from aot_app.cli import main
from tests.parity import cases
from tests.service.server import Server, wait_for

SLOWEST_FIRST = "parity", "gpu", "service", "web", "released", "models"


def pytest_collection_modifyitems(items):
    """So that no worker is left alone with a slow file at the end."""
    ranks = {folder: rank for rank, folder in enumerate(SLOWEST_FIRST, -len(SLOWEST_FIRST))}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, 0))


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
    """SAM 2.1 tiny with its real weights, in fp32 on any CPU. `max_size=256` makes it quick."""
    return aot.load("sam2.1-tiny", device="cpu", precision="fp32")


@pytest.fixture
def aot_command(monkeypatch, capsys):
    """Runs a command in this process, which spares importing torch each time. Gives its code and stderr."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["aot", *map(str, words)])
        monkeypatch.setattr(logging.getLogger("aot"), "handlers", [])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        print(printed.out, end="")  # left for the test's own `capsys`
        return ended.value.code, printed.err

    on_sigterm = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, on_sigterm)


@pytest.fixture(scope="session")
def keyed_server(tmp_path_factory, deaott_checkpoint):
    """Has keys, small limits and no clicks. Each folder of tests has its own owners, so their lists differ.

    ann and bob are the page's, cat and dan the client's, and eve the CLI's. `http` signs in as ann.
    """
    settings = {
        "AOT_API_KEYS": "ann:open-sesame,bob:bobs,cat:a,dan:b,eve:e",
        "AOT_MAX_UPLOAD_BYTES": str(1 << 20),
        "AOT_MAX_MESSAGE_BYTES": "1000000",
        "AOT_SESSION_SNAPSHOT_SECONDS": "3600",
        "AOT_SESSION_IDLE_SECONDS": "3600",
    }
    with Server(tmp_path_factory.mktemp("keyed"), "--checkpoint", deaott_checkpoint, env=settings) as server:
        server.http.headers["Authorization"] = "Bearer open-sesame"
        yield server


@pytest.fixture(scope="session")
def sam_server(tmp_path_factory):
    """Has no keys, and SAM 2.1 tiny both for tracking and for clicks."""
    with Server(tmp_path_factory.mktemp("sam"), "--model", "sam2.1-tiny", "--clicks") as server:
        wait_for(lambda: server.http.get("/v1/info").json()["clicks"]["status"] == "ready", "clicks", 0.2)
        yield server
