"""Memory and time a frame stay flat over a long video: peak resident memory after 100 and 1,000 frames."""

import argparse
import resource
import statistics
import time

import aot
from aot.bench import scene, seeded_model
from aot.types import Size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="deaotl")
    parser.add_argument("--size", type=int, nargs=2, default=(193, 129), metavar=("WIDTH", "HEIGHT"))
    arguments = parser.parse_args()

    frames, labels = scene(Size(*arguments.size[::-1]), 2)
    tracker = aot.Tracker(seeded_model(arguments.model))
    tracker.step(next(frames), labels)
    times, peaks = [], []
    for count in range(1, 1001):
        start = time.perf_counter()
        tracker.step(next(frames))
        times.append(time.perf_counter() - start)
        if count in (100, 1000):
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
            milliseconds = statistics.median(times[-50:]) * 1e3
            print(f"after {count} frames: peak {peaks[-1]:.1f} MiB, {milliseconds:.0f} ms a frame")
    print(f"peak memory grew by {peaks[1] / peaks[0] - 1:.2%}")


if __name__ == "__main__":
    main()
