"""What a live session holds in memory, by model and frame size, as Markdown tables. It needs no GPU.

    python benchmarks/sizing.py [MODEL ...]

Options are the defaults.
"""

import argparse

import torch

import aot
from aot.bench import seeded_model
from aot.models.base import Model
from aot.models.catalog import CATALOG
from aot.models.sam2 import Sam2
from aot.tracking.banks import bank_bytes
from aot.types import Size

MIB, GIB = 1 << 20, 1 << 30
SIZES = {"360p": Size(360, 640), "480p": Size(480, 854), "1080p": Size(1080, 1920), "4K": Size(2160, 3840)}
CARDS_GIB = (16, 24, 80)
CUDA_CONTEXT = GIB
"""Assumed: what the driver and torch take before a worker counts its free memory."""
BUDGET = 0.9
"""The part of a GPU's free memory that a worker of `aot serve` gives out."""


class TrackerOnCuda(aot.Tracker):
    """Reserves as on a GPU, where frames may be encoded in batches."""

    frame_batch = 4


def banks(model: Model, size: Size) -> int:
    tracker = aot.Tracker(model)
    return bank_bytes(tracker._new_stepper(size).layout, 1, tracker._allocator.first_capacity, torch.float16)


def print_table(head: list[str], rows: list[tuple[str, list[str]]]) -> None:
    """Models whose figures are the same share a row."""
    names: dict[tuple[str, ...], list[str]] = {}
    for name, cells in rows:
        names.setdefault(tuple(cells), []).append(name)
    lines = [["model", *head], ["---", *["---:"] * len(head)]]
    lines += [[", ".join(models), *cells] for cells, models in names.items()]
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(CATALOG))
    on_cpu, on_gpu = [], []
    for name in parser.parse_args().models:
        model = seeded_model(name)
        needs = [aot.Tracker(model).memory_need(size) for size in SIZES.values()]
        cells = [
            " / ".join(f"{amount / MIB:,.0f}" for amount in (banks(model, size), *need))
            for size, need in zip(SIZES.values(), needs, strict=True)
        ]
        on_cpu.append((name, cells))

        max_size = model.spec.budget.sides_on("cuda")[1] if isinstance(model, Sam2) else "auto"
        in_fp32 = seeded_model(name, precision="fp32", plain=True)  # "auto" depends on this CPU
        weights = sum(tensor.nbytes for tensor in in_fp32.state_dict().values())
        needs = [
            TrackerOnCuda(model, max_size=max_size).memory_need(SIZES[size]) for size in ("480p", "1080p")
        ]
        rooms = [BUDGET * (card * GIB - CUDA_CONTEXT) - weights for card in CARDS_GIB]
        cells = [" / ".join(f"{(room - scratch) // held:,.0f}" for held, scratch in needs) for room in rooms]
        on_gpu.append((name, cells))

    print("MiB a session on a CPU: banks / held / scratch\n")
    print_table(list(SIZES), on_cpu)
    print("On a GPU, derived: at 480p / at 1080p\n")
    print_table([f"sessions in {card} GiB" for card in CARDS_GIB], on_gpu)


if __name__ == "__main__":
    main()
