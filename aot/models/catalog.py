"""The models we serve, a row each."""

from dataclasses import dataclass, replace
from typing import Literal

from aot.errors import ModelError
from aot.types import USUAL_FIT, WindowFit


@dataclass(frozen=True)
class Drive:
    """The checkpoint trained on YouTube-VOS and DAVIS, in the authors' model zoo."""

    id: str


@dataclass(frozen=True)
class Hub:
    repo_id: str
    revision: str
    filename: str = "model.safetensors"


@dataclass(frozen=True)
class Budget:
    """What a SAM 2.1 model spends on a frame. Sides are those of a whole frame, and of a view under zoom."""

    cpu_sides: tuple[int, int] = (512, 448)  # 28 tokens fill the encoder's windows of 14 and 7 exactly
    cuda_sides: tuple[int, int] = (1024, 1024)
    maps: int = 6
    """Past frames whose maps are remembered; the weights know six."""
    window_fit: WindowFit = USUAL_FIT
    keeps_whole: bool = False
    """Whether a mask that shrinks under zoom gives way to the candidate for the whole object."""
    cpu_precision: str = "fp32"
    """What precision "auto" is on a CPU that has the instructions for it."""
    exact_stages: int = 2
    """The encoder's first stages, which int8 leaves in fp32. They make most of its error, for little gain."""

    def sides_on(self, device_type: str) -> tuple[int, int]:
        return self.cuda_sides if device_type == "cuda" else self.cpu_sides


@dataclass(frozen=True)
class Spec:
    name: str
    family: Literal["AOT", "DeAOT", "Pyramid AOT", "SAM 2.1"]
    encoder: str
    layers: int
    long_term_gap: int | None
    source: Drive | Hub | None = None
    """Of the official weights."""
    budget: Budget | None = None
    weights_of: str | None = None
    """The model whose weights this one shares."""

    @property
    def kind(self) -> tuple[str, str]:
        """Models of one kind differ only in depth and width."""
        return self.family, self.encoder.partition("-")[0]

    @property
    def cpu_precision(self) -> str:
        return self.budget.cpu_precision if self.budget else "fp32"


def _sam(size: str, encoder: str, revision: str, budget: Budget) -> Spec:
    return Spec(
        f"sam2.1-{size}", "SAM 2.1", encoder, 4, None, Hub(f"facebook/sam2.1-hiera-{size}", revision), budget
    )


_TINY = _sam("tiny", "Hiera-T", "de431c4043854a71d8101e17995dfe596bf101a5", Budget(cpu_precision="bf16"))
_FAST = Budget(
    (320, 320),
    (512, 512),
    maps=3,
    window_fit=WindowFit(1.4, 0.6),
    keeps_whole=True,
    cpu_precision="int8",
    exact_stages=0,
)
"""At so small a side, even large objects need a window, and the network often settles on a part of one."""
_STEADY = Budget((512, 512))
"""Hiera-B+ loses objects at 448 that it keeps at 512, and Hiera-L's windows are of 16 tokens."""


FALLBACK_MODEL = CLICK_MODEL = "sam2.1-tiny"
"""What `auto` is until an AOT model is installed, and what turns clicks into masks."""

