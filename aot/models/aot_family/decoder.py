"""The feature-pyramid decoder of AOT and DeAOT, and the network that those two share around it."""

from collections.abc import Sequence

from torch import Tensor, nn

from aot.models.aot_family.attention import WIDTH
from aot.models.aot_family.family import AotFamily, IdentityBank, SlotLogits
from aot.models.aot_family.norms import ConvNorm
from aot.models.base import Tensors
from aot.models.catalog import Spec
from aot.models.layers import Conv, resize, size_of

_STRIDES = (16, 8, 4)


class SingleScale(AotFamily):
    """Blocks at stride 16 alone. Its features are the tokens, then the decoder's skips by falling stride."""

    KEY_RULES = (
        *AotFamily.KEY_RULES,
        (r"^blocks\.", "LSTT.layers."),
        (r"^tokens\.", "encoder_projector."),
        (r"^identity\.norm", "id_norm"),
        (r"^identity\.", "patch_wise_id_bank."),
        (r"^logits\.", "decoder.conv_out."),
        (r"^gather\.", "decoder.conv_in."),
        *((rf"^skips\.{index}", f"decoder.adapter_{stride}x") for index, stride in enumerate(_STRIDES)),
        *((rf"^refines\.{index}", f"decoder.conv_{stride}x") for index, stride in enumerate(_STRIDES)),
        (r"^(decoder\..*)\.norm\.", r"\1.gn."),
    )
    SCRATCH_PER_PIXEL = 300

    def __init__(self, spec: Spec, decoder_inputs: int, normed_identity: bool) -> None:
        super().__init__(spec)
        at_4, at_8, at_16, top = self.encoder.channels
        half = WIDTH // 2
        self.tokens = Conv(top, WIDTH)
        self.identity = IdentityBank(16, self.align_corners, normed_identity)
        self.gather = ConvNorm(decoder_inputs, WIDTH, 1)
        self.skips = nn.ModuleList([Conv(at_16, WIDTH), Conv(at_8, WIDTH), Conv(at_4, half)])
        self.refines = nn.ModuleList(
            [ConvNorm(WIDTH, WIDTH, 3), ConvNorm(WIDTH, half, 3), ConvNorm(half, half, 3)]
        )
        self.logits = SlotLogits(half)

    def adapt(self, maps: Tensors) -> Tensors:
        return (self.tokens(maps[3]), *(skip(x) for skip, x in zip(self.skips, maps[2::-1], strict=True)))

    def identities(self, masks: Tensor, slots: int) -> Sequence[Tensor]:
        return [self.identity(masks, slots)] * len(self.blocks)

    def decode(self, features: Tensors, x: Tensor, slots: int) -> Tensor:
        x = self.gather(x)
        for skip, refine in zip(features[1:], self.refines, strict=True):
            x = refine(resize(x, size_of(skip), self.align_corners).add_(skip))
        return self.logits(x, slots)
