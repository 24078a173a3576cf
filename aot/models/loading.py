"""`aot.load`: a model by name, on a device, in a precision."""

import logging
from functools import cache, partial
from os import PathLike
from pathlib import Path

from aot.errors import ModelError
from aot.models import checkpoints, weights
from aot.models.base import Model
from aot.models.catalog import CLICK_MODEL, FALLBACK_MODEL, has_click_weights, spec_of
from aot.models.devices import needs_fp32_twin, pick_device, pick_dtype

log = logging.getLogger("aot")


def load(
    name: str = "auto",
    checkpoint: str | PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "auto",
    *,
    download: bool = True,
) -> Model:
    """Load a model once, to share among any number of trackers.

    Args:
        name: A name from `aot models list`. "auto" is the model that `checkpoint` fits, or else the best
            installed AOT model for the device, or else SAM 2.1 tiny.
        checkpoint: A file of weights to use in place of the installed one.
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where there is one.
        precision: "fp32", "fp16", "bf16", "int8", or "auto": fp16 on CUDA, and on a CPU the model's own,
            or else fp32.
        download: Whether to download a model that is not installed.
    """
    where = pick_device(device)
    path = None if checkpoint is None else Path(checkpoint).expanduser()
    spec = (
        checkpoints.identify(path) if path and name == "auto" else spec_of(weights.resolve(name, where.type))
    )
    dtype = pick_dtype(precision, where, spec)
    if path is None:
        if name == "auto" and spec.name == FALLBACK_MODEL:
            log.warning(
                "Using %s. `aot models pull deaott` gets a faster model, "
                "which tracks ten objects for the price of one.",
                FALLBACK_MODEL,
            )
        if not download and not weights.is_installed(spec.name):
            raise ModelError(f"{spec.name} is not installed. Run `aot models pull {spec.name}`.")
        path = weights.pull(spec.name)
    model = checkpoints.load_checkpoint(spec, path)
    model.place(where, dtype)
    model.checkpoint = path
    if precision == "auto" and where.type == "cpu":
        model.default_precision = spec.cpu_precision
    if needs_fp32_twin(precision, where, spec):
        model.fp32_twin = cache(partial(load, spec.name, path, str(where), "fp32"))
        if checkpoint is not None:  # now, since the caller may delete or overwrite the file
            model.fp32_twin()
    return model


def click_model_beside(model: Model) -> Model:
    """The model that turns clicks and boxes into masks where `model` tracks: that model itself, if it can.

    It has the same device, precision and, where they fit, weights. Where the model has a twin in fp32 it
    runs so, since a first mask is worth its few milliseconds.
    """
    if model.name == CLICK_MODEL:
        return model.in_fp32()
    checkpoint = model.checkpoint if has_click_weights(model.name) else None
    return load(CLICK_MODEL, checkpoint, str(model.device), "fp32" if model.fp32_twin else model.precision)
