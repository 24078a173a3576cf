"""Torch's settings that change a result, held at one value while any of our work runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_backends: Any = torch.backends
_FULL = ("ieee", "none")


class _Hold:
    """Settings are the whole process's: the first thread in sets them, and the last one out restores them.

    Each is an owner, a name, and the values that will do, of which the first is set.
    """

    def __init__(self, *settings: tuple[Any, str, tuple[Any, ...]]) -> None:
        self._settings, self._lock, self._holders = settings, threading.Lock(), 0
        self._theirs: list[tuple[Any, str, Any]] = []

    def __enter__(self) -> None:
        with self._lock:
            for owner, name, values in () if self._holders else self._settings:
                if (value := getattr(owner, name)) not in values:
                    self._theirs.append((owner, name, value))
                    setattr(owner, name, values[0])
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            while self._theirs and not self._holders:
                setattr(*self._theirs.pop())


_HOLDS = {
    "cuda": _Hold(
        (_backends.cudnn, "benchmark", (False,)),  # or a race of algorithms picks one, anew in each process
        (_backends.cudnn, "deterministic", (True,)),
        (_backends.cudnn.conv, "fp32_precision", _FULL),
        (_backends.cuda.matmul, "fp32_precision", _FULL),
        (_backends.cuda.matmul, "allow_fp16_accumulation", (False,)),
    ),
    "cpu": _Hold(
        (_backends.mkldnn.conv, "fp32_precision", _FULL), (_backends.mkldnn.matmul, "fp32_precision", _FULL)
    ),
}


@contextmanager
def fixed_numerics(device: torch.device) -> Iterator[None]:
    with _HOLDS[device.type], torch.autocast(device.type, enabled=False):
        yield
