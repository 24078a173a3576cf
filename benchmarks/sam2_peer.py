"""SAM 2.1 in `transformers`: the peer that benchmarks/quality.py times, and the tests' oracle."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate
from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel

from aot.models.catalog import CATALOG
from aot.types import Image, Labels, Size, StepResult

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


class PeerTracker:
    """With the step of `aot.Tracker`, for a video whose first frame has all its labels."""

    def __init__(self, model: Sam2VideoModel) -> None:
        self._peer, self._indices = Peer(model), itertools.count()

    def step(self, frame: Image, labels: Labels | None = None) -> StepResult:
        index = next(self._indices)
        for object_id in () if labels is None else np.unique(labels[labels > 0]).tolist():
            self._peer.give_mask(index, object_id, labels == object_id)
        return StepResult(self._peer.step(index, frame), ())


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
