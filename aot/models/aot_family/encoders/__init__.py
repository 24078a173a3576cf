"""Image encoders. Each turns `[frames, height, width, 3]` into maps at strides 4, 8 and 16, and *top*."""

from collections.abc import Callable
from functools import partial

from aot.models.aot_family.encoders.mobilenet import MobileNetV2
from aot.models.aot_family.encoders.resnet import ResNet
from aot.models.aot_family.encoders.swin import SwinB

Encoder = MobileNetV2 | ResNet | SwinB

ENCODERS: dict[str, Callable[[], Encoder]] = {
    "MobileNetV2": MobileNetV2,
    "ResNet-50": partial(ResNet, (3, 4, 6)),
    "ResNet-101": partial(ResNet, (3, 4, 23)),
    "Swin-B": SwinB,
}
