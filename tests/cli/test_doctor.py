import re

from typer.testing import CliRunner

from aot_app.cli import app
from aot_kernels import tiled


def doctor(*arguments):
    run = CliRunner().invoke(app, ["doctor", *arguments])
    return run.exit_code, run.output


def test_a_sound_machine_is_described():
    code, said = doctor("--device", "cpu")
    assert code == 0
    for line in (r"torch +2\.\d+", r"device +cpu", "attention +tiled", "deaott step +In fp32"):
        assert re.search(rf"(?m)^ok +{line}", said), said


def test_a_kernel_that_gives_other_numbers_is_a_fault(monkeypatch):
    right = tiled.local_attention
    monkeypatch.setattr(tiled, "local_attention", lambda *arguments: right(*arguments).flip(1))
    code, said = doctor("--device", "cpu")
    assert code == 1 and re.search("(?m)^fault +aott step .* Do not trust", said), said


def test_a_device_that_is_not_there_is_a_fault_with_its_cause():
    code, said = doctor("--device", "cuda:63")
    assert code == 1 and re.search("(?m)^fault +device +There is no device cuda:63: ", said)
