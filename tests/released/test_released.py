"""What a release offered is still offered, and what it stored still opens. `make.py` records both."""

import io
import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import aot
from aot.media import export, open_result, segment
from tests.released import surface
from tests.released.make import FRAMES, LONG, MARKED, MASKS, PARKED_AT
from tests.service import work
from tests.service.server import Server, wait_for

HERE = Path(__file__).parent
CENTURY = 36500 * 24 * 3600


@pytest.fixture(scope="module", params=["df4301a"])
def release(request):
    return request.param


@pytest.fixture(scope="module")
def stored(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(HERE / f"{release}.zip", folder)
    return folder


@pytest.fixture(scope="module")
def ids(stored):
    return json.loads((stored / "ids.json").read_text())


@pytest.fixture(scope="module")
def server(stored, deaott_checkpoint):
    keep = ["--job-expiry-seconds", CENTURY, "--session-expiry-seconds", CENTURY]
    with Server(stored, "--checkpoint", deaott_checkpoint, "--clicks", *keep) as server:
        wait_for(lambda: work.ok(server.http.get("/v1/info"))["clicks"]["status"] == "ready")
        yield server
        assert server.events("unexpected error") == []


def assert_as_released(masks, stored, name, frames):
    """To within the few pixels by which processors differ."""
    wanted = np.load(stored / "masks.npz")[name]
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