CATALOG = {
    spec.name: spec
    for spec in (
        Spec("aott", "AOT", "MobileNetV2", 1, None, Drive("1owPmwV4owd_ll6GuilzklqTyAd0ZvbCu")),
        Spec("aots", "AOT", "MobileNetV2", 2, None, Drive("1beU5E6Mdnr_pPrgjWvdWurKAIwJSz1xf")),
        Spec("aotb", "AOT", "MobileNetV2", 3, None, Drive("1hH-GOn4GAxHkV8ARcQzsUy8Ax6ndot-A")),
        Spec("aotl", "AOT", "MobileNetV2", 3, 5, Drive("1L1N2hkSPqrwGgnW9GyFHuG59_EYYfTG4")),
        Spec("r50-aotl", "AOT", "ResNet-50", 3, 5, Drive("1qJDYn3Ibpquu4ffYoQmVjg1YCbr2JQep")),
        Spec("r101-aotl", "AOT", "ResNet-101", 3, 5),
        Spec("swinb-aotl", "AOT", "Swin-B", 3, 5, Drive("192jCGQZdnuTsvX-CVra-KVZl2q1ZR0vW")),
        Spec("deaott", "DeAOT", "MobileNetV2", 1, None, Drive("1ThWIZQS03cYWx1EKNN8MIMnJS5eRowzr")),
        Spec("deaots", "DeAOT", "MobileNetV2", 2, None, Drive("1YwIAV5tBtn5spSFxKLBQBEQGwPHyQlHi")),
        Spec("deaotb", "DeAOT", "MobileNetV2", 3, None, Drive("1BHxsonnvJXylqHlZ1zJHHc-ymKyq-CFf")),
        Spec("deaotl", "DeAOT", "MobileNetV2", 3, 5, Drive("18elNz_wi9JyVBcIUYKhRdL08MA-FqHD5")),
        Spec("r50-deaotl", "DeAOT", "ResNet-50", 3, 5, Drive("1QoChMkTVxdYZ_eBlZhK2acq9KMQZccPJ")),
        Spec("swinb-deaotl", "DeAOT", "Swin-B", 3, 5, Drive("1g4E-F0RPOx9Nd6J7tU9AE1TjsouL4oZq")),
        Spec("r50-paot", "Pyramid AOT", "ResNet-50", 4, 5, Drive("1owKz8uS5lEiOH0j4fPtNaOUrirwYYECK")),
        Spec("swinb-paot", "Pyramid AOT", "Swin-B", 4, 5, Drive("1bDkpJvvVDcY8WPY_rMKB38Nnl47-YSf_")),
        _TINY,
        replace(_TINY, name="sam2.1-tiny-fast", budget=_FAST, weights_of=_TINY.name),
        _sam("small", "Hiera-S", "ee5bba1d82bb8749febdf90f45e84b687142ba03", Budget()),
        _sam("base-plus", "Hiera-B+", "b7320756a13354e7530a63935656d35b2f91a290", _STEADY),
        _sam("large", "Hiera-L", "665f8e2ad61cf5f53d65644ff27c8ee525124610", _STEADY),
    )
}

DEFAULT_DETECTOR = "detr"
_DETR = Hub("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b")

# What `auto` tries, in order: on a GPU the most accurate first, on a CPU the fastest.
AUTO_ORDER = {
    "cuda": (
        *("r50-deaotl", "swinb-deaotl", "deaotl", "deaotb", "deaots", "deaott", "r50-paot", "swinb-paot"),
        *("r50-aotl", "r101-aotl", "swinb-aotl", "aotl", "aotb", "aots", "aott"),
    ),
    "cpu": (
        *("deaott", "aott", "deaots", "aots", "deaotb", "aotb", "deaotl", "aotl", "r50-deaotl", "r50-aotl"),
        *("r101-aotl", "r50-paot", "swinb-deaotl", "swinb-aotl", "swinb-paot"),
    ),
}


def spec_of(name: str) -> Spec:
    if name not in CATALOG:
        raise ModelError(f"There is no model named {name!r}. The models are: {', '.join(CATALOG)}.")
    return CATALOG[name]


def uses_keyframes(name: str, device_type: str) -> bool:
    """What `keyframes="auto"` means.

    On a GPU the flow costs more than a step, and what the AOT family would lose has not been measured.
    """
    return device_type == "cpu" and name in CATALOG and CATALOG[name].family == "SAM 2.1"


def source_of(name: str) -> Drive | Hub | None:
    """Of the official weights of a model, or of the default detector."""
    return _DETR if name == DEFAULT_DETECTOR else spec_of(name).source


def has_click_weights(name: str) -> bool:
    """Whether a checkpoint of this model also fits the click model."""
    return name in CATALOG and CATALOG[name].encoder == CATALOG[CLICK_MODEL].encoder
