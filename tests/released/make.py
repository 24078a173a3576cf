"""Records what a release offers and stores. Run it once, in a checkout of that release:

python -m tests.released.make COMMIT
"""

import io
import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import aot
from aot.media import segment
from tests.media.clips import write_video
from tests.parity.cases import save_seeded
from tests.released import surface
from tests.service import work
from tests.service.server import Server, wait_for

SAM = {"model": "sam2.1-tiny", "max_size": 128}
DEAOT = {"model": "deaott", "max_size": 32}
FRAMES, LONG, MARKED, PARKED_AT = 8, 40, 2, 3
MASKS = {MARKED: work.MASK}


def make_data_folder(server, folder):
    """The server is killed, so its newest rows are only in the write-ahead log."""
    http = server.http
    ids = {"draft": work.submit(http, FRAMES, **DEAOT), "finished": work.submit(http, FRAMES, MASKS, **SAM)}
    work.ok(http.put(f"{ids['draft']}/labels/{MARKED}", content=work.png(work.MASK)))
    work.finish(http, ids["finished"])
    work.ok(http.patch(f"{ids['finished']}/objects/1", json={"name": "red disc"}))
    ids["parked"] = work.new_session(http, **SAM)
    with server.connect(ids["parked"]) as socket:
        work.receive(socket)
        work.stream(socket, 0, PARKED_AT, {0: work.MASK})
    wait_for(lambda: not work.ok(http.get(f"/v1/sessions/{ids['parked']}"))["resident"])
    ids["interrupted"] = work.submit(http, LONG, MASKS, **SAM)
    work.reach(http, ids["interrupted"], 10)
    server.kill()
    shutil.copytree(server.data_dir, folder / "data")
    (folder / "ids.json").write_text(json.dumps(ids))


def make_files(checkpoint, folder):
    """A snapshot of each family, a result folder, and the masks that the release makes of them."""
    masks = {}
    for options, weights in ((SAM, None), (DEAOT, checkpoint)):
        name, size = options["model"], options["max_size"]
        model = aot.load(name, weights, device="cpu")
        masks[f"{name} job"] = list(work.expected(model, LONG, MASKS, max_size=size).values())
        masks[f"{name} stream"] = list(work.expected(model, FRAMES, {0: work.MASK}, max_size=size).values())
        tracker, file = aot.Tracker(model, max_size=size), io.BytesIO()
        for index, image in enumerate(work.images(PARKED_AT)):
            tracker.step(image, None if index else work.MASK)
        tracker.save(file)
        (folder / f"{name}.safetensors").write_bytes(file.getvalue())
    np.savez_compressed(folder / "masks.npz", **masks)
    video = write_video(folder / "clip.mp4", work.images(FRAMES))
    segment(video, MASKS, folder / "result", model=aot.load(SAM["model"], device="cpu"), max_size=128)


def main(target):
    with TemporaryDirectory() as scratch:
        root, stored = Path(scratch), Path(scratch, "stored")
        flags = ["--checkpoint", save_seeded("deaott", root / "deaott.pth"), "--devices", "cpu", "--clicks"]
        with Server(root / "names", *flags) as server:
            wait_for(lambda: work.ok(server.http.get("/v1/info"))["clicks"]["status"] == "ready")
            target.with_suffix(".txt").write_text("\n".join(surface.listing(server)) + "\n")
        stored.mkdir()
        often = ["--job-snapshot-seconds", 0, "--job-snapshots", 1, "--session-idle-seconds", 1]
        with Server(root / "data", *flags, *often) as server:
            make_data_folder(server, stored)
        make_files(flags[1], stored)
        shutil.make_archive(str(target), "zip", stored)


if __name__ == "__main__":
    main(Path(__file__).with_name(sys.argv[1]))
