"""Our SAM 2.1 tiny against the one in `transformers`, on the CPU in one run.

    python benchmarks/sam2_peer.py --size 512

Both track two objects through the same 854×480 clip, each step going from a uint8 frame to labels. Once their
memories are full they take turns, a frame each, so that a change in the machine's load falls on both.
The tests use the same `Peer` as their oracle.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate
from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel

import aot
from aot.bench import matmul_gflops
from aot.models.catalog import CATALOG
from aot.types import Image, Labels, Size

FULL_MEMORY = 16
"""Frames after which a step reads a reference, 6 recent maps and 15 recent pointers."""

SAM = CATALOG["sam2.1-tiny"]


def load_peer(side: int, name: str = SAM.name) -> Sam2VideoModel:
    hub = CATALOG[name].source
    config = Sam2VideoConfig.from_pretrained(hub.repo_id, revision=hub.revision)
    config.image_size = config.prompt_encoder_config.image_size = side
    config.memory_attention_rope_feat_sizes = [side // 16] * 2
    config.vision_config.backbone_config.image_size = [side] * 2
    config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
    return Sam2VideoModel.from_pretrained(hub.repo_id, revision=hub.revision, config=config).eval()


class Peer:
    """One video through `transformers`. Its own processor needs torchvision, so resizing is done here."""

    def __init__(self, model: Sam2VideoModel) -> None:
        self.model, self.side = model, model.config.image_size
        self.session = Sam2VideoInferenceSession(dtype=torch.float32)

    def give_mask(self, index: int, object_id: int, mask: np.ndarray) -> None:
        pixels = torch.from_numpy(mask).float()[None, None]
        resized = interpolate(pixels, (self.side, self.side), mode="bilinear", antialias=True) > 0.5
        self.session.add_mask_inputs(self.session.obj_id_to_idx(object_id), index, resized)
        self.session.obj_with_new_inputs.append(object_id)

    @torch.inference_mode()
    def logits(self, index: int, frame: Image) -> Tensor:
        """`[objects, 1, side / 4, side / 4]`."""
        pixels = torch.from_numpy(frame).permute(2, 0, 1)[None] / 255
        pixels = interpolate(pixels, (self.side, self.side), mode="bilinear")
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        return self.model(self.session, frame_idx=index, frame=(pixels - mean) / deviation).pred_masks

    def step(self, index: int, frame: Image) -> Labels:
        highest, winner = interpolate(self.logits(index, frame), frame.shape[:2], mode="bilinear")[:, 0].max(
            0
        )
        return (torch.tensor(self.session.obj_ids)[winner] * (highest > 0)).numpy().astype(np.uint16)


def scene(index: int, size: Size, hidden: Sequence[int] = ()) -> tuple[Image, Labels]:
    """A frame and its labels: a ball (1) and a slab (2) that swing across a patterned ground."""
    y, x = np.meshgrid(np.linspace(0, 1, size.height), np.linspace(0, 1, size.width), indexing="ij")
    swing = 0.2 * np.sin(index / 8)
    labels = np.zeros(size, np.uint16)
    labels[((x - 0.3 - swing) / 0.11) ** 2 + ((y - 0.33) / 0.18) ** 2 < 1] = 1
    labels[(abs(x - 0.7 + swing) < 0.13) & (abs(y - 0.74) < 0.12)] = 2
    labels[np.isin(labels, hidden)] = 0
    colours = np.array([[90, 130, 90], [210, 60, 50], [50, 80, 200]])
    pattern = 20 * np.sin(23 * x + 5 * labels) * np.cos(17 * y)
    return (colours[labels] + pattern[..., None]).astype(np.uint8), labels


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", type=int, default=512, help="the working side, a multiple of 32")
    parser.add_argument("--frames", type=int, default=8, help="timed frames")
    arguments = parser.parse_args()
    side, source = arguments.size, Size(480, 854)

    model = aot.load(SAM.name, device="cpu", precision="fp32")
    tracker, peer = aot.Tracker(model, max_size=side, zoom=False), Peer(load_peer(side))
    first, labels = scene(0, source)
    for object_id in (1, 2):
        peer.give_mask(0, object_id, labels == object_id)
    tracker.step(first, labels)
    peer.step(0, first)
    ours, theirs = [], []
    for index in range(1, FULL_MEMORY + arguments.frames):
        frame, _ = scene(index, source)
        ours.append(seconds(partial(tracker.step, frame)))
        theirs.append(seconds(partial(peer.step, index, frame)))
    our_time, their_time = (statistics.median(times[-arguments.frames :]) for times in (ours, theirs))

    rate = matmul_gflops(model.device)
    print(f"{source}, two objects, side {side}, {torch.get_num_threads()} threads, {rate:.0f} GFLOP/s")
    for name, step_time in (("aot-runtime", our_time), ("transformers", their_time)):
        print(f"{name:13}{step_time * 1000:7.0f} ms a frame, cost {step_time * rate:.0f}")
    print(f"aot-runtime is {their_time / our_time:.2f} times as fast")

    ball = (256, 160)
    first_click = min(seconds(lambda: aot.Selector(model, first, side).select([ball])) for _ in range(3))
    selector = aot.Selector(model, first, side)
    further = statistics.median(seconds(partial(selector.select, [ball], [(x, 20)])) for x in range(9))
    print(f"first click {first_click * 1000:.0f} ms, further ones {further / first_click:.1%} of that")


if __name__ == "__main__":
    main()
