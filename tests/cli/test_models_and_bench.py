import os
import subprocess
import sys


def run(*arguments, **environment):
    command = [sys.executable, "-m", "aot_app", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_an_added_model_is_listed_and_a_wrong_file_is_one_line(deaott_checkpoint, tmp_path):
    home = {"AOT_MODEL_DIR": str(tmp_path), "COLUMNS": "120"}
    wrong = run("models", "add", "aott", deaott_checkpoint, **home)
    assert wrong.returncode == 1 and wrong.stderr.count("\n") == 1 and "It looks like deaott" in wrong.stderr
    assert run("models", "add", "deaott", deaott_checkpoint, **home).returncode == 0
    rows = {
        line.split()[0]: line.split()[-1]
        for line in run("models", "list", **home).stdout.splitlines()
        if line.split()
    }
    assert (rows["deaott"], rows["aott"]) == ("yes", "never")


def test_bench_prints_a_row_whose_cost_follows_from_its_time():
    done = run("bench", "deaott", "--size", "96x64", "--entries", "3", "--frames", "2", "--device", "cpu")
    header, _, row = ([cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines())
    cells = dict(zip(header, row, strict=True))
    assert (cells["model"], cells["entries"]) == ("deaott", "3") and "×" in cells["baseline"]
    seconds, gflops = float(cells["median"]) / 1e3, float(cells["GFLOP/s"])
    assert (
        abs(float(cells["cost"]) - seconds * gflops) <= 0.5 + 0.0005 * gflops + 0.5 * seconds + 0.001
    )  # rounding
