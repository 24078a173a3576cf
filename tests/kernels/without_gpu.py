"""Runs or compiles the Triton kernels with no GPU, and prints a JSON report.

Triton decides at import whether it interprets, so each job needs a process of its own.
"""

import json
import math
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from aot_kernels import gpu
from aot_kernels.gpu.common import Card
from tests.kernels.cases import AWKWARD, Norm, model_case

CARDS = {80: Card(108, 163 * 1024, 128), 86: Card(82, 99 * 1024, 128), 90: Card(132, 227 * 1024, 256)}


def interpret():
    return {name: case.error("triton") for name, case in AWKWARD.items()}


def compiling_for(capability):
    """Launches then compile, with the tiles and the specialisation of arguments that the card would get."""
    card, compiled = CARDS[int(capability)], []
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: GPUTarget("cuda", int(capability), 32),
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
        )
    )
    gpu.bank.card_of = gpu.norm.card_of = lambda device: card
    launch = triton.JITFunction.run
    triton.JITFunction.run = lambda *args, **kwargs: compiled.append(
        launch(*args, **kwargs | {"warmup": True})
    )
    return card, compiled


def norm_for(capability):
    """The programs of the decoder's largest GroupNorm at 480p, and the card's processors."""
    card, compiled = compiling_for(capability)
    grids, launch = [], triton.JITFunction.run
    triton.JITFunction.run = lambda *args, **kwargs: grids.append(kwargs["grid"]) or launch(*args, **kwargs)
    for activation in ("relu", "gelu"):
        gpu.group_norm(*Norm(121, 213, 128, 8, dtype=torch.float16).inputs(), 1e-5, activation)
    assert all(kernel.asm["cubin"] for kernel in compiled)
    return min(map(math.prod, grids)), card.processors


def compile_for(capability, dtype, *names):
    """For each call, the share of the card's shared memory that it takes, and if it uses tensor cores."""
    (card, compiled), report = compiling_for(capability), {}
    for name in names:
        case = model_case(name, getattr(torch, dtype))
        compiled.clear()
        getattr(gpu, case.op.__name__)(*case.inputs(), **case.options)
        report[name] = {
            "shared_memory": max(kernel.metadata.shared for kernel in compiled) / card.shared_memory,
            "tensor_cores": "mma" in compiled[0].asm["ptx"],
        }
    return report


if __name__ == "__main__":
    job = {"interpret": interpret, "compile": compile_for, "norm": norm_for}[sys.argv[1]]
    print(json.dumps(job(*sys.argv[2:])))
