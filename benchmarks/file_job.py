"""How much longer a whole file job takes than its tracker's steps alone.

    python benchmarks/file_job.py [--model deaott] [--frames 60] [--rounds 3] [--davis ROOT]

The job decodes an H.264 file, and writes masks, the overlay and result.json. The steps alone get the same
frames already decoded, and keep nothing. The two take turns, and the ratio is that of each round.
"""

import argparse
import statistics
import tempfile
import time
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np

import aot
from aot.bench import seeded_model
from aot.media import open_video, read_mask, segment
from aot.types import Image, Labels

HEIGHT, WIDTH = 480, 854


def drawn_clip(count: int) -> tuple[list[Image], Labels]:
    """A pan over texture, which gives the codecs work, and two objects."""
    grain = np.random.default_rng(0).integers(0, 256, (HEIGHT // 6, (WIDTH + 3 * count) // 6, 3), np.uint8)
    scenery = cv2.resize(grain, (WIDTH + 3 * count, HEIGHT), interpolation=cv2.INTER_CUBIC)
    labels = np.zeros((HEIGHT, WIDTH), np.uint16)
    labels[100:300, 150:350], labels[250:420, 500:720] = 1, 2
    return [scenery[:, 3 * index : 3 * index + WIDTH].copy() for index in range(count)], labels


def davis_clip(root: Path, count: int) -> tuple[list[Image], Labels]:
    frames = islice(open_video(root / "JPEGImages/bmx-trees").frames(), count)
    return [frame.image for frame in frames], read_mask(root / "Annotations/bmx-trees/00000.png")


def encode(images: list[Image], path: Path) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 24, {"preset": "fast"})
        stream.height, stream.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="deaott")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--frames", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--davis", type=Path, help="use bmx-trees from this folder in place of a drawn clip")
    options = parser.parse_args()

    model = seeded_model(options.model, options.device)
    images, labels = (
        davis_clip(options.davis, options.frames) if options.davis else drawn_clip(options.frames)
    )

    def steps(images: list[Image]) -> float:
        started = time.perf_counter()
        tracker = aot.Tracker(model)
        for index, image in enumerate(images):
            tracker.step(image, None if index else labels)
        return time.perf_counter() - started

    with tempfile.TemporaryDirectory() as scratch:
        video = Path(scratch, "clip.mp4")
        encode(images, video)
        images = [frame.image for frame in open_video(video).frames()]
        steps(images[:3])
        ratios = []
        for _ in range(options.rounds):
            alone = steps(images)
            started = time.perf_counter()
            segment(video, labels, Path(scratch, "out"), model=model)
            whole = time.perf_counter() - started
            ratios.append(whole / alone)
            alone, whole = (1000 * seconds / len(images) for seconds in (alone, whole))
            print(f"steps alone {alone:.0f} ms a frame, file job {whole:.0f}: {ratios[-1]:.3f}")
    print(f"{options.model}, {len(images)} frames: median ratio {statistics.median(ratios):.3f}")


if __name__ == "__main__":
    main()
