"""A Ray cluster on loopback, and a relay to it that can be cut."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

TOKEN = "dummy-ray-token-5f1c09e7b2"
DASHBOARD, HEAD_AGENT, WORKER_AGENT = 8265, 52365, 52366
ADDRESS = f"http://127.0.0.1:{DASHBOARD}"
PATIENCE_S = 600


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not holds():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.2)


def api(path: str, method: str = "GET") -> Any:
    request = urllib.request.Request(f"{ADDRESS}/api/{path}", None, {"Authorization": f"Bearer {TOKEN}"}, method=method)
    with urllib.request.urlopen(request, timeout=PATIENCE_S) as answer:
        return json.load(answer)


@contextlib.contextmanager
def running(folder: Path) -> Iterator[None]:
    """Some of Ray's start-up limits are fixed, and a loaded machine can miss them."""
    for attempt in range(3):
        home = folder / str(attempt)
        home.mkdir()
        try:
            if start(home):
                yield
                return
        finally:
            # Nothing may write to the folder while it is removed.
            kill_those_with(f"HOME={home}")
    raise SystemExit("Ray did not start")


def lose_worker() -> None:
    kill_those_with("NODE=worker")
    wait_until("the worker's agent is gone", lambda: not listens(WORKER_AGENT))


def kill_those_with(variable: str) -> None:
    """The processes to which `start` gave it. No others are in sight of this PID namespace."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if variable.encode() in (process / "environ").read_bytes().split(b"\0"):
                os.kill(int(process.name), signal.SIGKILL)


def start(folder: Path) -> bool:
    """The head has no CPU to give. The worker has two, and a GPU in name only."""
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        # A loaded machine must not pass for a dead node, or for one that is out of memory.
        "RAY_health_check_failure_threshold": "1000",
        "RAY_agent_register_timeout_ms": str(PATIENCE_S * 1000),
        "RAY_raylet_start_wait_time_s": str(PATIENCE_S),
        "RAY_worker_register_timeout_seconds": str(PATIENCE_S),
        "RAY_DASHBOARD_STARTUP_TIMEOUT_S": str(PATIENCE_S),
        "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": str(PATIENCE_S),
        "RAY_memory_monitor_refresh_ms": "0",
        "RAY_enable_worker_prestart": "0",
    }
    common = "--disable-usage-stats --node-ip-address=127.0.0.1 --object-store-memory=80000000"
    nodes = {
        "head": "--head --port=6379 --num-cpus=0 --num-gpus=0 --include-dashboard=true",
        "worker": f"--address=127.0.0.1:6379 --num-cpus=2 --num-gpus=1 --dashboard-agent-listen-port={WORKER_AGENT}",
    }
    for name, options in nodes.items():
        log = folder / f"{name}.log"
        with log.open("w") as output:
            words = ["ray", "start", *common.split(), *options.split()]
            started = subprocess.run(words, env=env | {"NODE": name}, stdout=output, stderr=output, check=False)
        if started.returncode != 0:
            print(log.read_text(), flush=True)
            return False
    wait_until("the cluster listens", lambda: all(map(listens, (DASHBOARD, HEAD_AGENT, WORKER_AGENT))))
    return True


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Relay:
    """Another address of the dashboard. While it is cut, it hangs up on every caller."""

    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.is_cut, self.hang_ups = False, 0
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self) -> None:
        while True:
            caller, dashboard = self.listener.accept()[0], socket.create_connection(("127.0.0.1", DASHBOARD))
            for ends in ((caller, dashboard), (dashboard, caller)):
                threading.Thread(target=self.copy, args=ends, daemon=True).start()

    def copy(self, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 16):
                if self.is_cut:
                    self.hang_ups += 1
                    break
                sink.sendall(chunk)
        for side in (source, sink):
            with contextlib.suppress(OSError):
                side.shutdown(socket.SHUT_RDWR)
