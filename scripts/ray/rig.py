"""A scratch project with a home and a mock model of its own, whose loops run on the cluster."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cluster import ADDRESS, PATIENCE_S, TOKEN, api, wait_until
from server import Json, Mock, Reply

KEY = "sk-dummy-0123456789abcdef"


def expect(found: object, wanted: object) -> None:
    assert found == wanted, f"{found!r}, not {wanted!r}"


def writing(path: str, content: str) -> str:
    return f"ACTION: write\nPATH: {path}\nCONTENT:\n{content}\nEND_ACTION\n"


@dataclass(frozen=True)
class Clk:
    process: subprocess.Popen[bytes]
    log: Path

    def ends(self, code: int, saying: str = "") -> None:
        expect(self.process.wait(PATIENCE_S), code)
        assert saying in self.log.read_text(), f"clk did not say {saying!r}"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Project:
    def __init__(self, clk: str, base: Path) -> None:
        self.binary, self.base, self.root, self.mock = clk, base, base / "project", Mock()
        self.started: list[Clk] = []
        self.earlier_jobs = {job["submission_id"] for job in api("jobs/")}
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(base / "home"),
            "NODE": "laptop",
            "RAY_AUTH_TOKEN": TOKEN,
            "OPENAI_API_KEY": KEY,
            "CLK_PROVIDER": "openai",
            "CLK_OPENAI_ENDPOINT": f"{self.mock.url}/v1",
            "CLK_OPENAI_MODEL": "mock",
        }
        for folder in (self.root, base / "home"):
            folder.mkdir(parents=True)
        self.git("init")
        self.put("cost", "10\n")
        self.commit()

    def close(self) -> None:
        self.release()
        for clk in self.started:
            clk.kill()
        self.mock.close()

    def put(self, path: str, content: str) -> Path:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        return file

    def git(self, *args: str) -> str:
        words = ["git", "-c", "user.name=owner", "-c", "user.email=owner@example.invalid", *args]
        return subprocess.run(words, cwd=self.root, env=self.env, capture_output=True, text=True, check=True).stdout

    def commit(self) -> None:
        self.git("add", "--all")
        self.git("commit", "--message", "The owner's work")

    def clk(self, *args: str) -> Clk:
        log = self.base / f"clk-{len(self.started)}.log"
        with log.open("w") as out:
            words = [self.binary, *args]
            process = subprocess.Popen(
                words, cwd=self.root, env=self.env, stdin=subprocess.DEVNULL, stdout=out, stderr=out
            )
        self.started.append(Clk(process, log))
        return self.started[-1]

    def loop(self, *args: str, replies: tuple[str, ...] = (), address: str = ADDRESS) -> Clk:
        """By default it has an iteration for each reply. With none, its jobs are the first and the final gate."""
        self.mock.script = [Reply(reply) for reply in replies]
        iterations = () if "--max-iterations" in args else ("--max-iterations", str(len(replies)))
        return self.clk("loop", "--executor", "ray", "--ray-address", address, *iterations, *args, "Lower the cost")

    def held(self) -> str:
        """A shell line that notes its process, and then runs until `release`."""
        return f"echo $$ >>{self.base}/starts; until [ -e {self.base}/released ]; do sleep 0.2; done"

    def once(self, line: str) -> str:
        """A shell line that does nothing when it runs again."""
        return f"if mkdir {self.base}/once 2>/dev/null; then {line}; fi"

    def release(self) -> None:
        (self.base / "released").touch()

    def starts(self) -> list[int]:
        file = self.base / "starts"
        return [int(pid) for pid in file.read_text().split()] if file.exists() else []

    def await_start(self, number: int = 1) -> None:
        def has_started() -> bool:
            assert self.started[-1].process.poll() is None, "clk has ended"
            return len(self.starts()) >= number

        wait_until("the held command runs", has_started)

    def running(self) -> list[int]:
        return [pid for pid in self.starts() if Path(f"/proc/{pid}").exists()]

    def jobs(self) -> list[Json]:
        """Oldest first."""
        own = [job for job in api("jobs/") if job["submission_id"] not in self.earlier_jobs]
        return sorted(own, key=lambda job: job["start_time"])

    def reservations(self) -> list[Json]:
        """What Ray has set aside for each job's supervisor."""
        actors = api("v0/actors?detail=true&limit=10000")["data"]["result"]["result"]
        required = {actor["name"]: actor["required_resources"] for actor in actors}
        return [required[f"_ray_internal_job_actor_{job['submission_id']}"] for job in self.jobs()]

    def statuses(self) -> list[str]:
        return [job["status"] for job in self.jobs()]

    def reports(self) -> list[Json]:
        """What each command of the run came to."""
        replay = self.clk("replay", "last", "--json")
        replay.ends(0)
        self.started.pop()
        events = [json.loads(line) for line in replay.log.read_text().splitlines()]
        outcomes = [event["data"]["outcome"] for event in events if event["kind"] == "completed"]
        return [outcome["ran"] for outcome in outcomes if isinstance(outcome, dict) and "ran" in outcome]
