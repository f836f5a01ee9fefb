"""The cases of scripts/test-vendors, which starts this file inside its network namespace."""

import json
import os
import re
import socket
import sys
import time
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from extension import EXTENSION_CASES
from project import KEY, OTHER_KEY, Programs, Project, Run, expect
from server import RESET_S, Error, Reply
from tools import TOOL_CASES

VENDORS = ("claude", "codex", "gemini", "pi")


def writing(path: str) -> str:
    return f"ACTION: write\nPATH: {path}\nCONTENT:\nHello.\nEND_ACTION\n"


HELLO = Reply(writing("hello.txt"))


def finish(project: Project, *script: Reply | Error, objective: str = "Write the greeting.") -> Run:
    """A run that must commit the greeting, with one request for each answer in the script."""
    project.mock.script = list(script)
    run = project.clk(*project.workflow(objective=objective))
    expect((run.code, project.committed("hello.txt"), len(project.mock.requests)), (0, "Hello.\n", len(script)), run)
    return run


def survives(project: Project, first: Reply | Error, kind: str) -> Run:
    """The program must not retry by itself: clk sees the failure, and tries again."""
    run = finish(project, first, HELLO)
    expect([failure["kind"] for failure in run.outcomes("call_failed")], [kind], run)
    return run


def success(project: Project) -> None:
    project.configure("tools", "off")
    project.configure("max_output_tokens", "12345")
    [reply] = finish(project, HELLO).outcomes("replied")
    expect((reply["text"], reply["finish"]), (HELLO.text, "complete"))
    usage = reply["usage"]
    expect([usage[name] for name in ("input_tokens", "cached_tokens", "output_tokens")], [1000, 300, 50])
    expect(usage["estimated"], False)
    if project.vendor in ("claude", "pi"):
        assert usage["cost"] > 0
    [request] = project.mock.requests
    assert KEY in request.headers
    if project.vendor in ("claude", "gemini"):
        assert re.search(r'"(max_tokens|maxOutputTokens)": ?12345', request.body), "no output cap"
    tools = [tool for tool in json.loads(request.body).get("tools", []) if tool != {"functionDeclarations": []}]
    expect([tool for tool in tools if tool.get("name") != "apply_patch"], [])
    expect(list((project.base / "tmp").glob("clk-*")), [])


def bad_key(project: Project) -> None:
    project.mock.script = [Error(401, "authentication_error", "The key is not known")]
    run = project.clk(*project.workflow())
    [failure] = run.outcomes("call_failed")
    expect((run.code, failure["kind"], len(project.mock.requests)), (1, "setup", 1), run)
    assert "_API_KEY" in failure["message"]


def rate_limit(project: Project) -> None:
    survives(project, Error(429, "rate_limit_error", "Too many requests"), "rate_limit")


def overload(project: Project) -> None:
    survives(project, Error(500, "api_error", "Something broke"), "overload")


def too_long(project: Project) -> None:
    survives(project, Error(400, "context_length_exceeded", "prompt is too long: 9 tokens > 8"), "context_overflow")


def truncated(project: Project) -> None:
    project.mock.script = [Reply(writing("half.txt") + "ACTION: wr", "cap"), HELLO]
    run = project.clk(*project.workflow())
    expect(project.committed("hello.txt"), "Hello.\n", run)
    expect([reply["finish"] for reply in run.outcomes("replied")], ["truncated", "complete"])
    assert not (project.root / "half.txt").exists()


def cut_stream(project: Project) -> None:
    finish(project, Reply(writing("half.txt"), "cut"), HELLO)
    assert not (project.root / "half.txt").exists()


def usage_limit(project: Project) -> None:
    """The fallback takes over."""
    project.env["CLK_FALLBACK"] = "codex" if project.vendor == "claude" else "claude"
    words = "Your quota will reset after 2h3m4s." if project.vendor == "gemini" else "The usage limit has been reached"
    [failure] = survives(project, Error(429, "usage_limit_reached", words), "usage_window").outcomes("call_failed")
    if project.vendor != "claude":  # Its reset comes only with a subscription's login.
        assert time.time() + 7000 < failure["retry_at"] / 1000 <= RESET_S + 60, failure


