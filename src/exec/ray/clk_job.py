"""What a Ray job of clk's runs: one shell line, in a private copy of the tree that lies beside this file.

usage: clk_job.py SECONDS HEAD_BYTES TAIL_BYTES LINE

Its last line is a report for clk. Ray's own log cannot serve as one: it has lines of Ray's, has no bound, and cannot
be fetched once it holds a byte that is not UTF-8. The time limit is kept here, so that it holds while clk is down.
"""

import codecs
import contextlib
import ctypes
import io
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections import OrderedDict
from pathlib import Path

REPORT = "clk-report: "
SHOWN_BYTES = 1 << 20
MAX_LINE_CHARS = 64 << 10
MAX_BYTES_PER_PATTERN = 128 << 10
# As `printable` in text.rs: escape sequences, control codes and bidirectional overrides.
UNPRINTABLE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]"
)
TERM_TO_KILL_S = 3
GIVE_UP_S = 30
PR_SET_CHILD_SUBREAPER = 36


def show(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


class Matches:
    """The distinct texts that one pattern matches, as in matches.rs."""

    def __init__(self, pattern: str) -> None:
        self.pattern = re.compile(pattern)
        # In the order in which they were last seen.
        self.times: OrderedDict[str, int] = OrderedDict()
        self.size = 0

    def search(self, lines: str) -> None:
        for match in self.pattern.finditer(lines):
            text = match.group()
            if text not in self.times:
                self.size += len(text.encode())
            self.times[text] = self.times.pop(text, 0) + 1
            while self.size > MAX_BYTES_PER_PATTERN:
                oldest, _ = self.times.popitem(last=False)
                self.size -= len(oldest.encode())

    def report(self) -> list[dict[str, object]]:
        return [{"text": text, "times": times} for text, times in self.times.items()]


class Output:
    """Keeps the head and the tail, searches all of it, and copies the beginning to Ray's log for whoever watches."""

    def __init__(self, head: int, tail: int, patterns: list[str]) -> None:
        self.head = head
        self.tail = tail
        self.kept = bytearray()
        self.left_out = 0
        self.matches = [Matches(pattern) for pattern in patterns]

    def read_all(self, pipe: io.FileIO) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        unfinished = ""
        while chunk := pipe.read(1 << 16):
            text = decoder.decode(chunk)
            if len(self.kept) + self.left_out < SHOWN_BYTES:
                show(text)
            self.keep(chunk)
            lines, _, unfinished = (unfinished + text).rpartition("\n")
            self.search(lines)
            if len(unfinished) > MAX_LINE_CHARS:
                self.search(unfinished)
                unfinished = ""
        self.search(unfinished)

    def keep(self, chunk: bytes) -> None:
        self.kept += chunk
        excess = max(0, len(self.kept) - self.head - self.tail)
        del self.kept[self.head : self.head + excess]
        self.left_out += excess

    def search(self, lines: str) -> None:
        printable = UNPRINTABLE.sub("", lines)
        for matches in self.matches:
            matches.search(printable)


def unpack(folder: Path) -> None:
    """Ray's own unpacking would turn links into files, and share the folder between jobs."""
    folder.mkdir()
    with zipfile.ZipFile(Path(__file__).with_name("tree.zip")) as tree:
        for entry in tree.infolist():
            path, mode = folder / entry.filename, entry.external_attr >> 16
            path.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISLNK(mode):
                path.symlink_to(os.fsdecode(tree.read(entry)))
            else:
                path.write_bytes(tree.read(entry))
                path.chmod(stat.S_IMODE(mode))


def environment(temp: Path) -> dict[str, str]:
    temp.mkdir()
    # A command that calls ray.init() must be free to name a working_dir, which Ray refuses if its job has one.
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")) | {"runtime_env": {}}
    return {**os.environ, "TMPDIR": str(temp), "RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps(job)}


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for file in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            state, parent = (file / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                children.setdefault(int(parent), []).append(int(file.name))
    found = [os.getpid()]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def signal_all(number: signal.Signals) -> None:
    for pid in descendants():
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def end_all(grace_s: float) -> None:
    began = time.monotonic()
    signal_all(signal.SIGTERM)
    while descendants() and time.monotonic() - began < GIVE_UP_S:
        if time.monotonic() - began >= grace_s:
            signal_all(signal.SIGKILL)
        time.sleep(0.02)


def run(line: str, scratch: Path, seconds: int, output: Output) -> int | None:
    """The exit code as a shell gives it, or None if the time ran out."""
    unpack(scratch / "tree")
    # It stays in this process group, which Ray kills if it loses the job.
    shell = subprocess.Popen(
        [shutil.which("bash", path="/bin:/usr/bin") or "/bin/sh", "-c", line],
        bufsize=0,
        cwd=scratch / "tree",
        env=environment(scratch / "tmp"),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    reader = threading.Thread(target=output.read_all, args=[shell.stdout], daemon=True)
    reader.start()
    try:
        code = shell.wait(seconds)
        end_all(0)
        return code if code >= 0 else 128 - code
    except subprocess.TimeoutExpired:
        end_all(TERM_TO_KILL_S)
        return None
    finally:
        reader.join(GIVE_UP_S)


def main() -> int:
    seconds, head, tail, line = sys.argv[1:]
    # Orphans become this process's children, so none escapes.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # Ray's stop and a script's `kill 0` reach the command directly. This process outlives them, to clean up.
    signal.signal(signal.SIGTERM, lambda *_: None)
    # Ray's workers block SIGINT, and the command would inherit that.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    patterns = json.loads(Path(__file__).with_name("patterns.json").read_bytes())
    output = Output(int(head), int(tail), patterns)
    with tempfile.TemporaryDirectory(prefix="clk-job-", ignore_cleanup_errors=True) as scratch:
        code = run(line, Path(scratch), int(seconds), output)
    report = {
        "exit": "timed_out" if code is None else {"code": code},
        "kept": output.kept.decode("latin-1"),
        "left_out": output.left_out,
        "matches": [matches.report() for matches in output.matches],
    }
    show(f"\n{REPORT}{json.dumps(report)}\n")
    return 0 if code == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
