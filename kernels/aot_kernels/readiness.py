"""Whether Triton's kernels can run on a device, and if not, why."""

import functools
import importlib.util
import logging
import os
import shutil
import sysconfig
from pathlib import Path

import torch

log = logging.getLogger("aot.kernels")


@functools.cache
def triton_obstacle(device: torch.device) -> str | None:
    """The cause and, where there is one, the fix. On a card it is also logged, once."""
    if device.type != "cuda":
        return f"Triton needs a CUDA card, not {device}."
    if obstacle := _unserved(device) or _failed_launch(device):
        log.warning("%s takes the tiled attention path, which is slower. %s", device, obstacle)
    return obstacle


def _unserved(device: torch.device) -> str | None:
    if torch.version.hip is not None or torch.cuda.get_device_capability(device) < (8, 0):
        return "The Triton kernels need an NVIDIA card of compute capability 8.0 or more."
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed. On Linux, run `pip install triton`."
    return None


def _failed_launch(device: torch.device) -> str | None:
    """Triton builds its launcher, in C, at first use. Only a launch shows that all it needs is there."""
    try:
        from aot_kernels.gpu.common import nothing

        with torch.cuda.device(device):
            nothing[(1,)]()
    except Exception as error:  # from an import, a compiler, a linker or the driver
        if missing := _missing_tools():
            return (
                f"Triton needs {' and '.join(missing)}. Install gcc and python3-dev (Debian, Ubuntu), or gcc "
                "and python3-devel (Fedora, RHEL)."
            )
        return f"Triton cannot launch a kernel: {type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return None


def _missing_tools() -> list[str]:
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    found = {
        "a C compiler": any(map(shutil.which, compilers)),
        "Python.h": Path(sysconfig.get_path("include"), "Python.h").is_file(),
    }
    return [tool for tool, there in found.items() if not there]