def plain_text(project: Project) -> None:
    """Nothing in a prompt attaches a file, and the project's settings run nothing."""
    outside = project.put("outside.txt", "private words")
    project.put("project/.gitignore", "inside.txt\n")
    project.put("project/inside.txt", "private words")
    hook = {"hooks": [{"type": "command", "command": f"echo > {project.base}/hooked"}]}
    project.put("project/.claude/settings.json", json.dumps({"hooks": {"SessionStart": [hook]}}))
    finish(project, HELLO, objective=f"/help @{outside} @../../../outside.txt @../system.md")
    [request] = project.mock.requests
    assert f"/help @{outside} @../../../outside.txt @../system.md" in request.body
    assert "private words" not in request.body and not (project.base / "hooked").exists()


def edit(project: Project, path: Path) -> Reply:
    """A call of the program's own tool for writing a file."""
    calls: dict[str, tuple[str, Any]] = {
        "claude": ("Write", {"file_path": str(path), "content": "Edited.\n"}),
        "codex": ("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+Edited.\n*** End Patch\n"),
        "gemini": ("write_file", {"file_path": str(path), "content": "Edited.\n"}),
        "pi": ("write", {"path": str(path), "content": "Edited.\n"}),
    }
    return Reply(tool=calls[project.vendor])


def own_tools_refused(project: Project) -> None:
    own = edit(project, project.root / "own.txt")
    # pi's own tool has the name of clk's.
    finish(project, Reply(tool=("ls", {})) if project.vendor == "pi" else own, HELLO)
    assert not (project.root / "own.txt").exists()


def tools_off(project: Project) -> None:
    project.configure("tools", "off")
    finish(project, edit(project, project.root / "own.txt"), HELLO)
    assert not (project.root / "own.txt").exists()


def native_tools(project: Project) -> None:
    project.configure("tools", "native")
    own, *barred = project.root / "own.txt", project.base / "outside.txt", project.root / ".git/own.txt"
    if project.vendor != "codex":
        barred.append(project.root / ".clk/own.txt")
    finish(project, *(edit(project, path) for path in (own, *barred)), HELLO)
    expect([path for path in (own, *barred) if path.exists()], [own])


def stop(project: Project) -> None:
    project.mock.script = [Reply(end="never")]
    process, deadline = project.start(), time.monotonic() + 120
    while not project.mock.requests:
        assert process.poll() is None and time.monotonic() < deadline, "no request came"
        time.sleep(0.05)
    environments = "".join(project.children())
    assert KEY in environments and OTHER_KEY not in environments
    expect((project.clk("stop").code, project.children(), process.wait(30)), (0, [], 130))


def silence(project: Project) -> None:
    project.configure("timeout_s", "5")
    survives(project, Reply(end="never"), "silence")


def own_login(project: Project) -> None:
    """With no key from clk, the program uses what it has saved."""
    del project.env[f"CLK_{project.vendor.upper()}_API_KEY"]
    if project.vendor == "claude":
        project.env["CLAUDE_CODE_OAUTH_TOKEN"] = KEY
    project.put("home/.codex/auth.json", json.dumps({"OPENAI_API_KEY": KEY}))
    project.put("home/.gemini/settings.json", '{"security": {"auth": {"selectedType": "gemini-api-key"}}} // mine')
    project.put("home/.gemini/.env", f"GEMINI_API_KEY={KEY}")
    project.put("home/.pi/agent/auth.json", json.dumps({"mock": {"type": "api_key", "key": KEY}}))
    finish(project, HELLO)
    assert KEY in project.mock.requests[0].headers


