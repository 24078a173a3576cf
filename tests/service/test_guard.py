"""Keys, origins and limits."""

import socket
import struct
import zlib
from contextlib import ExitStack

import httpx
import pytest
from websockets.exceptions import InvalidStatus

import aot
from tests.media.clips import encoded
from tests.service.server import PATIENCE, Server, wait_for
from tests.service.work import (
    MASK,
    SIZE,
    close_code,
    expected,
    finish,
    images,
    new_session,
    ok,
    png,
    receive,
    refused,
    same,
    send_mask,
    square,
    stream,
    submit,
    upload,
    zipped,
)

ANN, BOB = {"Authorization": "Bearer ann's-key"}, {"Authorization": "Bearer b:2"}
FRIEND, STRANGER = "https://friend.test", "https://stranger.test"


@pytest.fixture(scope="module")
def strict(tmp_path_factory, deaott_checkpoint, deaott):
    """Has memory for two small sessions."""
    held, scratch = aot.Tracker(deaott).memory_need(SIZE)
    env = {
        "AOT_API_KEYS": "ann:ann's-key, bob:b:2",
        "AOT_ALLOWED_ORIGINS": FRIEND + "/",
        "AOT_WORKER_MEMORY_BYTES": str(deaott_checkpoint.stat().st_size + 2 * held + scratch + 1000),
        "AOT_MAX_UPLOAD_BYTES": "9000000",
        "AOT_MAX_MESSAGE_BYTES": "50000",
        "AOT_MAX_PIXELS": "10000",
        "AOT_MAX_OBJECTS": "3",
        "AOT_MAX_SESSIONS": "4",
        "AOT_MAX_QUEUE": "1",
        "AOT_CHECKPOINT": str(deaott_checkpoint),
    }
    with Server(tmp_path_factory.mktemp("strict"), env=env) as server:
        yield server
        assert "ann's-key" not in server.log
        assert server.events("unexpected error") == []


@pytest.fixture
def ann(strict):
    with httpx.Client(base_url=strict.url, headers=ANN, timeout=PATIENCE, trust_env=False) as http:
        yield http
        for kind in ("jobs", "sessions"):
            for work in ok(http.get(f"/v1/{kind}"))[kind]:
                ok(http.delete(f"/v1/{kind}/{work['id']}"), 204)


