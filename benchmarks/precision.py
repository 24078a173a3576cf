"""How many pixels keep their fp32 label in a lower precision, on a folder of frames and its first mask."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import aot
from aot.models import checkpoints, weights
from aot.models.base import PRECISIONS
from aot.models.catalog import spec_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=Path)
    parser.add_argument("mask", type=Path, help="a palette PNG")
    parser.add_argument("--model", default="sam2.1-tiny")
    parser.add_argument("--checkpoint", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="bf16", choices=PRECISIONS)
    parser.add_argument("--count", type=int, default=8)
    parser.add_argument("--max-size", type=int, default=512)
    arguments = parser.parse_args()

    path = arguments.checkpoint or weights.pull(arguments.model)
    exact = aot.load(arguments.model, path, arguments.device, "fp32")
    # Placed directly, since `load` refuses a precision that the processor can only emulate.
    rounded = checkpoints.load_checkpoint(spec_of(arguments.model), path)
    rounded.place(exact.device, PRECISIONS[arguments.precision])
    trackers = [aot.Tracker(model, max_size=arguments.max_size) for model in (exact, rounded)]
    shares = []
    for index, file in enumerate(sorted(arguments.frames.iterdir())[: arguments.count]):
        frame = np.asarray(Image.open(file).convert("RGB"))
        labels = None if index else np.asarray(Image.open(arguments.mask))
        first, second = (tracker.step(frame, labels).labels for tracker in trackers)
        shares.append((first == second).mean())
    print(f"Pixels equal to fp32: mean {np.mean(shares[1:]):.2%}, worst frame {min(shares):.2%}")


if __name__ == "__main__":
    main()
