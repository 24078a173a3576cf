"""Replays the Dockerfile's CPU target without a Docker engine, and tries the result as a container.

    sudo .venv/bin/python docker/replay.py

Needs debootstrap and bubblewrap. Everything happens in one temporary folder, where a minimal Debian with
its own Python 3.11 stands in for python:3.11-slim-bookworm.
"""

import argparse
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

import numpy as np
import PIL.Image
import psutil
from stages import Builder, Image

from aot.models.catalog import FALLBACK_MODEL
from aot_app.client import Client

PROJECT = Path(__file__).resolve().parent.parent
PATIENCE = 300
LAST_FRAME = 5


def check(holds: bool, claim: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {claim}")
    print(f"ok: {claim}", flush=True)


def run_job(client: Client, clip: Path) -> str:
    subprocess.run([sys.executable, PROJECT / "examples/make_clip.py", clip], check=True)
    job = client.jobs.create(clip / "clip.mp4", model=FALLBACK_MODEL, max_size=256)
    client.jobs.label(job.id, 0, clip / "mask.png")
    client.jobs.track(job.id, end=LAST_FRAME)
    client.jobs.wait(job.id)
    found = next(client.jobs.results(job.id, LAST_FRAME)).labels() > 0
    true = np.asarray(PIL.Image.open(sorted((clip / "truth").iterdir())[LAST_FRAME])) > 0
    iou = (found & true).sum() / (found | true).sum()
    check(iou > 0.8, f"a job tracks the example clip with the baked model (IoU {iou:.2f})")
    client.jobs.download(job.id, "overlay.mp4", clip / "overlay.mp4")
    check((clip / "overlay.mp4").read_bytes()[4:8] == b"ftyp", "it makes an overlay")
    return job.id


def try_container(image: Image, folder: Path) -> None:
    serve = image.commands["ENTRYPOINT"] + image.commands["CMD"]
    keyless = subprocess.run(
        image.command(serve, {}, ["--unshare-net"]), capture_output=True, text=True, timeout=PATIENCE
    )
    check(keyless.returncode != 0 and "AOT_API_KEYS" in keyless.stderr, "it refuses to start without a key")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    key = secrets.token_hex()
    env = {"AOT_HOST": "127.0.0.1", "AOT_PORT": str(port), "AOT_API_KEYS": f"me:{key}", "HF_HUB_OFFLINE": "1"}
    env |= {name: os.environ[name] for name in ["OMP_NUM_THREADS"] if name in os.environ}

    def healthy() -> bool:
        command = image.command(image.commands["HEALTHCHECK"], env, [])
        return subprocess.run(command, capture_output=True).returncode == 0

    check(not healthy(), "the health check fails while nothing serves")
    job_id = None
    for _ in range(2):
        container = subprocess.Popen(image.command(serve, env, []))
        try:
            deadline = time.monotonic() + PATIENCE
            while not healthy() and container.poll() is None and time.monotonic() < deadline:
                time.sleep(1)
            check(healthy(), "the health check passes")
            processes = psutil.Process(container.pid).children(recursive=True)
            check(all(0 not in process.uids() for process in processes), "no process in it is root's")
            with Client(f"http://127.0.0.1:{port}", key=key) as client:
                if job_id is None:
                    job_id = run_job(client, folder / "clip")
                else:
                    check(client.jobs.get(job_id).status == "done", "the job is still there after a restart")
            processes[0].send_signal(signal.SIGTERM)  # process 1, as `docker stop` does
            check(container.wait(10) == 0, "SIGTERM stops it with exit code 0, within Docker's ten seconds")
        finally:
            if container.poll() is None:
                for process in psutil.Process(container.pid).children():
                    process.kill()  # the end of process 1 ends the rest
                container.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    many = {"action": "append", "default": []}
    parser.add_argument("--build-arg", **many, metavar="NAME=VALUE")
    parser.add_argument("--env", **many, metavar="NAME", help="a variable of yours for the build")
    parser.add_argument("--lend", **many, metavar="PATH", help="a file or folder for the build to read")
    parser.add_argument("--base", type=Path, help="a Debian folder to keep between runs; made if missing")
    args = parser.parse_args()
    if os.geteuid() or not all(map(which, ["bwrap", "debootstrap"])):
        parser.error("run this as root, with bubblewrap and debootstrap installed")

    options = [word for path in args.lend for word in ("--ro-bind", path, path)]
    options += [word for name in args.env for word in ("--setenv", name, os.environ[name])]
    arguments = {"MODELS": FALLBACK_MODEL} | dict(pair.split("=", 1) for pair in args.build_arg)
    with TemporaryDirectory(prefix="aot-replay-") as name:
        folder = Path(name)
        base = args.base or folder / "debian"
        if not base.exists():
            packages = "--include=python3-venv,python-is-python3,ca-certificates"
            subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", base], check=True)
        image = Builder(PROJECT, folder, base, arguments, options).build("cpu")
        subprocess.run(["du", "--summarize", "--human-readable", image.root], check=True)
        try_container(image, folder)


if __name__ == "__main__":
    main()
