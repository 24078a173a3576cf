"""The Triton kernels with no GPU: run in the interpreter, and compiled for real cards."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kernels.cases import AWKWARD, MODELS

ROOT = Path(__file__).parents[2]
WIDEST = ["local pyramid", "bank pyramid"]


def without_gpu(*arguments, interpret):
    done = subprocess.run(
        [sys.executable, "-m", "tests.kernels.without_gpu", *map(str, arguments)],
        env=os.environ | {"TRITON_INTERPRET": str(int(interpret)), "PYTHONPATH": str(ROOT / "kernels")},
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_interpreted_kernels_match_the_reference():
    errors = without_gpu("interpret", interpret=True)
    assert {name: errors[name] for name, case in AWKWARD.items() if not errors[name] <= case.tolerance} == {}


@pytest.mark.parametrize(
    ("capability", "dtype", "names"),
    [
        pytest.param(80, "float16", list(MODELS), id="A100"),
        pytest.param(90, "float16", list(MODELS), id="H100"),
        pytest.param(86, "float16", WIDEST, id="least shared memory"),
        pytest.param(86, "float32", WIDEST, id="least shared memory, fp32"),
        pytest.param(90, "bfloat16", WIDEST, id="H100, bf16"),
    ],
)
def test_kernels_compile_and_fit_the_card(capability, dtype, names):
    report = without_gpu("compile", capability, dtype, *names, interpret=False)
    for name in names:
        assert report[name]["tensor_cores"], name
        assert 0 < report[name]["shared_memory"] <= 1, name


@pytest.mark.parametrize("capability", [80, 90])
def test_group_norm_compiles_and_fills_the_card(capability):
    programs, processors = without_gpu("norm", capability, interpret=False)
    assert programs >= processors
