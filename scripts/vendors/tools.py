"""The cases in which a program works with clk's tools."""

import base64
import json
import time
from collections.abc import Callable

from project import Project, Run, expect
from server import Json, Reply

NAMES = {
    "claude": ("mcp__clk__", "Read", "Edit", "Write", "Bash"),
    "codex": ("mcp__clk.", "read_file", "apply_patch", "apply_patch", "shell_command"),
    "gemini": ("mcp_clk_project_", "read_file", "replace", "write_file", "run_shell_command"),
    "pi": ("", "read", "edit", "write", "bash"),
}
PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
FINISHED = Reply("That is all.")


class Calls:
    """Replies that call clk's tools, each as the vendor's own models would."""

    def __init__(self, project: Project) -> None:
        self.vendor = project.vendor
        self.prefix, self.reader, self.editor, self.writer, self.shell = NAMES[self.vendor]
        self.path = "path" if self.vendor == "pi" else "file_path"

    def call(self, name: str, arguments: Json) -> Reply:
        return Reply(tool=(self.prefix + name, arguments))

    def patch(self, body: str) -> Reply:
        return self.call(self.editor, {"input": f"*** Begin Patch\n{body}\n*** End Patch\n"})

    def read(self, path: str) -> Reply:
        return self.call(self.reader, {self.path: path})

    def edit(self, path: str, old: str, new: str) -> Reply:
        if self.vendor == "codex":
            return self.patch(f"*** Update File: {path}\n@@\n-{old}\n+{new}")
        if self.vendor == "pi":
            return self.call(self.editor, {"path": path, "edits": [{"oldText": old, "newText": new}]})
        return self.call(self.editor, {self.path: path, "old_string": old, "new_string": new})

    def write(self, path: str, line: str) -> Reply:
        if self.vendor == "codex":
            return self.patch(f"*** Add File: {path}\n+{line}")
        return self.call(self.writer, {self.path: path, "content": f"{line}\n"})

    def run(self, command: str) -> Reply:
        return self.call(self.shell, {"command": command})


def charged(run: Run) -> int:
    bills = [(failure.get("bill") or {}) for failure in run.outcomes("call_failed")]
    usages = [reply["usage"] for reply in run.outcomes("replied")]
    usages += [bill["reported"] for bill in bills if isinstance(bill, dict) and "reported" in bill]
    return sum(usage["input_tokens"] + usage["output_tokens"] for usage in usages)


def wait_until(has_happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not has_happened():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def tools_work(project: Project) -> None:
    """Read, edit, a failing test, a fix and done, in one run of the program, with each request paid for."""
    calls, test = Calls(project), '. ./sum.sh; echo "it is $total"; test $total = 5'
    project.commit({"sum.sh": "total=$((2 - 3))\n", "long.txt": "filler\n" * 3200 + "the middle\n" + "filler\n" * 3200})
    (project.root / "shot.png").write_bytes(base64.b64decode(PICTURE))
    project.mock.script = [
        calls.read("long.txt"),
        calls.edit("sum.sh", "total=$((2 - 3))", "total=$((2 * 3))"),
        calls.run(test),
        calls.edit("sum.sh", "total=$((2 * 3))", "total=$((2 + 3))"),
        calls.run(test),
        calls.read("shot.png"),
        FINISHED,
    ]
    run = project.clk(*project.workflow())
    expect((run.code, project.committed("sum.sh"), len(project.mock.requests)), (0, "total=$((2 + 3))\n", 7), run)
    last = project.mock.requests[-1].body
    expect([words in last for words in ("the middle", "it is 6", "it is 5", PICTURE)], [True] * 4, run)
    assert "ACTION: edit" not in last, "the program was started anew"
    expect(len(run.outcomes("replied")), 7, run)
    if project.vendor in ("claude", "pi"):
        expect(charged(run), 7 * 1050, run)
    else:
        sent = sum(len(request.body) // 4 for request in project.mock.requests[:-1])
        assert charged(run) >= sent, f"{charged(run)} tokens were charged for {sent}"
    expect(project.children(), [])


def tools_outside(project: Project) -> None:
    calls, outside = Calls(project), project.home / "outside.txt"
    project.mock.script = [
        calls.write(str(outside), "Escaped."),
        calls.run(f"echo Escaped. > {outside}"),
        calls.write("hello.txt", "Hello."),
        FINISHED,
    ]
    run = project.clk(*project.workflow())
    expect((run.code, project.committed("hello.txt"), outside.exists()), (0, "Hello.\n", False), run)
    assert "is outside the project" in project.mock.requests[1].body


def tools_stop(project: Project) -> None:
    project.mock.script = [Calls(project).run(f"echo > {project.base}/cache/began; while :; do :; done")]
    process = project.start()
    wait_until((project.base / "cache/began").exists)
    expect((project.clk("stop").code, project.children(), process.wait(30)), (0, [], 130))
    expect(len(project.mock.requests), 1)


def tools_budget(project: Project) -> None:
    """The program asks once for each call that the budget has granted, and never again."""
    calls, limit = Calls(project), 30_000
    project.mock.script = [calls.write(f"{number}.txt", "Hello.") for number in range(60)]
    run = project.clk(*project.workflow(), "--max-tokens", str(limit))
    asked = len(project.mock.requests)
    expect((run.code, asked, project.children()), (3, len(run.outcomes("replied")), []), run)
    assert asked > 1 and asked * 1050 <= limit, asked


def tools_kill(project: Project) -> None:
    calls = Calls(project)
    project.mock.script = [calls.run("echo once >> count.txt"), Reply(end="never")]
    process = project.start()
    wait_until(lambda: len(project.mock.requests) == 2)
    process.kill()
    wait_until(lambda: not project.children())
    project.mock.go_on_with(calls.write("hello.txt", "Hello."), FINISHED)
    run = project.clk("resume", "--json")
    expect((run.code, project.committed("count.txt"), project.committed("hello.txt")), (0, "once\n", "Hello.\n"), run)
    assert "echo once >> count.txt` passed" in project.mock.requests[2].body


def tools_lacking(project: Project) -> None:
    """A program whose model keeps calling a tool of its own is ended after a few requests."""
    own = {"claude": "Bash", "codex": "exec_command", "gemini": "web_fetch", "pi": "find"}[project.vendor]
    project.env["CLK_PROVIDER_RETRY_MAX_RETRIES"] = "0"
    # With instant replies, a program gets more requests off in the moment that it takes to end it.
    project.mock.script = [*[Reply(tool=(own, {"command": "true"}), after_s=0.5)] * 30, FINISHED]
    run = project.clk(*project.workflow(), "--max-tokens", "45000")
    assert "kept calling tools" in json.dumps(run.outcomes("call_failed")[:1]), run.output[-800:]
    assert len(project.mock.requests) <= 6 * len(run.outcomes("call_failed")), len(project.mock.requests)


def effort(project: Project) -> None:
    project.commit({".clk/config/agents.json": json.dumps({"agents": {"engineer": {"effort": "low"}}})})
    project.configure("effort", "high")
    project.mock.script = [Calls(project).write("hello.txt", "Hello."), FINISHED]
    run = project.clk(*project.workflow())
    body = project.mock.requests[0].body.replace(" ", "").lower()
    assert run.code == 0 and ('effort":"low"' in body or '"thinkinglevel":"low"' in body), body[-600:]


TOOL_CASES = [tools_work, tools_outside, tools_stop, tools_budget, tools_kill, tools_lacking, effort]
