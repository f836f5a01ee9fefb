"""A Gitea on loopback, with its data in one folder."""

import json
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any

URL = "http://127.0.0.1:3000"
SETTINGS = """\
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
ROOT_URL = {url}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
"""


class Gitea:
    def __init__(self, program: str, folder: Path, users: list[str]) -> None:
        self.folder = folder
        folder.mkdir()
        (folder / "app.ini").write_text(SETTINGS.format(folder=folder, url=URL))
        # It refuses to run as root.
        self.words = ["unshare", "--map-user=1000", "--map-group=1000", program, "--config", str(folder / "app.ini")]
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(folder), "USER": "git"}
        self.command("migrate")
        self.tokens = {user: self.add_user(user) for user in users}
        with (folder / "output").open("w") as output:
            self.server = subprocess.Popen([*self.words, "web"], env=self.env, stdout=output, stderr=output)
        self.wait_until_up()

    def command(self, *words: str) -> str:
        done = subprocess.run([*self.words, *words], env=self.env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def add_user(self, user: str) -> str:
        """Returns the user's token."""
        self.command("admin", "user", "create", "--username", user, "--password", "dummy-pass-1", "--email", f"{user}@example.invalid",
                     "--must-change-password=false")
        scopes = "write:repository,write:issue,write:user"
        return self.command("admin", "user", "generate-access-token", "--username", user, "--raw", "--scopes", scopes).split()[-1]

    def wait_until_up(self) -> None:
        for _ in range(600):
            try:
                urllib.request.urlopen(f"{URL}/api/v1/version").close()
                return
            except OSError:
                time.sleep(0.1)
        raise SystemExit(f"Gitea did not start:\n{(self.folder / 'output').read_text()}")

    def ask(self, user: str, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self.tokens[user]}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with urllib.request.urlopen(urllib.request.Request(f"{URL}/api/v1/{path}", data, headers, method=method)) as response:
            return json.loads(response.read() or "null")

    def close(self) -> None:
        self.server.kill()
        self.server.wait()
