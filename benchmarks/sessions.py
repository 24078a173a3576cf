"""Sessions opened, used and abandoned without a goodbye: the server's memory and open files as they go.

python -m benchmarks.sessions [--sessions 500]
"""

import argparse

import psutil

from aot.types import Size
from benchmarks.serving import Camera, Clip, workspace
from tests.service.server import Server, wait_for
from tests.service.work import metric


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=500)
    arguments = parser.parse_args()

    clip, flags = Clip(Size(144, 256)), ["--session-idle-seconds", 1]
    with workspace() as (folder, checkpoint), Server(folder, "--checkpoint", checkpoint, *flags) as server:
        process = psutil.Process(server.process.pid)
        print("| sessions | resident MiB | open files |\n|---|---|---|")
        for count in range(1, arguments.sessions + 1):
            camera = Camera(server, clip)
            camera.round_trip()
            camera.socket.close_socket()
            if count % max(arguments.sessions // 5, 1) == 0:
                wait_for(lambda: metric(server.http, "aot_bank_bytes") == 0, pause=0.3)
                print(f"| {count} | {process.memory_info().rss >> 20} | {process.num_fds()} |")


if __name__ == "__main__":
    main()
