import pytest

from benchmarks.sam2_peer import load_peer


@pytest.fixture(scope="session")
def peer_model():
    """`transformers`' network, at a side of 192."""
    return load_peer(192)
