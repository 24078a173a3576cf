"""Why a CUDA card cannot be used, in words that name the fix."""

import os
import re
import shutil

import torch

_OTHER_TORCH = "install a torch that is built for it (https://pytorch.org/get-started/locally)"


def is_present() -> bool:
    """Whether the machine has a card that the user has not hidden, whether or not torch can use it."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and (torch.cuda.device_count() > 0 or shutil.which("nvidia-smi") is not None)


def obstacle(index: int) -> str | None:
    """What keeps torch from running on this card, if anything."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is built without CUDA. To use an NVIDIA card, {_OTHER_TORCH}."
    if not torch.cuda.is_available():
        return _why_cuda_fails()
    if index >= (count := torch.cuda.device_count()):
        return f"this torch sees {count} CUDA devices."
    capability, built_for = torch.cuda.get_device_capability(index), torch.cuda.get_arch_list()
    if torch.version.hip is None and built_for and not any(_runs(code, capability) for code in built_for):
        return (
            f"{torch.cuda.get_device_name(index)} is sm_{capability[0]}{capability[1]}, and torch "
            f"{torch.__version__} has kernels for {', '.join(built_for)} only. To use it, {_OTHER_TORCH}."
        )
    return None


def _why_cuda_fails() -> str:
    """`is_available` keeps the reason to itself, and starting CUDA gives it."""
    reason = "torch sees no card"
    try:
        torch.cuda.init()
    except RuntimeError as error:
        reason = re.split(r"\.\s|\n", str(error))[0]
    if "driver" in reason and "too old" in reason:
        return (
            f"the NVIDIA driver is too old for this torch's CUDA {torch.version.cuda}. Update the driver, "
            f"or see which CUDA version `nvidia-smi` shows and {_OTHER_TORCH}."
        )
    return (
        f"CUDA does not start ({reason}). Check that `nvidia-smi` lists the card; a container needs --gpus."
    )


def _runs(code: str, capability: tuple[int, int]) -> bool:
    """Machine code (sm_86) runs on later cards of its generation, and PTX (compute_86) on all later ones."""
    built_for = divmod(int(re.sub(r"\D", "", code)), 10)
    return built_for <= capability and (code.startswith("compute") or built_for[0] == capability[0])
