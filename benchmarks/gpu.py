"""Check a CUDA card: run the GPU tests, then print each GPU figure beside its target.

Runs from a bare clone, with no weights, network or install of this project.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTS = ["tests/kernels/test_kernels_gpu.py", "tests/parity/test_parity.py", "tests/tracking/test_on_cuda.py"]
# Model, long-term entries, and the frames a second wanted of an H100.
TARGETS = [("deaott", 1, 300), ("r50-deaotl", 10, 120)]


def print_speeds(device: str, frames: int = 200) -> None:
    from aot import bench

    print(
        "| model | entries | frames a second | as a CUDA graph | target on an H100 |\n|---|---|---|---|---|"
    )
    for name, entries, target in TARGETS:
        model, work = bench.seeded_model(name, device), bench.Work(entries=entries, frames=frames)
        eager, replayed = (1 / bench.measure(model, work, cuda_graph=graph).median for graph in (False, True))
        print(f"| {name} | {entries} | {eager:.0f} | {replayed:.0f} | {target} |", flush=True)


def main() -> int:
    sys.path[:0] = [str(ROOT), str(ROOT / "kernels")]
    import pytest
    import torch

    from benchmarks import attention

    if not torch.cuda.is_available():
        sys.exit("This torch sees no CUDA device.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    status = pytest.main(["-m", "gpu", "-q", "-s", *(str(ROOT / test) for test in TESTS)])
    attention.main("cuda")
    print_speeds("cuda")
    return status


if __name__ == "__main__":
    sys.exit(main())
