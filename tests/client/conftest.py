import pytest

from aot_app.client import Client
from tests.service.server import PATIENCE, Server

SETTINGS = {
    "AOT_API_KEYS": "ann:a,bob:b",
    "AOT_MAX_UPLOAD_BYTES": "5000000",
    "AOT_MAX_MESSAGE_BYTES": "1000000",
    "AOT_SESSION_SNAPSHOT_SECONDS": "3600",
    "AOT_SESSION_IDLE_SECONDS": "3600",
}


@pytest.fixture(scope="session")
def server(tmp_path_factory, deaott_checkpoint):
    with Server(tmp_path_factory.mktemp("server"), "--checkpoint", deaott_checkpoint, env=SETTINGS) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.url, key="a", patience=PATIENCE) as client:
        yield client
