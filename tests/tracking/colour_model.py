"""A tiny network that tracks by colour, so that a test knows the right masks by construction."""

import numpy as np
import torch
import torch.nn.functional as F

from aot.models.base import Entry, Layout, Model, Readout, Traits
from aot.types import Size


class ColourModel(Model):
    """An entry is each slot's mean colour. A pixel goes to the nearest slot of any long-term entry."""

    def __init__(self, group_size=10, gap=None, merge="product", remembers_mask=True):
        super().__init__()
        self.name, self.weights_hash = "colour", "none"
        self.traits = Traits(group_size, gap, 1040, merge, remembers_mask)
        self.place(torch.device("cpu"), torch.float32)

    def working_size(self, source, max_size):
        return source

    def layout(self, size):
        shape = (self.traits.group_size, 3)
        return Layout((shape,), (shape,), (1,))

    def scratch_bytes(self, size, groups, entries=1):
        return 1000 * groups

    def resize_frame(self, frame, size):
        return frame.permute(2, 0, 1)[None].float()

    def resize_mask(self, mask, size):
        return F.interpolate(mask[None, None], tuple(size), mode="nearest")[0, 0]

    def encode(self, images):
        return (images,)

    def read(self, features, memory, slots, min_presence=0, last_cover=None):
        colours = memory.long[0][:, :, :slots].float()
        distance = (features[0][:, None, None] - colours[..., None, None]).abs().sum(3)
        distance = distance.masked_fill((memory.long_ages == 0)[:, :, None, None, None], 1e3).amin(1)
        logits = F.pad(self.logits_at(distance), (0, 0, 0, 0, 1, 0))
        return Readout(logits, torch.ones(len(logits)), (logits.argmax(1),))

    def logits_at(self, distance):
        return 10 - 2 * distance

    def memorise(self, features, trace, masks, slots):
        return self.memorise_reference(features, trace[0] if masks is None else masks, slots)

    def memorise_reference(self, features, masks, slots):
        one_hot = F.one_hot(masks.long(), 1 + self.traits.group_size)[..., 1:].float()
        area = one_hot.sum((1, 2))[..., None]
        colours = torch.where(area > 0, torch.einsum("ghws,gchw->gsc", one_hot, features[0]) / area, -500)
        return Entry((colours,), (colours,))


class ZoomingColourModel(ColourModel):
    """Follows each object in a window, where colours blend at its outline."""

    def __init__(self):
        super().__init__()
        self.traits = Traits(1, None, 96, "highest", False, zoomed_size=96)

    def working_size(self, source, max_size):
        return Size(max_size, max_size)

    def logits_at(self, distance):
        return (10 - distance / 10).clamp(min=-10)


SIZE = Size(20, 300)


def bars(ids, shift=0):
    """A frame with a bar of its own colour for each id, and its labels. Ids must differ modulo 280."""
    frame, labels = np.zeros((*SIZE, 3), np.uint8), np.zeros(SIZE, np.uint16)
    for object_id in ids:
        place = object_id % 280
        rows, column = slice(2 + shift, 8 + shift), 5 + place
        frame[rows, column] = 30 + place % 7 * 30, 30 + place // 7 % 7 * 30, 30 + place // 49 * 30
        labels[rows, column] = object_id
    return frame, labels
