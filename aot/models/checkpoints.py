"""From a checkpoint file in its official format to a network holding those weights."""

import argparse
import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import safetensors.torch
import torch
from torch import Tensor

from aot.errors import ModelError
from aot.models.aot_family.gated import DeAot
from aot.models.aot_family.lstt import Aot
from aot.models.aot_family.pyramid import PyramidAot
from aot.models.base import Model
from aot.models.catalog import CATALOG, Spec
from aot.models.sam2 import Sam2

State = dict[str, Tensor]

_WRAPPERS = ("state_dict", "model_state_dict", "model")
_WRAPPING = re.compile(r"^(?:module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
"""What data parallelism puts before a key, and `torch.compile` before any part of one."""

_FAMILIES: dict[str, Callable[[Spec], Model]] = {
    "AOT": Aot,
    "DeAOT": DeAot,
    "Pyramid AOT": PyramidAot,
    "SAM 2.1": Sam2,
}


def skeleton(spec: Spec) -> Model:
    """The network without weights: it cannot run until `fill` gives it some."""
    with torch.device("meta"):
        model = _FAMILIES[spec.family](spec)
    model.name = spec.name
    return model


def fill(model: Model, weights: State) -> Model:
    """Give a skeleton its fp32 weights, under its own names."""
    model.load_state_dict(weights, assign=True)
    return model.eval().requires_grad_(False)


def load_checkpoint(spec: Spec, path: Path) -> Model:
    """The network on the CPU in fp32, not yet placed."""
    state = read_state(path)
    faults = _faults(spec, state)
    alike = _models_of(state) if faults else _best_fits(state, spec)
    if CATALOG[spec.weights_of or spec.name] not in alike:
        more = f" ({len(faults) - 1} more tensors do not fit)" if len(faults) > 1 else ""
        cause = f"{faults[0]}{more}" if faults else "it holds more layers"
        hint = f" It looks like {' or '.join(other.name for other in alike)}." if alike else ""
        raise ModelError(f"{path} is not a checkpoint of {spec.name}: {cause}.{hint}")

    weights, digest = {}, hashlib.sha256()
    for key, (name, _) in sorted(_wanted(spec).items()):
        weights[name] = state[key].detach().float().contiguous()
        if not weights[name].isfinite().all():
            raise ModelError(f"{path} is damaged: tensor {key} holds values that are not finite.")
        digest.update(key.encode())
        digest.update(weights[name].numpy().data)
    model = fill(skeleton(spec), weights)
    model.weights_hash = digest.hexdigest()
    return model


def identify(path: Path) -> Spec:
    """The one model that a file can be."""
    alike = _models_of(read_state(path))
    if len(alike) != 1:
        which = f"could be {' or '.join(spec.name for spec in alike)}" if alike else "fits none of our models"
        raise ModelError(f"{path} {which}. Name its model.")
    return alike[0]


def read_state(path: Path) -> State:
    if not path.is_file():
        raise ModelError(f"There is no checkpoint file at {path}.")
    content: object
    try:
        if path.suffix == ".safetensors":
            content = safetensors.torch.load_file(path)
        else:
            with torch.serialization.safe_globals([argparse.Namespace, SimpleNamespace]):  # plain records
                content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # a damaged pickle or archive can raise nearly anything
        raise ModelError(
            f"{path} cannot be read as a checkpoint: it is cut short, is another kind of file, "
            f"or holds more than tensors and plain values ({type(error).__name__})."
        ) from error
    if isinstance(content, dict):
        content = next((content[key] for key in _WRAPPERS if isinstance(content.get(key), dict)), content)
    if not isinstance(content, dict):
        raise ModelError(f"{path} holds a {type(content).__name__}, not a state dict.")
    return {_WRAPPING.sub("", str(key)): x for key, x in content.items() if isinstance(x, Tensor)}


@cache
def _wanted(spec: Spec) -> dict[str, tuple[str, torch.Size]]:
    """For each checkpoint key that the model reads, our name for it and its shape."""
    model = skeleton(spec)
    rules = [(re.compile(pattern), replacement) for pattern, replacement in model.key_rules()]
    wanted = {}
    for name, tensor in model.state_dict().items():
        key = name
        for pattern, replacement in rules:
            key = pattern.sub(replacement, key)
        wanted[key] = name, tensor.shape
    return wanted


def _faults(spec: Spec, state: State) -> list[str]:
    faults = []
    for key, (_, shape) in _wanted(spec).items():
        if key not in state:
            faults.append(f"tensor {key} is missing")
        elif state[key].shape != shape:
            faults.append(f"tensor {key} has shape {list(state[key].shape)}, not {list(shape)}")
    return faults


def _models_of(state: State) -> list[Spec]:
    """Tries the small models first, since each try builds a skeleton."""
    for spec in sorted(CATALOG.values(), key=lambda spec: spec.layers):
        if not _faults(spec, state):
            return _best_fits(state, spec)
    return []


def _best_fits(state: State, fit: Spec) -> list[Spec]:
    """Of a model that the tensors fit and its kin, those that read the most of them.

    A deeper model's file holds every tensor of a shallower one, and would run as it, badly.
    """
    kin = [spec for spec in CATALOG.values() if spec.kind == fit.kind and not spec.weights_of]
    fits = [spec for spec in kin if not _faults(spec, state)]
    most = max(len(_wanted(spec)) for spec in fits)
    return [spec for spec in fits if len(_wanted(spec)) == most]
