"""SAM 2.1's networks, joined as the tracker and the selector use them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from aot.models.base import Entry, Layout, Memory, Model, Readout, Tensors, Traits
from aot.models.catalog import Spec
from aot.models.layers import place_layers
from aot.models.sam2 import keys
from aot.models.sam2.decoder import MaskDecoder, Proposal, pick, whole_if_shrinking
from aot.models.sam2.hiera import ImageEncoder, Pyramid
from aot.models.sam2.int8 import quantise
from aot.models.sam2.memory_attention import OBJECTS_AT_ONCE, POINTER_FRAMES, MemoryAttention
from aot.models.sam2.memory_encoder import MemoryEncoder
from aot.models.sam2.parts import MEMORY_WIDTH, STRIDE, WIDTH, Foldable, Perceptron
from aot.models.sam2.positions import grid_code
from aot.models.sam2.prompts import PromptEncoder
from aot.types import Size

_SIDE_STEP = 32
"""The encoder's deepest stride."""
_LEAST_SIDE = 128
_ABSENT_LOGIT = -1024.0
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_FIXED_SCRATCH = 32 * 2**20
# Bytes for each token of the frame, in fp32. The encoder's is for each of its first channels, and
# attention's for each ten references of an object.
_ENCODER_SCRATCH, _ATTENTION_SCRATCH, _OBJECT_SCRATCH = 512, 64 * 2**10, 20 * 2**10


