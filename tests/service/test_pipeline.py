"""A job between other programs: from a link, to a webhook, once only, under a prefix, and from boxes."""

import json
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from standardwebhooks import Webhook

import aot
from aot.media import segment
from aot_app.api.openapi import JobEvent
from tests.media.clips import encoded, iou, moving_discs
from tests.service.remote import Remote
from tests.service.server import Server, wait_for
from tests.service.test_webhooks import SECRET
from tests.service.work import (
    MASK,
    finish,
    images,
    labels_of,
    masks_of,
    new_session,
    ok,
    png,
    receive,
    refused,
    same,
    say,
    zipped,
)

LINKED = {"3": zipped(3), "5": zipped(5)}
TRUTHS = moving_discs(12, *MASK.shape)[1]


@pytest.fixture(scope="module")
def remote():
    def answer(call):
        if call.path.startswith("/in/away"):
            return 302, {"Location": remote.elsewhere.url}, b""
        if call.path.startswith("/in/video"):
            return 200, {}, LINKED[call.path.partition("id=")[2][0]]
        return (200, {}, zipped(3)) if call.path.startswith("/in/clip") else (remote.hook_status, {}, b"")

    with Remote(answer) as remote, Remote() as remote.elsewhere:
        remote.hook_status = 204
        yield remote


@pytest.fixture(scope="module")
def server(tmp_path_factory, remote):
    env = {"AOT_ALLOWED_URLS": f"{remote.url}/in/", "AOT_WEBHOOK_SECRET": SECRET, "AOT_ROOT_PATH": "/aot"}
    with Server(tmp_path_factory.mktemp("pipeline"), "--model", "sam2.1-tiny", "--clicks", env=env) as server:
        yield server
        assert server.events("unexpected error") == []


def post(http, key=None, video=None, **fields):
    files = {"mask": png(MASK)} | ({"video": video} if video else {})
    return http.post(
        "/v1/jobs",
        files=files,
        data={"max_size": 128, **fields},
        headers={"Idempotency-Key": key} if key else {},
    )


def test_a_job_comes_from_a_link_and_its_webhook_outlasts_a_kill(server, remote):
    remote.hook_status = 503
    answer = post(
        server.http,
        video_url=f"{remote.url}/in/clip.zip?sig=hush",
        webhook_url=f"{remote.url}/in/hook?t=hush",
    )
    job = finish(server.http, answer.headers["location"])
    assert answer.headers["location"] == f"/aot/v1/jobs/{job['id']}"
    assert (job["name"], job["frame_count"]) == ("clip.zip", 3)
    wait_for(lambda: server.events("webhook not delivered"))
    server.kill()
    remote.hook_status = 204
    server.start()
    wait_for(lambda: server.events("webhook delivered"))
    event = Webhook(SECRET).verify(remote.calls[-1].body, remote.calls[-1].headers)
    assert (event["type"], event["data"]["id"], event["data"]["revision"]) == ("job.done", job["id"], 1)
    assert JobEvent(**event).data.model_dump() == event["data"]
    assert "hush" not in server.log


def test_an_address_that_is_not_listed_is_never_tried(http, remote):
    refused(post(http, video_url=remote.elsewhere.url), 422, "AOT_ALLOWED_URLS")
    refused(post(http, video_url=f"{remote.url}/in/away"), 422, "redirect")
    refused(post(http, video=zipped(2), webhook_url=remote.elsewhere.url), 422, "webhook_url")
    refused(post(http), 422, "Give a video")
    assert remote.elsewhere.connections == 0


def test_a_retry_makes_no_second_job(http):
    video = zipped(2)
    with ThreadPoolExecutor() as pool:
        assert (
            len({ok(answer, 202)["id"] for answer in pool.map(lambda _: post(http, "one", video), range(4))})
            == 1
        )
    refused(post(http, "one", zipped(3)), 422, "another request")


def test_a_retry_may_sign_its_link_anew_but_not_name_another_video(http, remote):
    def ask(query):
        return post(http, "link", video_url=f"{remote.url}/in/video?{query}")

    first, fetched = ok(ask("id=3&sig=a"), 202)["id"], len(remote.calls)
    assert (ok(ask("id=3&sig=a"), 202)["id"], len(remote.calls)) == (first, fetched)
    assert ok(ask("id=3&sig=b"), 202)["id"] == first
    refused(ask("id=5&sig=a"), 422, "another request")


def test_the_docs_keep_the_prefix(http):
    assert "'/aot/openapi.json'" in http.get("/docs").text
    assert ok(http.get("/aot/openapi.json"))["servers"] == [{"url": "/aot"}]


def box_of(frame, number):
    return cv2.boundingRect(np.uint8(TRUTHS[frame] == number))


def test_boxes_give_the_file_jobs_masks_and_their_classes(http, tmp_path):
    sam = aot.load("sam2.1-tiny", device="cpu")  # in the server's precision
    rows = [(1, "red", 1), (4, "blue", 2), (4, "red", 1)]
    table = "frame,class,x,y,width,height\n" + "".join(
        f"{at},{name},{str(box_of(at, n))[1:-1]}\n" for at, name, n in rows
    )
    (tmp_path / "boxes.csv").write_text(table)
    (tmp_path / "clip.zip").write_bytes(zipped(6))
    options = {"max_size": 128, "backward": "each"}
    answer = http.post("/v1/jobs", files={"video": zipped(6), "mask": ("boxes.csv", table)}, data=options)
    job = finish(http, path := answer.headers["location"])
    assert ([one["class_name"] for one in job["objects"]], job["stale"]) == (["red", "blue"], [])
    wanted = segment(tmp_path / "clip.zip", tmp_path / "boxes.csv", tmp_path / "out", model=sam, **options)
    assert same(masks_of(http, path), {frame.index: frame.labels() for frame in wanted.frames()})
    assert iou(masks_of(http, path)[0] == 2, TRUTHS[0] == 2) > 0.8
    assert {one["name"] for one in json.loads(http.get(f"{path}/exports/coco").text)["categories"]} == {
        "red",
        "blue",
    }


def test_a_live_frame_takes_detections_and_gives_its_tag_back(server):
    wait_for(lambda: ok(server.http.get("/v1/info"))["clicks"]["status"] == "ready")
    with server.connect(new_session(server.http, max_size=128)) as socket:
        receive(socket)
        for index, numbers in enumerate([(1,), (), (2, 1)]):
            if numbers:
                say(socket, type="detections", detections=[{"box": box_of(index, n)} for n in numbers])
                say(socket, type="tag", tag={"t": index})
            socket.send(encoded(images(3)[index]))
            answer = receive(socket)
            assert answer.get("tag") == ({"t": index} if numbers else None)
        assert min(iou(labels_of(answer) == n, TRUTHS[2] == n) for n in (1, 2)) > 0.8
