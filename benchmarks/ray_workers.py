"""On a Ray cluster on loopback: two one-thread workers against one.

python -m benchmarks.ray_workers [--frames 40]
"""

import argparse
import time

from benchmarks.serving import SD, Clip, workspace
from tests.service import cluster
from tests.service.server import Server, wait_for
from tests.service.work import metric

JOBS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=40, help="of each of the two jobs")
    arguments = parser.parse_args()

    clip = Clip(SD)
    with (
        workspace() as (folder, checkpoint),
        cluster.local_cluster() as ray,
        Server(folder, "--checkpoint", checkpoint, "--ray", ray.address, env=cluster.ENV) as server,
    ):

        def run_jobs(video: bytes) -> None:
            for job in [clip.submit(server, video) for _ in range(JOBS)]:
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


if __name__ == "__main__":
    main()
