"""The fast paths against their plain twins, the traced graphs against eager code, and scratch memory."""

import pytest
import torch
from torch import nn

from aot.bench import scratch_peak
from aot.models.base import Memory
from aot.models.sam2 import memory_attention, parts
from aot.models.sam2.axial_attention import AxialCrossAttention
from aot.models.sam2.cross_attention import CrossAttention, Tokens
from aot.models.sam2.positions import rotations
from aot.types import Size
from benchmarks.sam2_peer import scene

SIZE = Size(128, 128)


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def inputs(sam, size, groups, references=2):
    """A frame, its masks, and a memory whose groups differ in what they hold, with gaps between entries."""
    frame, labels = scene(0, size)
    images = sam.resize_frame(torch.from_numpy(frame), size)
    masks = torch.stack([torch.from_numpy(labels == 1 + group % 2) for group in range(groups)]).byte()
    entry = sam.memorise_reference(sam.encode(images), masks, 1).long

    def banks(*places):
        filled = (
            x[:, None] + 0.1 * torch.randn(groups, n, *x.shape[1:])
            for x, n in zip(entry, places, strict=True)
        )
        return tuple(x.half() for x in filled)

    lengths = (references - torch.arange(groups) % references).int()
    long_ages = torch.arange(20, 20 + references) * (torch.arange(references) < lengths[:, None])
    short_ages = tuple(((torch.randperm(n) + 1) * (torch.rand(groups, n) < 0.7)).int() for n in (6, 15))
    return (
        images,
        masks,
        Memory(banks(references, references), lengths, long_ages.int(), banks(6, 15), short_ages),
    )


@pytest.mark.parametrize("query_rows", [1, 2], ids=["shared queries", "own queries"])
@pytest.mark.parametrize("scale", [1, 200], ids=["usual scores", "scores that overflow"])
def test_axial_attention_equals_the_plain_one(query_rows, scale):
    side = 20  # several blocks of queries and strips of columns, the last of each cut short
    maps = Tokens(*torch.randn(2, 2, 5 * side**2, 64), torch.tensor([5, 1]) * side**2)
    pointers = Tokens(*torch.randn(2, 2, 24, 64), torch.tensor([4, 24]))
    given = maps, pointers, rotations(side, torch.device("cpu"))
    call = scale * torch.randn(query_rows, side**2, 256), nn.Linear(64, 256)
    torch.testing.assert_close(
        AxialCrossAttention(*given)(*call), CrossAttention(*given)(*call), atol=1e-5, rtol=0
    )


def test_attention_in_bf16_is_near_that_in_fp32():
    side, project = 20, nn.Linear(64, 256)
    query, maps, pointers = torch.randn(2, side**2, 256), torch.randn(2, 2, 800, 64), torch.randn(2, 2, 8, 64)

    def both(dtype):
        tokens = (Tokens(*x.to(dtype), torch.tensor([2, 1]) * x.shape[2] // 2) for x in (maps, pointers))
        recall = AxialCrossAttention(*tokens, rotations(side, torch.device("cpu")))
        own = query.to(dtype)
        return recall(own, project.to(dtype)), parts.attend(own, own.flip(1) / 4, own.flip(2), heads=4)

    for exact, rounded in zip(both(torch.float32), both(torch.bfloat16), strict=True):
        assert rounded.dtype == torch.bfloat16 and (rounded - exact).norm() < 0.02 * exact.norm()


def test_bands_and_batches_of_objects_change_nothing(sam, monkeypatch):
    images, _, memory = inputs(sam, Size(256, 256), groups=3)

    def step(band_values, objects):
        monkeypatch.setattr(parts, "_BAND_VALUES", band_values)
        monkeypatch.setattr(memory_attention, "OBJECTS_AT_ONCE", objects)
        features = sam.encode(images)
        readout = sam.read(features, memory, 1)
        return readout.logits, sam.memorise(features, readout.trace, None, 1).short

    torch.testing.assert_close(step(2**16, 2), step(2**30, 3), atol=5e-4, rtol=0)


class Step(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, images, masks, memory):
        features = self.model.encode(images)
        readout = self.model.read(features, Memory(*memory), 1)
        entry = self.model.memorise(features, readout.trace, None, 1)
        reference = self.model.memorise_reference(features, masks, 1)
        return *features, readout.logits, readout.quality, *entry.short, *reference.long


@pytest.mark.parametrize(
    "trace",
    [
        lambda step, _: torch.compile(step, fullgraph=True, backend="eager"),
        lambda step, example: torch.export.export(step, example).module(),
    ],
    ids=["compile", "export"],
)
def test_a_step_traces_whole_and_serves_other_memory(sam, trace):
    step = Step(sam)
    first, second = ((*rest, tuple(memory)) for *rest, memory in (inputs(sam, SIZE, 2), inputs(sam, SIZE, 2)))
    traced = trace(step, first)
    for example in (first, second):
        torch.testing.assert_close(traced(*example), step(*example), atol=5e-4, rtol=0)


@pytest.mark.parametrize(
    ("side", "groups", "kind"), [(384, 1, AxialCrossAttention), (128, 10, CrossAttention)]
)
def test_scratch_memory_is_within_its_bound(sam, side, groups, kind, monkeypatch):
    monkeypatch.setattr(memory_attention, "AxialCrossAttention", kind)
    size = Size(side, side)
    example = inputs(sam, size, groups, references=10)
    bound = sam.scratch_bytes(size, groups)
    assert bound / 5 < scratch_peak(lambda: Step(sam)(*example), sam.device) < bound
