"""Runs or compiles the Triton kernels with no GPU, and prints a JSON report.

Triton decides at import whether it interprets, so each job needs a process of its own.
"""

import json
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from aot_kernels import gpu
from aot_kernels.gpu.common import Card
from tests.kernels.cases import AWKWARD, model_case

CARDS = {80: Card(108, 163 * 1024, 128), 86: Card(82, 99 * 1024, 128), 90: Card(132, 227 * 1024, 256)}


def interpret():
    return {name: case.error("triton") for name, case in AWKWARD.items()}


def compile_for(capability, dtype, *names):
    """For each call, the share of the card's shared memory that it takes, and whether it uses tensor cores.

    The real launch code runs, so its tiles and Triton's specialisation of its arguments are those of a card.
    """
    card, compiled = CARDS[int(capability)], []
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: GPUTarget("cuda", int(capability), 32),
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
        )
    )
    gpu.bank.card_of = lambda device: card
    launch = triton.JITFunction.run
    triton.JITFunction.run = lambda *args, **kwargs: compiled.append(
        launch(*args, **kwargs | {"warmup": True})
    )

    report = {}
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
    job = {"interpret": interpret, "compile": compile_for}[sys.argv[1]]
    print(json.dumps(job(*sys.argv[2:])))
