"""Kills a real server at random moments, and compares every accepted job with an undisturbed one.

python -m benchmarks.kills [--kills 10] [--seed 0]
"""

import argparse
import random
import sys
import threading
from contextlib import suppress

import httpx

from aot.types import Size
from benchmarks.serving import Clip, workspace
from tests.service.server import Server, wait_for
from tests.service.work import finish, ok


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--frames", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)

    clip = Clip(Size(240, 426))
    options = {"long_term_gap": 3, "max_memory_frames": 4, "mask_frame": arguments.frames // 4}
    with workspace() as (folder, checkpoint), Server(folder, "--checkpoint", checkpoint) as server:
        http, video = server.http, clip.video(folder, arguments.frames)

        def records(job: str) -> list[object]:
            return ok(http.get(f"{job}/records?limit=1000"))["frames"]

        undisturbed = clip.submit(server, video, **options)
        finish(http, undisturbed)
        wanted, accepted, interrupted = records(undisturbed), [], 0
        for _ in range(arguments.kills):
            killer = threading.Timer(chance.uniform(0, 5), server.kill)
            killer.start()
            with suppress(httpx.TransportError):
                accepted.append(clip.submit(server, video, **options))
            killer.join()
            interrupted += len(server.events("job ended")) <= len(accepted)
            server.start()

        def unfinished() -> list[int]:
            jobs = ok(http.get("/v1/jobs"))["jobs"]
            return [job["progress"]["done"] for job in jobs if not job["expires_at"]]

        while before := unfinished():  # however slow the machine, only a stall is a failure
            wait_for(lambda: unfinished() != before, "progress", pause=1)
        done = [job for job in accepted if http.get(job).json().get("status") == "done"]
        changed = sum(a != b for job in done for a, b in zip(records(job), wanted, strict=True))
        print(f"{arguments.kills} kills, {interrupted} of them with work unfinished")
        print(f"{len(accepted)} jobs accepted, {len(accepted) - len(done)} lost or failed")
        for entry in server.events("job ended"):
            if entry["error"]:
                print(entry["error"])
        print(f"{len(done) * len(wanted)} frames compared, {changed} changed")
        sys.exit(changed > 0 or done != accepted)


if __name__ == "__main__":
    main()
