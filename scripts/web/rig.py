"""A repository, `clk web` on it, and a page of Chromium's that is watched for errors."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import sample
from model import Call, Mock
from playwright.sync_api import Browser, Locator, Page, expect

WIDTHS = {"wide": (1360, 900), "phone": (390, 844)}


def until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 90
    while not holds():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.1)


class Rig:
    def __init__(self, clk: str, browser: Browser, axe: Path, home: Path) -> None:
        self.binary, self.browser, self.axe, self.home = clk, browser, axe, home
        self.root, self.mock = home / "splitbill", Mock()
        self.texts: list[str] = []
        self.mock.script = self.team
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(home), "CLK_PROVIDER": "openai", "CLK_MAX_ITERATIONS": "0",
            "CLK_OPENAI_MODEL": "scripted", "CLK_OPENAI_ENDPOINT": f"{self.mock.url}/v1", "OPENAI_API_KEY": "sk-dummy-0123456789",
        }
        self.server: subprocess.Popen[str] | None = None
        self.url = self.token = ""
        self.complaints: list[str] = []
        self.root.mkdir()
        (home / ".gitconfig").write_text("[user]\nname=Owner\nemail=owner@example.com\n[init]\ndefaultBranch=main\n")
        self.page = self.new_page()

    def new_page(self) -> Page:
        width, height = WIDTHS["wide"]
        page = self.browser.new_context(viewport={"width": width, "height": height}, locale="en-US").new_page()
        page.set_default_timeout(45_000)
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("console", lambda line: self.complaints.append(line.text) if "Content Security Policy" in line.text else None)
        page.on("dialog", lambda dialog: self.complaints.append(f"a script has run: {dialog.message}"))
        return page

    def team(self, call: Call) -> str:
        team = sample.TEAMS.get(self.texts[int(call.item) - 1]) if call.item and int(call.item) <= len(self.texts) else None
        return team(call) if team else sample.one_file(call, f"item{call.item}.txt")

    def git(self, *words: str) -> str:
        return subprocess.run(["git", *words], cwd=self.root, env=self.env, check=True, capture_output=True, text=True).stdout

    def clk(self, *words: str, code: int = 0) -> str:
        done = subprocess.run([self.binary, *words], cwd=self.root, env=self.env, capture_output=True, text=True, check=False)
        assert done.returncode == code, f"{words}: exit {done.returncode}\n{done.stdout}{done.stderr}"
        return done.stdout

    def make_project(self, files: dict[str, str] = sample.FILES) -> None:
        for path, content in files.items():
            (self.root / path).parent.mkdir(exist_ok=True)
            (self.root / path).write_text(content)
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Split a bill")
        prices = {"input_per_1k": 0.003, "output_per_1k": 0.015}
        (self.home / ".config/clk").mkdir(parents=True)
        (self.home / ".config/clk/providers.json").write_text(json.dumps({"providers": {"openai": {"pricing": prices}}}))

    def add(self, *texts: str) -> None:
        for text in texts:
            self.clk("backlog", "add", text)
            self.texts.append(text)

    def statuses(self) -> str:
        return " ".join(item["status"] for item in json.loads(self.clk("backlog", "list", "--json")))

    def serve(self, *flags: str) -> None:
        self.server = subprocess.Popen([self.binary, "web", "--json", *flags], cwd=self.root, env=self.env, stdout=subprocess.PIPE, text=True)
        assert self.server.stdout
        said = json.loads(self.server.stdout.readline())
        self.url, self.token = said["url"], said["token"]

    def end_server(self) -> None:
        if self.server:
            self.server.kill()
            self.server.wait()

    def open(self, path: str = "/") -> Page:
        if not self.server:
            self.serve()
        self.page.goto(f"{self.url}{path}#token={self.token}")
        expect(self.page.locator(".screen")).to_be_visible()
        return self.page

    def ask(self, path: str, body: object = None, **headers: str) -> tuple[int, str]:
        """As a script would. A body makes it a POST."""
        usual = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        connection = HTTPConnection(self.url.removeprefix("http://"), timeout=90)
        connection.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body), usual | headers)
        response = connection.getresponse()
        return response.status, response.read().decode()

    def get(self, path: str, body: object = None) -> Any:
        status, text = self.ask(path, body)
        assert status == 200, f"{path}: {status} {text}"
        return json.loads(text)

    def keys(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)

    def toast(self) -> Locator:
        return self.page.locator("#toasts")

    def look(self, name: str) -> None:
        """At both widths and in both themes, the screen must fit and pass axe's rules of accessibility."""
        page = self.page
        page.evaluate(self.axe.read_text())
        for size, (width, height) in reversed(WIDTHS.items()):
            page.set_viewport_size({"width": width, "height": height})
            for theme in ("dark", "light"):
                page.emulate_media(color_scheme=theme)
                where = f"{name}-{size}-{theme}"
                if folder := os.environ.get("PICTURES"):
                    page.evaluate("scrollTo(0, 0)")
                    page.wait_for_timeout(400)
                    page.screenshot(path=f"{folder}/{where}.png", full_page=not page.locator("dialog[open]").count())
                if page.evaluate("document.documentElement.scrollWidth") > width:
                    self.complaints.append(f"{where} is too wide")
                for fault in page.evaluate("axe.run().then(results => results.violations)"):
                    first = fault["nodes"][0]
                    self.complaints.append(f"{where}: {fault['id']}: {first['html'][:200]}: {first['failureSummary']}")

    def close(self) -> None:
        for context in self.browser.contexts:
            context.close()
        self.end_server()
        subprocess.run([self.binary, "stop"], cwd=self.root, env=self.env, capture_output=True, check=False)
        self.mock.server.shutdown()
