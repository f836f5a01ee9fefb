"""Who is kept out, and that text stays text."""

import socket
import subprocess
from http.client import HTTPConnection

from model import Call
from playwright.sync_api import expect
from rig import Rig, until
from sample import ACCEPT, DONE, plan, run, write

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><b data-post=/x>bold</b>"

REQUESTS: list[tuple[str, object]] = [("/api/backlog", None), ("/views", None), ("/api/changes", None), ("/api/items/1/reject", {})]


def a_wrong_token_shows_nothing_and_does_nothing(rig: Rig) -> None:
    rig.make_project()
    rig.add("A secret plan")
    rig.serve()
    page = rig.page
    page.goto(f"{rig.url}/items/1#token=wrong")
    expect(page.locator("h1")).to_have_text("This page needs its link")
    assert "secret plan" not in page.content()
    rig.look("wrong-token")
    for token in ("", "Bearer ", "Bearer wrong", f"Bearer {rig.token[:-1]}", f"Basic {rig.token}"):
        for path, body in REQUESTS:
            assert rig.ask(path, body, Authorization=token)[0] == 401, (token, path)
    assert rig.statuses() == "waiting"

    rig.open("/items/1")
    assert "#" not in page.url and not page.context.cookies()
    page.goto(f"{rig.url}/#token=wrong")
    expect(page.locator("#item-1")).to_be_visible()


def another_site_or_host_is_refused(rig: Rig) -> None:
    rig.make_project()
    rig.add("A secret plan")
    page = rig.open()
    for headers in [{"Origin": "http://example.com"}, {"Origin": "null"}, {"Origin": rig.mock.url}, {"Host": "example.com"}, {"Host": "127.0.0.1.example.com"}]:
        for path, body in [("/", None), *REQUESTS]:
            assert rig.ask(path, body, **headers)[0] == 403, (headers, path)

    # Another port of this machine is another site, even one that has the token.
    page.goto(rig.mock.url)
    attempt = """([url, token]) => fetch(url, {
        method: "POST", body: "{}", headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    }).then(() => "sent", () => "refused")"""
    assert page.evaluate(attempt, [f"{rig.url}/api/items/1/reject", rig.token]) == "refused"
    assert page.evaluate("localStorage.length + document.cookie.length") == 0
    assert rig.statuses() == "waiting"

    rig.open()
    with page.expect_console_message(lambda line: "Content Security Policy" in line.text):
        page.evaluate("document.body.insertAdjacentHTML('beforeend', '<img src=x onerror=\"window.ran = 1\">')")
    assert page.evaluate("window.ran") is None and "Content Security Policy" in rig.complaints.pop()


def markup_from_models_files_and_commands_stays_text(rig: Rig) -> None:
    rig.make_project()
    rig.add(MARKUP, f"Ask {MARKUP}")
    name = "<img src=x onerror=alert(3)>\".html"

    def script(call: Call) -> str:
        match call.agent, call.stage:
            case "chief", "cast":
                return plan(MARKUP, stages=[{"id": "build", "objective": MARKUP}])
            case "qa", "specify":
                return f"CHECK: R1 echo '{MARKUP}'; test -s page.html\n"
            case "qa" | "chief", _:
                return f"{ACCEPT}{MARKUP}"
        if call.item == "2":
            return f"ACTION: blocked\nREASON: {MARKUP}\nEND_ACTION\n"
        return f"{MARKUP}\nCOMMIT: {MARKUP}\n\n" + write("page.html", f"{MARKUP}\nhidden \u202e text") + run(f"echo x > '{name}'") + DONE

    rig.mock.script = script
    rig.clk("backlog", "run", code=1)
    rig.serve()
    reply = next(entry["line"]["seq"] for entry in rig.get("/api/runs/1/events?agent=engineer&search=replied")["events"])
    history = "/items/1/history"
    for path in ["/", "/runs", "/items/2", "/items/1/live", f"{history}?at={reply}", f"{history}?path=page.html", f"{history}?path=", "/items/1"]:
        page = rig.open(path)
        expect(page.locator("main")).to_contain_text("<img src=x onerror=alert(")
        assert page.locator("main :is(img, script, b[data-post])").count() == 0, path
    expect(page.locator(".diff")).to_contain_text("hidden \\u{202e} text")
    expect(page.locator(".diff .type").first).to_be_visible()

    page.locator(".file", has_text="alert(3)").locator(".code-line").click(position={"x": 20, "y": 8})
    page.keyboard.type(MARKUP)
    page.reload()
    expect(page.locator("div.comment textarea")).to_have_value(MARKUP)
    rig.keys("s")
    expect(page.locator("#listed-comments")).to_contain_text(f"{name}:1 {MARKUP}")
    rig.keys("Escape", "a")
    expect(page.locator(".commits")).to_contain_text("<img src=x")
    rig.keys("Enter")
    expect(rig.toast()).to_contain_text("<img src=x")
    assert page.locator("body :is(img[src=x], script, b[data-post])").count() == 0