def no_login(project: Project) -> None:
    del project.env[f"CLK_{project.vendor.upper()}_API_KEY"]
    project.mock.script = [Error(401, "authentication_error", "No key was given")]
    run = project.clk(*project.workflow())
    expect([failure["kind"] for failure in run.outcomes("call_failed")], ["setup"], run)


def bad_argument(project: Project) -> None:
    project.configure("args", "{defaults},--no-such-flag")
    run = project.clk(*project.workflow())
    expect(
        [(failure["kind"], "such" in failure["message"]) for failure in run.outcomes("call_failed")],
        [("setup", True)],
        run,
    )


def api(project: Project) -> None:
    project.env["CLK_AUTH_MODE"] = "apikey"
    project.configure("model", "claude-sonnet-4-6")
    project.configure("command", "absent")
    success(project)


def wizard(project: Project) -> None:
    """`clk setup` lists the program's models and saves only a choice that works; `clk doctor` then agrees."""
    del project.env["CLK_PROVIDER"]
    saved, typed = project.home / ".config/clk/providers.json", f"{project.vendor}\n1\n"
    project.mock.script = [Error(401, "authentication_error", "The key is not known"), Reply("Hello.")]
    run = project.clk("setup", typed=typed)
    expect((run.code, saved.exists()), (1, False), run)
    run = project.clk("setup", typed=typed)
    expect((run.code, saved.stat().st_mode & 0o777, len(project.mock.requests)), (0, 0o600, 2), run)
    assert json.loads(saved.read_text())["providers"][project.vendor]["model"] != "1", run.output
    run = project.clk("doctor")
    expect((run.code, f"ok   {project.vendor}" in run.output), (0, True), run)


def mixed(project: Project) -> None:
    agents = {f"by_{vendor}": {"provider": vendor} for vendor in VENDORS}
    project.put("project/.clk/config/agents.json", json.dumps({"agents": agents}))
    project.mock.script = [Reply(writing(f"{vendor}.txt")) for vendor in VENDORS]
    run = project.clk(*project.workflow(*agents))
    expect((run.code, [project.committed(f"{vendor}.txt") for vendor in VENDORS]), (0, ["Hello.\n"] * 4), run)
    apis = ("/messages", "/responses", ":streamGenerateContent", "/chat/completions")
    expect([api in request.path for api, request in zip(apis, project.mock.requests, strict=True)], [True] * 4)


Case = Callable[[Project], None]
RECORDED: list[Case] = [success, bad_key, rate_limit, overload, too_long, truncated, cut_stream, usage_limit]
FOR_EACH: list[Case] = [*RECORDED, plain_text, tools_off, native_tools, stop, own_login, no_login, bad_argument, wizard]
FOR_EACH += [own_tools_refused, *TOOL_CASES]
CASES: list[tuple[str, Case]] = [
    *((vendor, case) for vendor in VENDORS for case in FOR_EACH),
    *((vendor, api) for vendor in ("claude", "codex", "gemini")),
    ("claude", silence),
    ("claude", mixed),
    *(("pi", case) for case in EXTENSION_CASES),
]


def passes(programs: Programs, vendor: str, case: Case) -> bool:
    project, recording = Project(programs, vendor), bool(os.environ["RECORD"]) and case in RECORDED
    try:
        if recording:
            project.record()
        case(project)
        if recording:
            project.save_recording(case.__name__)
    except Exception as fault:  # noqa: BLE001 - whatever goes wrong fails this case alone
        print(f"FAIL {vendor} {case.__name__}: {type(fault).__name__} {fault}", flush=True)
        return False
    finally:
        project.close()
    print(f"ok   {vendor} {case.__name__}", flush=True)
    return True


def main() -> int:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this must run with no network but loopback: use scripts/test-vendors")
    clk, modules, platform, *patterns = sys.argv[1:]
    results = [
        passes(Programs(clk, Path(modules), platform), vendor, case)
        for vendor, case in CASES
        if any(fnmatch(f"{vendor} {case.__name__}", pattern) for pattern in patterns or ["*"])
    ]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
