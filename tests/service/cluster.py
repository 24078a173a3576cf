"""A real Ray cluster on loopback, in a process of its own, for tests and benchmarks."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

import psutil

ENV = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes Ray use loopback alone
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "disabled",
    "RAY_enable_metrics_collection": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_worker_register_timeout_seconds": "300",  # for a machine that is busy with other tests
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_niceness": "0",
    "OMP_NUM_THREADS": "1",
}
"""For the cluster, and for a server that joins it."""


class Cluster:
    def __init__(self, process):
        self.process = process
        self.address = self._answer()

    def add_node(self):
        """With one CPU, and so room for one worker."""
        print(file=self.process.stdin, flush=True)
        self._answer()

    def _answer(self):
        line = self.process.stdout.readline().strip()
        assert line, "the cluster did not start"
        return line


@contextmanager
def local_cluster(**more_env):
    """Starts with one node."""
    with TemporaryDirectory(prefix="ray-") as folder:  # short, for the sake of socket paths
        command = [sys.executable, __file__]
        env = {**os.environ, **ENV, **more_env, "TMPDIR": folder, "RAY_TMPDIR": folder}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
        ) as process:
            try:
                yield Cluster(process)
            finally:
                family = [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]
                for member in family:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def _serve():
    import ray.cluster_utils
    from ray._private.node import Node

    # Even with the dashboard and usage statistics off, Ray's API server asks the cloud's metadata addresses
    # where it is running, and reports that statistics are off. Actors do not need it.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *_, **__: None

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20}
    head = {
        **node,
        "include_dashboard": False,
        "no_monitor": True,
        "include_log_monitor": False,
    }
    cluster = ray.cluster_utils.Cluster(initialize_head=True, head_node_args=head, enable_token_auth=False)
    print(cluster.address, flush=True)
    for _ in sys.stdin:
        cluster.add_node(**node)
        print("added", flush=True)


if __name__ == "__main__":
    _serve()