def an_oversized_request_is_refused_before_it_has_arrived(rig: Rig) -> None:
    rig.make_project()
    rig.serve()
    host = rig.url.removeprefix("http://")
    head = f"POST /api/items HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {rig.token}\r\nContent-Type: application/json\r\n"
    endless = b"Transfer-Encoding: chunked\r\n\r\n" + b"10000\r\n" + (b" " * 0x10000 + b"\r\n10000\r\n") * 17
    for rest in (b"Content-Length: 9000000000\r\n\r\n", endless):
        with socket.create_connection(("127.0.0.1", int(host.partition(":")[2])), timeout=30) as connection:
            connection.sendall(head.encode() + rest)
            assert connection.recv(12) == b"HTTP/1.1 413"
    assert rig.ask(f"/api/runs/{'a' * 9000}")[0] == 414
    status, text = rig.ask("/api/items", {"text": "a" * 200_000})
    assert status == 400 and "over the limit" in text and rig.statuses() == ""


def the_browser_is_opened_with_a_ticket_that_works_once(rig: Rig) -> None:
    rig.make_project()
    opener = rig.home / "bin/xdg-open"
    opener.parent.mkdir()
    opener.write_text(f'#!/bin/sh\necho "$1" > {rig.home}/opening && mv {rig.home}/opening {rig.home}/opened\n')
    opener.chmod(0o755)
    env = rig.env | {"PATH": f"{opener.parent}:{rig.env['PATH']}"}
    rig.server = subprocess.Popen([rig.binary, "web"], cwd=rig.root, env=env, stdout=subprocess.PIPE, text=True)
    assert rig.server.stdout
    address, _, token = rig.server.stdout.readline().split()[-1].partition("/#token=")
    until("a browser is asked for", (rig.home / "opened").exists)
    link = (rig.home / "opened").read_text().strip()
    assert link.startswith(f"{address}/#ticket=") and token not in link

    # While a command of an agent's runs, the server must find the browser's own process to trust it.
    rig.mock.script = lambda call: run("sleep 600") if call.agent == "engineer" else plan()
    rig.clk("run", "--detach", "--validate", "false", "Sleep")
    until("the command runs", lambda: "sleep 600" in rig.clk("status"))
    rig.page.goto(link)
    expect(rig.page.locator(".screen")).to_be_visible()
    second = rig.new_page()
    second.goto(link)
    expect(second.locator("h1")).to_have_text("This page needs its link")

    connection = HTTPConnection(address.removeprefix("http://"))
    connection.request("GET", "/")
    assert token not in connection.getresponse().read().decode()


CASES = [
    a_wrong_token_shows_nothing_and_does_nothing,
    another_site_or_host_is_refused,
    markup_from_models_files_and_commands_stays_text,
    an_oversized_request_is_refused_before_it_has_arrived,
    the_browser_is_opened_with_a_ticket_that_works_once,
]
