"""Live streams through a real server against the bare step: deaott at 480p, on the CPU.

python -m benchmarks.load [--seconds 60] [--threads N]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from statistics import mean, median

import numpy as np
import torch

import aot
from aot.media.video.pictures import decode_image
from benchmarks.serving import SD, Camera, Clip, workspace
from tests.service.server import Server

STREAMS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of eight streams")
    parser.add_argument("--steps", type=int, default=40, help="of a lone stream")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="of both sides")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)

    clip = Clip(SD)
    flags = ["--devices", "cpu", "--threads", arguments.threads]
    with workspace() as (folder, checkpoint), Server(folder, "--checkpoint", checkpoint, *flags) as server:
        tracker = aot.Tracker(aot.load("deaott", checkpoint, device="cpu"))
        frames = cycle([decode_image(jpeg) for jpeg in clip.jpegs])
        tracker.step(next(frames), clip.labels)

        def bare_step() -> float:
            start = time.perf_counter()
            tracker.step(next(frames))
            return time.perf_counter() - start

        cameras = [Camera(server, clip) for _ in range(STREAMS)]
        # In turns, so that both sides meet the same noise from the machine.
        pairs = [(bare_step(), cameras[0].round_trip()) for _ in range(arguments.steps + 2)][2:]
        bare, lone = (median(times) for times in zip(*pairs, strict=True))
        print(f"{arguments.threads} threads. Bare step {1000 * bare:.0f} ms")
        print(f"Lone stream: round trip {1000 * lone:.0f} ms, {lone / bare:.2f} times the bare step")

        steps = [bare_step() for _ in range(arguments.steps // 2)]
        start, health = time.perf_counter(), []
        with ThreadPoolExecutor(STREAMS) as pool:
            running = [pool.submit(camera.frames_until, start + arguments.seconds) for camera in cameras]
            while not all(one.done() for one in running):
                health.append(server.http.get("/healthz").elapsed.total_seconds())
                time.sleep(0.1)
        counts = [one.result() for one in running]
        rate = sum(counts) / (time.perf_counter() - start)
        steps += [bare_step() for _ in range(arguments.steps // 2)]
        print(f"{STREAMS} streams: {rate:.2f} frames a second, {rate * mean(steps):.0%} of the bare rate")
        print(f"Shares: {counts}, within {max(abs(n / mean(counts) - 1) for n in counts):.0%} of equal")
        print(f"/healthz: p99 {1000 * np.percentile(health, 99):.1f} ms over {len(health)} requests")


if __name__ == "__main__":
    main()
