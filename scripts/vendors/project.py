"""A scratch project with a home and a mock of its own, in which clk runs the pinned programs."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from server import Json, Mock

KEY = "sk-dummy-0123456789abcdef"
OTHER_KEY = "sk-other-0123456789abcdef"
RECORDED = Path(__file__).resolve().parents[2] / "src/agents/programs/recorded"


@dataclass(frozen=True)
class Programs:
    clk: str
    modules: Path
    platform: str

    def path(self, vendor: str) -> Path:
        native = self.modules / f"@anthropic-ai/claude-code-{self.platform}/claude"
        return native if vendor == "claude" else self.modules / ".bin" / vendor


@dataclass(frozen=True)
class Run:
    code: int
    output: str

    def outcomes(self, kind: str) -> list[Json]:
        """The outcomes of that kind among the run's events."""
        events = [json.loads(line) for line in self.output.splitlines() if line.startswith("{")]
        outcomes = [event["data"]["outcome"] for event in events if event["kind"] == "completed"]
        return [outcome[kind] for outcome in outcomes if isinstance(outcome, dict) and kind in outcome]


def expect(found: object, wanted: object, run: Run | None = None) -> None:
    assert found == wanted, f"{found!r}, not {wanted!r}\n{run.output[-1500:] if run else ''}"


class Project:
    def __init__(self, programs: Programs, vendor: str) -> None:
        self.programs, self.vendor, self.mock = programs, vendor, Mock()
        self.folder = tempfile.TemporaryDirectory(prefix="clk-vendors-")
        self.base = Path(self.folder.name).resolve()
        self.root, self.home = self.base / "project", self.base / "home"
        self.started: list[subprocess.Popen[bytes]] = []
        for folder in (self.root, self.home, self.base / "tmp", self.base / "bin", self.base / "cache"):
            folder.mkdir()
        # PATH holds no folder in which another copy of these programs could be.
        for tool in (programs.modules / f"node-{programs.platform}/bin/node", "/bin/sh", "/usr/bin/tee"):
            (self.base / "bin" / Path(tool).name).symlink_to(tool)
        url = self.mock.url
        self.env = {
            "PATH": str(self.base / "bin"),
            "HOME": str(self.home),
            "TMPDIR": str(self.base / "tmp"),
            "XDG_CACHE_HOME": str(self.base / "cache"),
            "OPENAI_API_KEY": OTHER_KEY,
            "CLK_PROVIDER": vendor,
            "CLK_PROVIDER_RETRY_BACKOFF_S": "0.01",
            "CLK_CLAUDE_ENDPOINT": url,
            "CLK_CODEX_ENDPOINT": f"{url}/v1",
            "CLK_CODEX_MODEL": "gpt-5.5",
            "CLK_GEMINI_ENDPOINT": url,
            "CLK_PI_MODEL": "mock/small",
            "CLK_PI_KEY_TYPE": "mock",
        }
        for name in ("claude", "codex", "gemini", "pi"):
            self.env |= {f"CLK_{name.upper()}_COMMAND": str(programs.path(name)), f"CLK_{name.upper()}_API_KEY": KEY}
        model = {"id": "small", "cost": {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 0}}
        abilities = {"reasoning": True, "input": ["text", "image"]}
        server = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "$MOCK_API_KEY", "models": [model | abilities]}
        self.put("home/.pi/agent/models.json", json.dumps({"providers": {"mock": server}}))

    def close(self) -> None:
        for process in self.started:
            process.kill()
            process.wait()
        self.mock.close()
        self.folder.cleanup()

    def put(self, path: str, content: str) -> Path:
        file = self.base / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        return file

    def commit(self, files: dict[str, str]) -> None:
        for path, content in files.items():
            self.put(f"project/{path}", content)
        author = ["-c", "user.name=Owner", "-c", "user.email=owner@example.invalid"]
        for words in (["init", "-qb", "main"], ["add", "-A"], [*author, "commit", "-qm", "Start"]):
            subprocess.run(["git", *words], cwd=self.root, check=True)

    def configure(self, key: str, value: str) -> None:
        self.env[f"CLK_{self.vendor.upper()}_{key.upper()}"] = value

    def clk(self, *args: str, typed: str = "") -> Run:
        done = subprocess.run(
            [self.programs.clk, *args],
            cwd=self.root,
            env=self.env,
            input=typed,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=180,
            check=False,
        )
        return Run(done.returncode, done.stdout)

    def workflow(self, *agents: str, objective: str = "Write the greeting.") -> list[str]:
        """The arguments that run one stage for each agent, in turn."""
        stages = [
            {"id": f"s{place}", "agent": agent, "objective": objective, "depends_on": [f"s{place - 1}"][:place]}
            for place, agent in enumerate(agents or ["engineer"])
        ]
        file = self.put("flow.yaml", json.dumps({"name": "flow", "stages": stages}))
        return ["run", "--json", "--workflow", str(file), "A greeting"]

    def start(self) -> subprocess.Popen[bytes]:
        quiet, words = subprocess.DEVNULL, [self.programs.clk, *self.workflow()]
        self.started.append(
            subprocess.Popen(words, cwd=self.root, env=self.env, stdin=quiet, stdout=quiet, stderr=quiet)
        )
        return self.started[-1]

    def committed(self, path: str) -> str:
        words = ["git", "show", f"HEAD:{path}"]
        return subprocess.run(words, cwd=self.root, capture_output=True, text=True, check=False).stdout

    def children(self) -> list[str]:
        """The environments of the live processes that work in this project's folders, apart from clk itself."""
        own, found = {str(process.pid) for process in self.started}, []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if entry.name not in own and (entry / "cwd").readlink().is_relative_to(self.base):
                    found.append((entry / "environ").read_text())
            except OSError:
                continue
        return found

    def record(self) -> None:
        """Keeps a copy of what the program prints in its first call."""
        first, program = self.base / "first", self.programs.path(self.vendor)
        lines = ["#!/bin/bash", "set -o pipefail", f'[ -e "{first}" ] && exec "{program}" "$@"']
        wrapper = self.put("recorder", "\n".join([*lines, f'"{program}" "$@" | tee "{first}"']))
        wrapper.chmod(0o700)
        self.configure("command", str(wrapper))

    def save_recording(self, case: str) -> None:
        """Drops the events that only repeat the prompt or describe the machine."""
        events = [json.loads(line) for line in (self.base / "first").read_text().splitlines() if line.endswith("}")]
        dull = ("session", "system", "init", "message_start", "turn_end", "agent_end")
        kept = [
            event
            for event in events
            if event["type"] not in dull
            and (event["message"] if isinstance(event.get("message"), dict) else event).get("role", "assistant")
            == "assistant"
        ]
        text = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in kept)
        text = re.sub(r"reply-[0-9a-f]{8}", "reply", text.replace(self.mock.url, "http://mock"))
        (RECORDED / f"{self.vendor}-{case}.jsonl").write_text(text.replace(str(self.base), ""))
