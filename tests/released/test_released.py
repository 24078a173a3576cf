"""What a release offered is still offered, and what it stored still opens. `make.py` records both."""

import hashlib
import io
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from standardwebhooks import Webhook

import aot
from aot.media import batch, correct, export, open_result, segment
from aot.tracking import snapshot
from tests.media.batches.folders import mask_files, statuses
from tests.released import surface
from tests.released.make import FRAMES, HOOK_PORT, HOOKS, LONG, MARKED, MASKS, PARKED_AT
from tests.service import work
from tests.service.remote import Remote
from tests.service.server import Server, wait_for

HERE = Path(__file__).parent
CENTURY = 36500 * 24 * 3600


@pytest.fixture(scope="module", params=["df4301a", "e19adcc"])
def release(request):
    return request.param


@pytest.fixture
def since_e19adcc(release):
    if release == "df4301a":
        pytest.skip("that release had no boxes, webhooks, zoom or batches")


@pytest.fixture(scope="module")
def receiver(release):
    with Remote(port=HOOK_PORT) as remote:
        yield remote


@pytest.fixture(scope="module")
def stored(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(HERE / f"{release}.zip", folder)
    return folder


@pytest.fixture(scope="module")
def ids(stored):
    return json.loads((stored / "ids.json").read_text())


@pytest.fixture(scope="module")
def server(stored, receiver, deaott_checkpoint):
    keep = ["--job-expiry-seconds", CENTURY, "--session-expiry-seconds", CENTURY]
    with Server(stored, "--checkpoint", deaott_checkpoint, "--clicks", *keep, env=HOOKS) as server:
        wait_for(lambda: work.ok(server.http.get("/v1/info"))["clicks"]["status"] == "ready")
        yield server
        assert server.events("unexpected error") == []


def assert_as_released(masks, stored, name, frames, file="masks.npz"):
    """To within the few pixels by which processors differ."""
    wanted = np.load(stored / file)[name]
    assert list(masks) == list(frames)
    assert min((masks[index] == wanted[index]).mean() for index in frames) > 0.995


def test_no_name_flag_route_or_message_has_gone(release, server):
    released = (HERE / f"{release}.txt").read_text().splitlines()
    assert sorted(set(released) - set(surface.listing(server))) == []


def test_stored_masks_count_toward_their_owners_bytes(server, ids):
    job = ids["finished"].rpartition("/")[2]
    with closing(sqlite3.connect(server.data_dir / "aot.sqlite3")) as db:
        query = "SELECT json_extract(record, '$.layer_bytes') FROM jobs WHERE id = ?"
        (counted,) = db.execute(query, (job,)).fetchone()
        records = db.execute("SELECT record FROM layers WHERE job = ?", (job,)).fetchall()
    assert counted == sum(len(record) for (record,) in records) > 0


def test_a_draft_is_tracked(server, stored, ids):
    job = work.ok(server.http.get(ids["draft"]))
    assert (job["status"], job["stale_from"], [one["id"] for one in job["objects"]]) == ("draft", 0, [1, 2])
    assert work.retrack(server.http, ids["draft"])["stale_from"] is None
    assert_as_released(work.masks_of(server.http, ids["draft"]), stored, "deaott job", range(FRAMES))


def test_a_finished_job_is_whole_and_takes_a_correction(server, stored, ids):
    http, job = server.http, ids["finished"]
    now = work.ok(http.get(job))
    assert (now["status"], now["stale_from"], now["objects"][0]["name"]) == ("done", None, "red disc")
    before = work.masks_of(http, job)
    assert_as_released(before, stored, "sam2.1-tiny job", range(FRAMES))
    assert len(zipfile.ZipFile(io.BytesIO(http.get(f"{job}/masks.zip").content)).namelist()) == FRAMES

    work.ok(http.put(f"{job}/labels/6", params={"object": 3}, content=work.png(work.square(1))))
    assert work.retrack(http, job)["stale_from"] is None
    after = work.masks_of(http, job)
    assert all(np.array_equal(after[index], before[index]) for index in range(6))
    assert np.array_equal(after[6] == 3, work.square(1) == 1)


def test_an_interrupted_job_goes_on(server, stored, ids):
    assert work.finish(server.http, ids["interrupted"])["stale_from"] is None
    assert_as_released(work.masks_of(server.http, ids["interrupted"]), stored, "sam2.1-tiny job", range(LONG))


def test_a_waiting_webhook_is_delivered(since_e19adcc, server, receiver, ids):
    call = wait_for(lambda: receiver.calls)[0]
    event = Webhook(HOOKS["AOT_WEBHOOK_SECRET"]).verify(call.body, call.headers)
    assert (event["type"], event["data"]["id"]) == ("job.done", ids["each"].rpartition("/")[2])


@pytest.mark.parametrize(("name", "classes"), [("boxes", ["apple", "lime"]), ("each", [None, None])])
def test_a_later_kind_of_job_is_whole_and_is_tracked_again_alike(
    since_e19adcc, server, stored, ids, name, classes
):
    http, job = server.http, ids[name]
    now = work.ok(http.get(job))
    assert (now["status"], now["stale_from"]) == ("done", None)
    assert [(one["id"], one["class_name"]) for one in now["objects"]] == list(enumerate(classes, 1))
    assert np.array_equal(list(work.masks_of(http, job).values()), np.load(stored / "jobs.npz")[name])
    assert work.retrack(http, job, start=0)["revision"] == now["revision"] + 1
    assert_as_released(work.masks_of(http, job), stored, name, range(FRAMES), "jobs.npz")


def test_the_parked_session_is_zoomed(since_e19adcc, stored):
    """The session has seen the same frames as this snapshot."""
    file = stored / "sam2.1-tiny.safetensors"
    assert [state.motion.zoomed for state in snapshot.describe(file).states] == [True, True]


def test_a_parked_session_goes_on(server, stored, ids):
    with server.connect(ids["parked"]) as socket:
        assert work.receive(socket)["next_frame"] == PARKED_AT
        masks = work.stream(socket, PARKED_AT, FRAMES)
    assert_as_released(masks, stored, "sam2.1-tiny stream", range(PARKED_AT, FRAMES))


@pytest.mark.parametrize("family", ["sam", "deaott"])
def test_a_snapshot_goes_on(stored, family, request):
    model = request.getfixturevalue(family)
    tracker = aot.Tracker.load(model, stored / f"{model.name}.safetensors")
    later = list(enumerate(work.images(FRAMES)))[PARKED_AT:]
    masks = {index: tracker.step(image).labels for index, image in later}
    assert_as_released(masks, stored, f"{model.name} stream", range(PARKED_AT, FRAMES))


def test_a_result_folder_opens_exports_and_is_replaced(stored, sam, tmp_path):
    out = shutil.copytree(stored / "result", tmp_path / "out")
    result = open_result(out, stored / "clip.mp4")
    info = result.info
    assert (info.model, info.precision, info.weights_hash) == (sam.name, "fp32", sam.weights_hash)
    assert (info.size, info.fps, info.source_name) == (work.SIZE, 10, "clip.mp4")
    assert (info.prompted_frames, info.options["max_size"], result.object_ids()) == ((MARKED,), 128, [1, 2])
    frames = list(result.frames())
    assert [(one.index, one.name, one.time) for one in frames] == [
        (n, f"{n:05}", n / 10) for n in range(FRAMES)
    ]
    assert np.array_equal(frames[MARKED].labels(), work.MASK)
    assert [record.area for record in frames[MARKED].objects] == np.bincount(work.MASK.ravel())[1:].tolist()
    for format in ("davis", "coco", "ytvis", "mots", "cvat", "mattes", "cutout", "boxes"):
        export(result, format, tmp_path / format)
    assert len(json.loads((tmp_path / "coco").read_text())["images"]) == FRAMES

    again = segment(stored / "clip.mp4", {MARKED: MASKS[MARKED] == 1}, out, model=sam, max_size=128)
    assert again.object_ids() == [1]


def test_a_result_is_corrected_in_its_own_precision_by_the_default_model(stored, tmp_path):
    out, model = shutil.copytree(stored / "result", tmp_path / "out"), aot.load("sam2.1-tiny", device="cpu")
    result = correct(out, absent={FRAMES - 1: [1]}, video_path=stored / "clip.mp4", model=model)
    assert result.info.precision == "fp32"


def test_a_result_from_boxes_keeps_its_classes(since_e19adcc, stored, tmp_path):
    export(open_result(stored / "result from boxes", stored / "clip.mp4"), "coco", tmp_path / "coco.json")
    document = json.loads((tmp_path / "coco.json").read_text())
    assert [one["name"] for one in document["categories"]] == ["apple", "lime"]
    assert len(document["annotations"]) == 2 * FRAMES


def test_a_half_done_batch_goes_on(since_e19adcc, stored, sam):
    videos, masks, out = (stored / "batch" / name for name in ("videos", "masks", "out"))
    before = mask_files(out / "a")
    sam = aot.load(sam.name, device="cpu")  # in bf16, where this CPU has it
    assert statuses(batch(videos, masks, out, model=sam, max_size=128)) == {"a": "unchanged", "b.v2": "done"}
    assert mask_files(out / "a") == before
    assert open_result(out / "b.v2").info.run_options["keyframes"] is False
    assert set(statuses(batch(videos, masks, out, model=sam, max_size=128)).values()) == {"unchanged"}


@pytest.mark.parametrize(("precision", "side"), [("fp32", 128), ("int8", 384)])
def test_a_batchs_results_stand_though_their_models_defaults_have_changed(
    since_e19adcc, stored, tmp_path, precision, side
):
    videos, masks, out = stored / "batch" / "videos", stored / "batch" / "masks", tmp_path / "out"
    shutil.copytree(stored / "batch" / "out", out, ignore=shutil.ignore_patterns("b.v2*"))
    result, note = out / "a" / "result.json", out / ".aot-batch" / "a.done"
    made = json.loads(result.read_text()) | {"model": "sam2.1-tiny-fast", "precision": precision}
    result.write_text(json.dumps(made | {"options": made["options"] | {"max_size": side}}))
    digest = hashlib.sha256(result.read_bytes()).hexdigest()
    note.write_text(json.dumps(json.loads(note.read_text()) | {"result": digest}))
    fast = aot.load("sam2.1-tiny-fast", device="cpu")
    for state in ("done", "unchanged"):
        assert statuses(batch(videos, masks, out, model=fast, max_size=128)) == {
            "a": "unchanged",
            "b.v2": state,
        }
