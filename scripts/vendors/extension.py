"""The cases for pi-extension: the real pi installs it, and runs clk on the model that pi has selected."""

import json
import queue
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from project import KEY, Project
from server import Error, Json, Reply

EXTENSION = Path(__file__).resolve().parents[2] / "pi-extension"
PATIENCE_S = 120
IDEA = "/clk --validate 'test -s hello.txt' --max-iterations 0 'A greeting'"
PLAN = Reply(
    "PROPOSE_ROLE: greeter\nROLE: Greets\nPROMPT:\nBe warm.\nEND_ROLE\nPROPOSE_WORKFLOW: greeting\nYAML:\n"
    "stages:\n  - id: greet\n    agent: greeter\n    objective: Write hello.txt.\nEND_WORKFLOW\n"
)
HELLO = Reply("ACTION: write\nPATH: hello.txt\nCONTENT:\nHello.\nEND_ACTION\n")
ACCEPT = Reply("VERDICT: accept\n")
LENGTH = "read -r line <hello.txt; echo ${#line}"
STALL = Reply(end="never")


def until(reached: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not reached():
        assert time.monotonic() < deadline, f"never saw {what}"
        time.sleep(0.05)


def until_call(project: Project, number: int) -> None:
    until(lambda: len(project.mock.requests) == number, f"call {number}")


class Pi:
    """pi in its RPC mode, which reports what its screen would show."""

    def __init__(self, project: Project, clk: str | None = None) -> None:
        program = str(project.programs.path("pi"))
        env = {name: project.env[name] for name in ("PATH", "HOME", "TMPDIR")}
        env |= {"MOCK_API_KEY": KEY, "CLK_BIN": clk or project.programs.clk}
        subprocess.run([program, "install", str(EXTENSION)], cwd=project.root, env=env, check=True, capture_output=True)
        words = [program, "--mode", "rpc", "--no-session", "--offline", "--model", "mock/small"]
        self.process = subprocess.Popen(words, cwd=project.root, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        project.started.append(self.process)
        self.events: queue.Queue[Json] = queue.Queue()
        self.shown: list[str] = []
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self) -> None:
        for line in self.process.stdout or []:
            self.events.put(json.loads(line))

    def send(self, text: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps({"type": "prompt", "message": text}).encode() + b"\n")
        self.process.stdin.flush()

    def ask(self, text: str, wanted: str) -> None:
        """The next message in the transcript must hold `wanted`."""
        self.send(text)
        while (event := self.events.get(timeout=PATIENCE_S))["type"] != "message_end":
            assert event["type"] != "extension_error", event
            self.shown += [event.get("statusText", ""), *event.get("widgetLines", [])]
        assert wanted in event["message"]["content"], event["message"]["content"]

    def showed(self, *texts: str) -> None:
        assert all(any(text in line for line in self.shown) for text in texts), sorted(set(self.shown))


def extension(project: Project) -> None:
    pi = Pi(project)
    project.mock.script = [Error(500, "api_error", "Something broke"), PLAN, STALL]
    pi.send(IDEA)
    until_call(project, 3)
    assert all(KEY in request.headers for request in project.mock.requests)
    pi.ask("/clk status", "running")
    pi.ask("/clk status pages come later", "The run has it")
    pi.ask("/clk stop", "`/clk resume`")
    until(lambda: not project.children(), "the children end")

    project.mock.go_on_with(HELLO, ACCEPT)
    pi.shown.clear()
    pi.ask("/clk resume", "Done:")
    assert project.committed("hello.txt") == "Hello.\n"
    assert "status pages come later" in project.mock.requests[3].body
    pi.showed("✓ chief", "● greeter", "✓ greeter", "3,150 tokens · $0.009 · 1 file · 1 commit")
    pi.showed("clk 1 requirement: 1 unproven", "clk 1 requirement: 1 proven")
    pi.ask("/clk verify", "The receipt is true")
    pi.ask("/clk replay", "Something broke")

    for mode, text in (("ralph", "Hi."), ("autoresearch", "Y.")):
        project.mock.go_on_with(Reply("HYPOTHESIS: Fewer bytes.\nFINDING: Yes.\n" + HELLO.text.replace("Hello.", text)))
        pi.ask(f"/clk loop {mode} 1 --validate true --metric '{LENGTH}' --minimize", "Done:")
        assert project.committed("hello.txt") == f"{text}\n"

    project.mock.go_on_with(Reply(HELLO.text.replace("Hello.", "Far longer.")))
    pi.shown.clear()
    pi.ask(f"/clk loop ralph 1 --validate true --metric '{LENGTH}' --minimize", "kept 0 of 1")
    assert [line for line in pi.shown if " tokens" in line][-1].endswith("0 files · 0 commits"), pi.shown


def extension_adds_to_the_backlog(project: Project) -> None:
    project.commit({"README": "A project\n"})
    pi = Pi(project)
    pi.ask("/clk backlog add Greet in French", "1   waiting  Greet in French")
    pi.ask("/clk backlog add --after 1 'And in Dutch'", "it comes after item 1")
    pi.shown.clear()
    pi.ask("/clk backlog list", "And in Dutch")
    assert not project.mock.requests


def extension_leaves_no_child(project: Project) -> None:
    for calls, (command, leave) in enumerate([("/clk A greeting", "terminate"), ("/clk resume", "kill")], 1):
        project.mock.script, pi = [STALL], Pi(project)
        pi.send(command)
        until_call(project, calls)
        assert project.children()
        getattr(pi.process, leave)()
        pi.process.wait(PATIENCE_S)
        until(lambda: not project.children(), "the children end")
        assert json.loads(project.clk("status", "--json").output)["status"] == "stopped"


def extension_names_what_is_missing(project: Project) -> None:
    Pi(project, clk="absent").ask("/clk A greeting", "cargo install")
    project.mock.script = [Error(401, "authentication_error", "The key is not known")]
    Pi(project).ask("/clk A greeting", "/login")


EXTENSION_CASES = [extension, extension_adds_to_the_backlog, extension_leaves_no_child, extension_names_what_is_missing]