class Sam2(Model):
    """SAM 2.1. Each object is a group, and an entry is a map of the frame with its mask, and a pointer."""

    KEY_RULES = keys.KEY_RULES

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = spec
        self.encoder = ImageEncoder(spec.encoder)
        self.memory_attention = MemoryAttention()
        self.memory_encoder = MemoryEncoder()
        self.prompts = PromptEncoder()
        self.decoder = MaskDecoder()
        self.pointer = Perceptron(WIDTH, WIDTH, WIDTH, WIDTH)
        self.no_pointer = nn.Parameter(torch.empty(1, WIDTH))

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        assert self.spec.budget
        for module in list(self.modules()):
            if isinstance(module, Foldable):
                module.fold()
        waves = self.prompts.waves.to(device, copy=True)
        self.device, self.dtype, self.int8 = device, dtype, dtype == torch.int8
        if self.int8:
            self.dtype = torch.float32
            blocks = self.encoder.blocks_after(self.spec.budget.exact_stages)
            for network in (*blocks, self.memory_attention.layers, self.memory_encoder):
                quantise(network)
        place_layers(self, device, self.dtype)
        self.prompts.waves.data = waves  # in half precision, phases of many turns would be lost
        self.mean = 255 * torch.tensor(_IMAGENET_MEAN, device=device)[:, None, None]
        self.deviation = 255 * torch.tensor(_IMAGENET_DEVIATION, device=device)[:, None, None]
        whole, zoomed = self.spec.budget.sides_on(device.type)
        self.traits = Traits(
            group_size=1,
            long_term_gap=self.spec.long_term_gap,
            max_size=whole,
            merge="highest",
            remembers_mask=False,
            zoomed_size=zoomed,
            window_fit=self.spec.budget.window_fit,
            keeps_whole=self.spec.budget.keeps_whole,
            click_stride=STRIDE,
        )

    def working_size(self, source: Size, max_size: int) -> Size:
        """Always a square, as in training, whatever the frame's shape and however small it is."""
        side = max(max_size - max_size % _SIDE_STEP, _LEAST_SIDE)
        return Size(side, side)

    def layout(self, size: Size) -> Layout:
        shapes = ((size.height * size.width // STRIDE**2, MEMORY_WIDTH), (WIDTH,))
        assert self.spec.budget
        return Layout(long=shapes, short=shapes, short_frames=(self.spec.budget.maps, POINTER_FRAMES))

    def scratch_bytes(self, size: Size, groups: int, entries: int = 1) -> int:
        attending = min(groups, OBJECTS_AT_ONCE) * -(-entries // 10)
        encoding = _ENCODER_SCRATCH * self.encoder.channels
        a_token = encoding + attending * _ATTENTION_SCRATCH + groups * _OBJECT_SCRATCH
        return _FIXED_SCRATCH + a_token * size.height * size.width // STRIDE**2

    def resize_frame(self, frame: Tensor, size: Size) -> Tensor:
        image = interpolate(frame[None].permute(0, 3, 1, 2).float(), size, mode="bilinear")
        return image.sub_(self.mean).div_(self.deviation).to(self.dtype)

    def resize_mask(self, mask: Tensor, size: Size) -> Tensor:
        """A pixel goes to the object that covers over half of it, and the smallest object keeps a pixel."""
        covered, best_pixels = mask.new_zeros(size).flatten(), mask.new_zeros(size).flatten()
        for number in mask.flatten().bincount()[1:].nonzero().flatten().add(1).tolist():
            shape = (mask == number).float()[None, None]
            coverage = interpolate(shape, size, mode="bilinear", antialias=True).flatten()
            covered.masked_fill_(coverage > 0.5, number)
            most, pixel = coverage.masked_fill_(best_pixels > 0, 0).max(0)
            if most > 0:
                best_pixels[pixel] = number
        return torch.where(best_pixels > 0, best_pixels, covered).view(size)

    def encode(self, images: Tensor) -> Tensors:
        return tuple(self.encoder(images))

    def read(
        self,
        features: Tensors,
        memory: Memory,
        slots: int,
        min_presence: Tensor | float = 0,
        last_cover: Tensor | None = None,
    ) -> Readout:
        frame = Pyramid(*features)
        image = self.memory_attention(frame.coarse, memory).add_(self.prompts.no_mask)
        proposal = self._propose(frame, image, self.prompts.of_no_points())
        present = proposal.presence > min_presence
        candidates, choice = self.decoder.draw(proposal, frame), proposal.surest
        if last_cover is not None:
            choice = whole_if_shrinking(choice, candidates, last_cover)
        logits = pick(candidates, choice).masked_fill(~present[:, None, None], _ABSENT_LOGIT)
        return Readout(
            logits=torch.stack((torch.zeros_like(logits), logits), 1),
            quality=torch.where(present, pick(proposal.quality, choice), (-proposal.presence).sigmoid()),
            trace=(logits, pick(proposal.tokens, choice), present),
        )

    def memorise(self, features: Tensors, trace: Tensors, masks: Tensor | None, slots: int) -> Entry:
        logits, token, present = trace
        coverage = interpolate(logits[:, None], scale_factor=4, mode="bilinear")[:, 0].sigmoid_()
        remembered = self.memory_encoder(Pyramid(*features).coarse, coverage, present)
        both = remembered, self._point_at(token, present)
        return Entry(long=both, short=both)

    def memorise_reference(self, features: Tensors, masks: Tensor, slots: int) -> Entry:
        frame, coverage = Pyramid(*features), masks.to(self.dtype)
        present = masks.flatten(1).amax(1) > 0
        # The mask is known, so the decoder runs only for its pointer.
        image = self.prompts.of_masks(coverage).add_(frame.coarse.flatten(1, 2))
        proposal = self._propose(frame, image, self.prompts.of_no_points())
        pointer = self._point_at(pick(proposal.tokens, proposal.surest), present & (proposal.presence > 0))
        return Entry(long=(self.memory_encoder(frame.coarse, coverage, present), pointer), short=())

    def select(self, features: Tensors, points: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor]:
        frame = Pyramid(*features)
        image = frame.coarse.flatten(1, 2) + self.prompts.no_memory + self.prompts.no_mask
        proposal = self._propose(frame, image, self.prompts.of_points(points, kinds))
        candidates = self.decoder.draw(proposal, frame)
        plain, surest = candidates[0, 0], pick(candidates, proposal.surest)[0]
        quality = pick(proposal.quality, proposal.surest)[0]
        if len(points) == 1:  # one click may mean a part as well as the whole
            return surest, quality
        # SAM 2's test of stability: the area changes by 2 % at most as the threshold moves by ±0.05.
        stable = (plain > 0.05).sum() >= 0.98 * (plain > -0.05).sum()
        return torch.where(stable, plain, surest), torch.where(stable, proposal.quality[0, 0], quality)

    def _propose(self, frame: Pyramid, image: Tensor, points: Tensor) -> Proposal:
        grid = grid_code(self.prompts.waves, frame.coarse.shape[1])
        return self.decoder.propose(image, grid.to(self.dtype), points)

    def _point_at(self, token: Tensor, present: Tensor) -> Tensor:
        return torch.where(present[:, None], self.pointer(token), self.no_pointer)