def handshake(server, session, **options):
    try:
        with server.connect(session, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def test_all_but_health_and_the_page_needs_a_key(strict, ann):
    for path in ("/healthz", "/readyz", "/openapi.json", "/"):
        assert strict.http.get(path).status_code == 200
    for path in ("/v1/jobs", "/v1/models", "/metrics", "/v1/jobs?key=ann's-key"):
        refused(strict.http.get(path), 401)
        refused(strict.http.get(path, headers={"Authorization": "Bearer é".encode()}), 401)
        assert ann.get(path).status_code == 200
    assert handshake(strict, new_session(ann)) == 401


def test_a_browser_trades_its_key_for_a_cookie(strict, ann):
    session = new_session(ann)
    with httpx.Client(base_url=strict.url, timeout=PATIENCE, trust_env=False) as browser:
        assert ok(browser.get("/v1/auth")) == {"required": True, "authenticated": False, "owner": None}
        refused(browser.post("/v1/auth", headers={"Authorization": "Bearer wrong"}), 401)
        cookie = browser.post("/v1/auth", headers=ANN).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie
        assert ok(browser.get(f"/v1/sessions/{session}"))["id"] == session
        assert handshake(strict, session, additional_headers={"Cookie": cookie.split(";")[0]}) == 101
        assert ok(browser.get("/v1/auth"))["owner"] == "ann"
        ok(browser.delete("/v1/auth"), 204)
        refused(browser.get("/v1/jobs"), 401)


def test_a_cookie_is_dead_in_every_copy_once_signed_out_or_replaced(strict, ann):
    def sign_in(**headers):
        with httpx.Client(timeout=PATIENCE, trust_env=False) as browser:
            answer = browser.post(f"{strict.url}/v1/auth", headers=ANN | headers)
        assert "Max-Age=1209600" in answer.headers["set-cookie"]
        return {"Cookie": answer.headers["set-cookie"].split(";")[0]}

    leaving, replaced = sign_in(), sign_in()
    staying = sign_in(**replaced)
    with strict.connect(new_session(ann), additional_headers=leaving) as socket:
        receive(socket)
        ok(strict.http.delete("/v1/auth", headers=leaving), 204)
        socket.send(encoded(images(1)[0]))
        assert close_code(socket) == 1008
    cookies = (leaving, replaced, staying)
    assert [strict.http.get("/v1/jobs", headers=one).status_code for one in cookies] == [401, 401, 200]


def test_nothing_of_an_owners_may_be_cached(ann):
    job = submit(ann, 1, {0: MASK})
    finish(ann, job)
    for path in ("", "/frames/0.jpg", "/masks/0.png", "/labels", "/records", "/masks.zip"):
        assert ann.get(job + path).raise_for_status().headers["cache-control"] == "no-store"


def test_another_owners_work_looks_like_none_on_every_route(strict, ann):
    job, session = submit(ann, 2, {0: MASK}), new_session(ann)
    finish(ann, job)
    names = {
        "job_id": job.split("/")[-1],
        "session_id": session,
        "frame": 0,
        "object_id": 1,
        "format": "coco",
    }
    routes = [
        (method, path)
        for path, methods in ok(ann.get("/openapi.json"))["paths"].items()
        for method in methods
        if "_id}" in path
    ]
    assert len(routes) > 20
    for method, path in routes:
        theirs = strict.http.request(method, path.format(**names), headers=BOB, json={})
        nobodys = strict.http.request(
            method, path.format(**names | {"job_id": 0, "session_id": 0}), headers=BOB, json={}
        )
        refused(theirs, 404, "no such")
        assert theirs.content == nobodys.content
    assert handshake(strict, session, additional_headers=BOB) == 404
    for kind in ("jobs", "sessions"):
        assert ok(strict.http.get(f"/v1/{kind}", headers=BOB))[kind] == []
        assert len(ok(ann.get(f"/v1/{kind}"))[kind]) == 1


def test_only_listed_origins_and_its_own_are_served(strict, ann):
    session = new_session(ann)
    for origin, allowed in [(strict.url, True), (FRIEND, True), (STRANGER, False), ("null", False)]:
        response = ann.post("/v1/jobs", files={"video": zipped(1)}, headers={"Origin": origin})
        assert response.status_code == (202 if allowed else 403)
        assert handshake(strict, session, origin=origin, additional_headers=ANN) == (101 if allowed else 403)
    preflight = strict.http.options(
        "/v1/jobs", headers={"Origin": FRIEND, "Access-Control-Request-Method": "POST"}
    )
    assert preflight.headers["access-control-allow-origin"] == FRIEND


def test_without_a_key_only_local_names_are_answered(server, ann):
    renamed = {"Host": f"stranger.test:{server.port}", "Origin": f"http://stranger.test:{server.port}"}
    refused(server.http.get("/v1/jobs", headers=renamed), 403, "localhost")
    ok(ann.get("/v1/jobs", headers=renamed))
    for name in ("localhost", "[::1]:80"):
        ok(server.http.get("/v1/jobs", headers={"Host": name}))


def test_the_page_may_load_nothing_from_elsewhere(server):
    for path in ("/", "/static/index.html"):
        assert "default-src 'self'" in server.http.get(path).headers["content-security-policy"]
    refused(server.http.get("/static/none.js"), 404)
    refused(server.http.put("/healthz"), 405)


def test_a_body_past_the_limit_is_refused_before_it_is_sent(strict, ann):
    with socket.create_connection(("127.0.0.1", strict.port), PATIENCE) as client:
        client.sendall(
            b"POST /v1/jobs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer b:2\r\n"
            b"Content-Length: 9000001\r\n\r\n"
        )
        assert client.recv(100).startswith(b"HTTP/1.1 413")
    job = submit(ann, 1)
    refused(ann.put(f"{job}/labels/0", content=iter([bytes(30000)] * 2)), 413, "50,000")
    refused(ann.post("/v1/sessions", content=iter([bytes(600000)] * 2)), 413)
    refused(ann.post("/v1/jobs", files={"video": zipped(1), "mask": bytes(50001)}), 413, "50,000")


def test_a_small_file_that_declares_a_huge_picture_is_past_the_limit(strict, ann):
    data = png(MASK)
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + data[24:29]
    huge = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    refused(ann.put(f"{submit(ann, 1)}/labels/0", content=huge), 413, "10,000 pixels")
    with strict.connect(new_session(ann), additional_headers=ANN) as socket:
        receive(socket)
        socket.send(huge)
        assert receive(socket)["status"] == 413
        socket.send(bytes(50001))
        assert close_code(socket) == 1009


def test_objects_are_limited_at_once_not_in_all(strict, ann):
    job = submit(ann, 4)
    ok(ann.put(f"{job}/labels/0", content=png(MASK)))
    ok(ann.put(f"{job}/labels/1", content=png(square(3))))
    refused(ann.put(f"{job}/labels/3", content=png(square(4))), 413, "limit of 3")
    ok(ann.delete(f"{job}/objects/1?start=2"), 204)
    ok(ann.put(f"{job}/labels/3", content=png(square(4))))
    with strict.connect(new_session(ann), additional_headers=ANN) as socket:
        receive(socket)
        stream(socket, 0, 2, {0: MASK, 1: square(3)})
        send_mask(socket, square(4))
        socket.send(encoded(images(1)[0]))
        assert receive(socket)["status"] == 413
        stream(socket, 3, 4)


def test_a_full_queue_says_when_to_come_back(ann):
    submit(ann, 400, {0: MASK})
    response = upload(ann, zipped(1), {0: MASK})
    refused(response, 503, "queue is full")
    assert int(response.headers["retry-after"]) > 0


def test_work_is_admitted_by_memory_and_unattended_sessions_make_way(strict, ann, deaott):
    def connected(stack, session):
        socket = stack.enter_context(strict.connect(session, additional_headers=ANN))
        return socket, receive(socket)

    early = new_session(ann)
    with ExitStack() as stack:
        stream(connected(stack, early)[0], 0, 2, {0: MASK})
    wait_for(lambda: not ok(ann.get(f"/v1/sessions/{early}"))["connected"])
    with ExitStack() as stack:
        for _ in range(2):
            stream(connected(stack, new_session(ann))[0], 0, 1, {0: MASK})
        assert not ok(ann.get(f"/v1/sessions/{early}"))["resident"]
        socket, answer = connected(stack, early)
        assert (answer["status"], close_code(socket)) == (503, 1013)
        job = submit(ann, 2, {0: MASK})
        wait_for(lambda: ok(ann.get(job))["progress"]["waiting_for"] == "memory")
        assert ((now := ok(ann.get(job)))["status"], now["progress"]["done"]) == ("queued", 0)
    finish(ann, job)
    with ExitStack() as stack:
        made = stream(connected(stack, early)[0], 2, 3)
    assert same(made, {2: expected(deaott, 3, {0: MASK})[2]})

    new_session(ann)
    refused(ann.post("/v1/sessions"), 503, "limit of 4 sessions")
    assert (
        "max_memory_frames"
        in finish(ann, submit(ann, 1, {0: MASK}, max_memory_frames=10000), "failed")["error"]
    )
