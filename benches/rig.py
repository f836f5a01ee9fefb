"""A scratch repository, an instant model on loopback, and the clocks that the measures read."""

import functools
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass
class Call:
    stage: str
    messages: list[Json]
    at: float
    # What the program under test has used so far.
    cpu: float
    peak_mb: float
    reply: str = ""

    @property
    def prompt(self) -> str:
        return "".join(f"{message['role']}\n{message['content']}\n" for message in self.messages)


def cpu_seconds(pid: int) -> float:
    """Of all its threads, and of the children that it has waited for."""
    children = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]))
    clock_of_process = (~pid << 3) | 2
    return time.clock_gettime(clock_of_process) + children / os.sysconf("SC_CLK_TCK")


def peak_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@dataclass
class Bench:
    root: Path
    url: str = ""
    script: Callable[[Call], str] = lambda call: ""
    calls: list[Call] = field(default_factory=list)
    launched: float = 0
    process: subprocess.Popen[bytes] | None = None

    @property
    def env(self) -> dict[str, str]:
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root.parent),
            "CLK_PROVIDER": "openai",
            "CLK_OPENAI_MODEL": "instant",
            "CLK_OPENAI_ENDPOINT": self.url,
            "OPENAI_API_KEY": "sk-benchmark-00000000",
        }

    def git(self, *args: str) -> str:
        return subprocess.run(["git", *args], cwd=self.root, env=self.env, check=True, capture_output=True).stdout.decode()

    def put(self, path: str, content: str) -> None:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)

    def start(self, *command: str | Path, env: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
        self.calls, self.launched = [], time.perf_counter()
        with (self.root.parent / "output").open("w") as output:
            self.process = subprocess.Popen(
                command, cwd=self.root, env=self.env | (env or {}), stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        return self.process

    def run(self, *command: str | Path, env: dict[str, str] | None = None) -> float:
        """Returns the seconds that it took."""
        if self.start(*command, env=env).wait() != 0:
            raise SystemExit(f"{command} failed:\n{(self.root.parent / 'output').read_text()[-3000:]}")
        return time.perf_counter() - self.launched

    def answer(self, stage: str, request: Json) -> str:
        at, pid = time.perf_counter(), self.process.pid if self.process else os.getpid()
        call = Call(stage, request["messages"], at, cpu_seconds(pid), peak_mb(pid))
        self.calls.append(call)
        call.reply = self.script(call)
        return call.reply


def completion(text: str, streamed: bool) -> tuple[str, str]:
    usage = {"prompt_tokens": 100, "completion_tokens": 100, "total_tokens": 200}
    choice = {"index": 0, "finish_reason": "stop", "delta" if streamed else "message": {"role": "assistant", "content": text}}
    body = json.dumps({"id": "1", "created": 1, "model": "instant", "choices": [choice], "usage": usage})
    return ("text/event-stream", f"data: {body}\n\ndata: [DONE]\n\n") if streamed else ("application/json", body)


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that was killed on purpose is no news."""


@functools.cache
def scratch() -> tempfile.TemporaryDirectory[str]:
    """It is removed only at exit: for minutes after many deletions, ext4 is slow to make files."""
    # Not in /tmp, which is often in memory, where a sync costs nothing.
    return tempfile.TemporaryDirectory(prefix="clk-bench-", dir="/var/tmp")


@contextmanager
def bench(files: int = 0) -> Iterator[Bench]:
    home = tempfile.mkdtemp(dir=scratch().name)
    made = Bench(Path(home) / "project")

    class Model(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = made.answer(self.headers.get("X-Clk-Stage", ""), request)
            kind, body = completion(text, request.get("stream", False))
            self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())

    server = Server(("127.0.0.1", 0), Model)
    made.url = f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (Path(home) / ".gitconfig").write_text("[user]\nname=Owner\nemail=owner@example.com\n[maintenance]\nauto=false\n")
    made.root.mkdir()
    for number in range(files):
        made.put(f"d{number % 100}/f{number}.txt", f"{number}\n")
    made.git("init", "-q")
    made.git("add", "-A")
    made.git("commit", "-q", "--allow-empty", "-m", "Begin")
    if files:
        # git reads a file again for as long as it is no older than the index.
        time.sleep(1.1)
        made.git("status")
    os.sync()
    try:
        yield made
    finally:
        server.shutdown()
