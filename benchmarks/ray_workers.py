"""On a Ray cluster on loopback: two one-thread workers against one, and the front end's own ceiling.

python -m benchmarks.ray_workers [--frames 40] [--seconds 10]

The ceiling is frames for each second of CPU that the front end's process uses, since Python gives it about
one core. Frames and masks are real 480p ones, which the model sees at 96 pixels so that many get through.
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.serving import SD, Camera, Clip, workspace
from tests.service import cluster
from tests.service.server import Server, wait_for
from tests.service.work import metric

JOBS, STREAMS, SMALL = 2, 8, 96


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=40, help="of each of the two jobs")
    parser.add_argument("--seconds", type=float, default=10, help="of streams, for the ceiling")
    arguments = parser.parse_args()

    clip = Clip(SD)
    with (
        workspace() as (folder, checkpoint),
        cluster.local_cluster() as ray,
        Server(folder, "--checkpoint", checkpoint, "--ray", ray.address, env=cluster.ENV) as server,
    ):

        def run_jobs(video: bytes, **fields: int) -> None:
            for job in [clip.submit(server, video, **fields) for _ in range(JOBS)]:
                assert '"status":"done"' in server.http.get(f"{job}/events").text

        short, video = clip.video(folder, 3), clip.video(folder, arguments.frames)
        rates = []
        for workers in (1, 2):
            if workers == 2:
                ray.add_node()
                wait_for(lambda: metric(server.http, "aot_workers") == 2, pause=0.5)
            run_jobs(short)
            start = time.perf_counter()
            run_jobs(video)
            rates.append(JOBS * arguments.frames / (time.perf_counter() - start))
            print(f"{workers} workers: {rates[-1]:.2f} frames a second")
        print(f"Two workers: {rates[1] / rates[0]:.2f} times one")

        def ceiling(name: str, work: Callable[[], object]) -> None:
            def used() -> tuple[float, float]:
                return sum(psutil.Process(server.process.pid).cpu_times()[:2]), metric(
                    server.http, "aot_frames_total"
                )

            before = used()
            work()
            seconds, frames = (now - then for now, then in zip(used(), before, strict=True))
            print(f"Front end's ceiling, {name}: {frames / seconds:.0f} frames a second")

        cameras = [Camera(server, clip, max_size=SMALL) for _ in range(STREAMS)]
        with ThreadPoolExecutor(STREAMS) as pool:
            deadline = time.perf_counter() + arguments.seconds
            ceiling("live", lambda: list(pool.map(lambda camera: camera.frames_until(deadline), cameras)))
        long = clip.video(folder, 5 * arguments.frames)
        ceiling("jobs", lambda: run_jobs(long, max_size=SMALL))


if __name__ == "__main__":
    main()
