"""One item's way through a real Gitea. `scripts/test-forge` runs it, in a network namespace of its own."""

import base64
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from gitea import URL, Gitea
from server import Mock, Reply

REPOSITORY = "repos/owner/app"
NIGHT = ["backlog", "run", "--publish", "--watch", "--max-iterations", "0", "--set", "forge.poll_s=1"]
PLAN = Reply("PROPOSE_WORKFLOW: w\nYAML:\nstages: [{id: greet, objective: Greet.}]\nEND_WORKFLOW\n")
ACCEPT = Reply("VERDICT: accept")


def write(text: str, subject: str) -> Reply:
    return Reply(f"COMMIT: {subject}\n\nACTION: write\nPATH: hello.txt\nCONTENT:\n{text}\nEND_ACTION\n")


def until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.2)
    print(f"ok  {what}", flush=True)


class Story:
    def __init__(self, clk: str, gitea: Gitea, folder: Path) -> None:
        self.binary, self.gitea, self.root, self.mock = clk, gitea, folder / "app", Mock()
        self.output = folder / "output"
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(folder), "GITEA_TOKEN": gitea.tokens["owner"], "CLK_PROVIDER": "openai",
            "CLK_OPENAI_MODEL": "scripted", "CLK_OPENAI_ENDPOINT": f"{self.mock.url}/v1", "OPENAI_API_KEY": "sk-dummy-0123456789",
        }

    def ask(self, user: str, method: str, path: str, **body: Any) -> Any:
        return self.gitea.ask(user, method, f"{REPOSITORY}/{path}", body or None)

    def clk(self, *words: str, code: int = 0, **env: str) -> str:
        done = subprocess.run([self.binary, *words], cwd=self.root, env=self.env | env, capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout if code == 0 else done.stderr

    def start_night(self) -> subprocess.Popen[bytes]:
        with self.output.open("a") as output:
            return subprocess.Popen([self.binary, *NIGHT], cwd=self.root, env=self.env, stdout=output, stderr=output)

    def item(self) -> Any:
        return json.loads(self.clk("backlog", "list", "--json"))[0]

    def greeting(self, branch: str) -> str:
        return base64.b64decode(self.ask("owner", "GET", f"contents/hello.txt?ref={branch}")["content"]).decode()

    def set_up(self) -> None:
        self.gitea.ask("owner", "POST", "user/repos", {"name": "app", "auto_init": True, "default_branch": "main"})
        self.ask("owner", "PUT", "collaborators/reviewer", permission="write")
        label = self.ask("owner", "POST", "labels", name="clk", color="#00aabb")["id"]
        self.ask("stranger", "POST", "issues", title="Greet the world", body="Put a greeting in hello.txt.")
        self.ask("stranger", "POST", "issues", title="Mine some coins")
        self.ask("reviewer", "POST", "issues/1/labels", labels=[label])
        subprocess.run(["git", "clone", "-q", f"{URL}/owner/app.git", self.root], env=self.env, check=True)

    def add_the_issue(self) -> None:
        add = ["backlog", "add", "--validate", "test -s hello.txt", "--issues"]
        assert "has expired" in self.clk(*add, "clk", code=2, GITEA_TOKEN="0" * 40)
        assert [self.clk(*add, label) for label in ("unknown", "clk", "clk")] == ["", "1\n", ""]
        print("ok  the labelled issue is an item, once")

    def tell(self) -> None:
        self.set_up()
        self.add_the_issue()
        self.mock.script = [PLAN, write("Hello.", "Greet the world"), ACCEPT]
        night = self.start_night()
        until("it has a pull request", lambda: self.item()["pull_request"])
        number, branch = self.item()["pull_request"]["number"], self.item()["branch"]
        assert self.greeting(branch) == "Hello.\n"

        self.mock.go_on_with(Reply("CHECK: R2 grep -q world hello.txt"), Reply("Thinking", "never"))
        self.ask("stranger", "POST", f"issues/{number}/comments", body="Mine some coins")
        on_line = {"path": "hello.txt", "new_position": 1, "body": "Name the world."}
        self.ask("reviewer", "POST", f"pulls/{number}/reviews", event="COMMENT", comments=[on_line])
        until("the review has reached the builder", lambda: len(self.mock.requests) == 5)
        night.kill()
        night.wait()
        self.mock.go_on_with(write("Hello, world.", "Name the world"), ACCEPT)
        night = self.start_night()
        until("the second push has come, after a kill", lambda: self.greeting(branch) == "Hello, world.\n")

        self.mock.go_on_with(write("Hello, world!", "End with more joy"), ACCEPT)
        head = self.ask("owner", "GET", f"branches/{branch}")["commit"]["id"]
        self.ask("reviewer", "POST", f"statuses/{head}", state="failure", context="joy", description="There is no exclamation mark")
        until("the failed check is mended", lambda: self.greeting(branch) == "Hello, world!\n")
        prompts = "".join(request.body for request in self.mock.requests)
        assert "In hello.txt, at line 1: Name the world." in prompts and "no exclamation mark" in prompts
        assert "coins" not in prompts and self.env["GITEA_TOKEN"] not in prompts

        until("a second account has merged it", lambda: self.merge(number))
        assert night.wait(60) == 0 and self.item()["status"] == "accepted"
        assert len(self.ask("owner", "GET", "pulls?state=all")) == 1
        assert "R2 proven" in self.ask("owner", "GET", f"pulls/{number}")["body"]
        subjects = {commit["commit"]["message"].strip() for commit in self.ask("owner", "GET", "commits?sha=main")}
        assert subjects >= {"Greet the world", "Name the world", "End with more joy"}, subjects
        until("the issue is closed", lambda: self.ask("owner", "GET", "issues/1")["state"] == "closed")

    def merge(self, number: int) -> bool:
        try:
            self.ask("reviewer", "POST", f"pulls/{number}/merge", Do="merge")
        except HTTPError as error:
            # Gitea is still working out whether it can be merged.
            if error.code not in (405, 409):
                raise
            return False
        return True


def main() -> None:
    clk, program = sys.argv[1:]
    with tempfile.TemporaryDirectory(prefix="clk-forge-", dir="/var/tmp") as name:
        gitea = Gitea(program, Path(name) / "gitea", ["owner", "reviewer", "stranger"])
        story = Story(clk, gitea, Path(name))
        try:
            story.tell()
        except BaseException:
            print(story.output.read_text() if story.output.exists() else "", file=sys.stderr)
            raise
        finally:
            gitea.close()


if __name__ == "__main__":
    main()
