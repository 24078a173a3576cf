"""The store of browsers' cookies. A new `SignIns` on the same folder is a restart of the server."""

import asyncio
import time

import pytest
from starlette.requests import HTTPConnection

from aot_app.api import sign_ins
from aot_app.api.sign_ins import COOKIE, LIFETIME_SECONDS, SignIns

OWNERS = {"first key": "ann", "second key": "ann", "third key": "bob"}


def carrying(cookie):
    return HTTPConnection({"type": "http", "headers": [(b"cookie", f"{COOKIE}={cookie}".encode())]})


@pytest.fixture
def store(tmp_path):
    return SignIns(tmp_path, OWNERS)


def test_a_cookie_outlasts_a_restart_but_not_its_key_or_a_sign_out(store, tmp_path):
    cookie, other = (asyncio.run(store.begin("first key")) for _ in range(2))
    on_disk = "".join(path.name + path.read_text() for path in tmp_path.iterdir())
    assert cookie not in on_disk and "first key" not in on_disk
    asyncio.run(store.end(carrying(other)))
    (tmp_path / ".cut.partial").write_text('{"owner')

    restarted = SignIns(tmp_path, OWNERS)
    assert [restarted.owner_of(carrying(one)) for one in (cookie, other, "", "é")] == [
        "ann",
        None,
        None,
        None,
    ]
    for changed in ({"second key": "ann"}, {"first key": "bob"}):
        assert SignIns(tmp_path, changed).owner_of(carrying(cookie)) is None


def test_a_cookie_expires_and_is_then_erased(store, tmp_path, monkeypatch):
    cookie, now = asyncio.run(store.begin("first key")), time.time()
    for later, owner in [(LIFETIME_SECONDS - 600, "ann"), (LIFETIME_SECONDS + 1, None)]:
        monkeypatch.setattr(time, "time", lambda later=later: now + later)
        assert store.owner_of(carrying(cookie)) == owner
    asyncio.run(store.begin("third key"))
    assert len(list(tmp_path.iterdir())) == 1


def test_an_owner_who_signs_in_over_and_over_loses_only_their_own_oldest(store, monkeypatch):
    monkeypatch.setattr(sign_ins, "MAX_PER_OWNER", 2)
    cookies = [asyncio.run(store.begin(key)) for key in ("third key", *["first key"] * 3)]
    assert [store.owner_of(carrying(one)) for one in cookies] == ["bob", None, "ann", "ann"]
