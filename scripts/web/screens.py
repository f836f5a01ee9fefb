"""Each screen, used as an owner would."""

import json
import re
import threading
from collections.abc import Iterable, Iterator

import sample
from model import Call
from playwright.sync_api import expect
from rig import Rig, until
from sample import ACCEPT, DONE, one_file, plan, run, write


def an_empty_project_takes_an_idea(rig: Rig) -> None:
    model = {name: rig.env.pop(name) for name in list(rig.env) if "OPENAI" in name or name == "CLK_PROVIDER"}
    page = rig.open()
    expect(page.locator("#setup")).to_contain_text("clk setup")
    rig.look("first-use")
    page.get_by_role("link", name="Runs").click()
    expect(page.locator(".empty")).to_contain_text("no run here yet")
    assert not list(rig.root.iterdir()), "looking has changed the folder"

    rig.end_server()
    rig.env |= model
    rig.mock.script = lambda call: one_file(call, "hello.txt")
    rig.serve()
    rig.open()
    rig.keys("i")
    page.keyboard.type("Say hello")
    rig.keys("Control+Enter")
    expect(page).to_have_url(re.compile("/runs/.*/live$"))
    expect(page.locator(".standing .pill")).to_have_text("done")
    assert (rig.root / "hello.txt").read_text() == "Done.\n"


def the_morning_lists_adds_orders_starts_and_answers(rig: Rig) -> None:
    rig.make_project()
    rig.add(sample.SHARES, sample.CHARTS, sample.CURRENCY)
    page = rig.open()
    rig.keys("g")
    page.locator("#night").get_by_label("Most it may cost").fill("lots")
    rig.keys("Enter")
    expect(page.locator("#night .form-error")).to_contain_text("expected a number")
    page.locator("#night").get_by_label("Most it may cost").fill("5")
    rig.look("start-night")
    rig.keys("Enter")
    expect(page.locator(".night")).to_contain_text("Has finished")
    expect(page.locator("h1")).to_have_text("1 waiting for you, 2 ready for review")
    expect(page.locator(".night")).to_contain_text(re.compile(r"\$0\.\d+ of \$5\.00"))
    expect(page.locator(".item .id")).to_have_text(["3", "1", "2"])
    expect(page.locator("#item-1")).to_contain_text(re.compile(r"2 proven\s*1 untested\s*3 files \+\d+ −2\s*\$0\."))

    for text in ["Export a bill as CSV", "Remember who has paid", "Split by what each person ordered"]:
        page.get_by_label("What to build or change").fill(text)
        page.get_by_role("button", name="Add to the backlog").click()
        expect(page.get_by_role("link", name=text)).to_be_visible()
    page.locator("#item-6 a").focus()
    for order in (["4", "6", "5"], ["6", "4", "5"]):
        rig.keys("K")
        expect(page.locator("#group-5 .id")).to_have_text(order)
    page.get_by_role("button", name="Move item 4 down").click()
    expect(page.locator("#group-5 .id")).to_have_text(["6", "5", "4"])
    rig.look("morning")

    page.get_by_role("button", name="Start item 5").click()
    page.locator("#night").get_by_role("button", name="Start").click()
    expect(page.locator(".night")).to_contain_text("Has worked on the items that you named")
    assert rig.statuses() == "ready ready needs_you waiting ready waiting"

    expect(page.locator("#item-3")).to_contain_text(sample.QUESTION)
    page.get_by_label("Your answer").fill("Use euros, at a fixed rate.")
    page.get_by_role("button", name="Answer").click()
    expect(page.locator("#item-3 .pill")).to_have_text("paused")
    before = len(rig.mock.calls)
    page.get_by_role("button", name="Start the night").click()
    page.get_by_label("Items at once").fill("1")
    rig.keys("Enter")
    expect(page.locator("h1")).to_have_text("6 ready for review")
    assert list(dict.fromkeys(call.item for call in rig.mock.calls[before:])) == ["3", "6", "4"]


def a_live_item_is_approved_stopped_and_started_in_place(rig: Rig) -> None:
    rig.make_project()
    rig.add("Count the lines", "Keep the night going")
    may_finish = threading.Event()

    def script(call: Call) -> str:
        if call.agent == "engineer" and call.item == "1" and call.turn == 0:
            return run("wc -l bill.py")
        if call.agent == "engineer" or call.item == "2":
            may_finish.wait()
        return one_file(call, f"item{call.item}.txt")

    rig.mock.script = script
    rig.clk("backlog", "run", "--detach", "--approve", "--max-cost", "9")
    page = rig.open()
    row = page.locator("#item-1")
    while True:
        command = row.locator("pre").inner_text()
        if "wc -l" in command:
            rig.look("approval")
        asking = row.locator(".callout").get_attribute("id")
        row.get_by_role("button", name="Approve").click()
        expect(page.locator(f"[id='{asking}']")).to_have_count(0)
        expect(row.locator(".title")).to_be_focused()
        if "wc -l" in command:
            break
    until("the command has run", lambda: rig.mock.has_heard("10 bill.py"))
    expect(row.locator(".cost")).to_contain_text("$")
    expect(page.locator(".night")).not_to_contain_text("$0.00 of")

    row.get_by_role("button", name="Stop item 1").click()
    row.get_by_role("button", name="Start item 1").click()
    expect(rig.toast()).to_contain_text("as soon as a job is free")
    expect(row.locator(".pill")).to_have_text("running")
    page.locator("h1").focus()
    rig.keys("t", "Enter")
    expect(page.locator(".night")).to_contain_text("Was stopped")
    may_finish.set()


def a_review_goes_from_the_evidence_to_accepting_by_keyboard_alone(rig: Rig) -> None:
    rig.make_project()
    rig.add(sample.SHARES, sample.CHARTS)
    rig.clk("backlog", "run")
    page = rig.open()
    rig.keys("j", "Enter")
    expect(page.locator("h1")).to_have_text(sample.SHARES)
    sides = page.locator("#requirement-R1 .side")
    expect(sides).to_contain_text(["999 != 1000", "OK"])
    expect(page.locator(".notes")).to_contain_text(sample.CAVEAT)
    expect(page.locator(".file .path")).to_have_text(["bill.py", "tests/test_shares.py", "uv.lock"])
    expect(page.locator(".file[open]")).to_have_count(2)
    expect(page.locator(".untested ins")).to_have_text([re.compile("def in_dollars"), re.compile("return f")])

    rig.keys("u")
    expect(page.locator(".untested .keyword").first).to_have_text("def")
    rig.keys("c")
    page.keyboard.type("Nothing calls this. Drop it.")
    rig.keys("Escape", "n", "j", "j", "c")
    page.keyboard.type("Never mind")
    rig.keys("Control+a", "Backspace", "Escape", "p", "p", "j", "j", "j", "j", "c")
    page.keyboard.type("Say that amounts are in cents.")
    rig.keys("Control+Enter")
    page.reload()
    expect(page.locator("div.comment")).to_have_count(2)
    expect(page.locator("#comment-count")).to_have_text("2")
    rig.keys("j", "j", "Enter")
    expect(page.locator("#requirement-R2 .check")).to_be_hidden()
    page.locator("h1").focus()
    rig.look("review")
    rig.keys("n", "n", "n", "Enter")
    expect(page.locator("#file-2")).to_contain_text("package-39")

    rig.keys("s")
    page.keyboard.type("Keep it short.")
    rig.look("send-back")
    rig.keys("Control+Enter")
    expect(rig.toast()).to_contain_text("It is sent back")
    expect(page.locator("div.comment")).to_have_count(0)

    def mending(call: Call) -> str:
        if call.stage.startswith("specify"):
            return "JUDGED: R3 by a reader\nJUDGED: R5 by a reader\nCHECK: R4 ! grep -q in_dollars bill.py && grep -q divmod bill.py\n"
        return ACCEPT if call.agent == "qa" else write("bill.py", sample.FAIR_BILL.partition("\n\ndef in_dollars")[0]) + DONE

    rig.mock.script = mending
    rig.keys("g", "Enter")
    expect(page.locator(".standing .pill")).to_have_text("ready")
    expect(page.locator("#requirement-R4")).to_contain_text("Nothing calls this. Drop it. (bill.py, line 16: def in_dollars")
    expect(page.locator("details.claim")).to_have_count(5)
    expect(page.locator(".diff")).not_to_contain_text("in_dollars")

    rig.keys("v")
    expect(rig.toast()).to_contain_text("The receipt is true")
    rig.keys("Escape", "a")
    expect(page.locator("#accept")).to_contain_text("Hand out the odd cents one by one")
    rig.look("accept")
    rig.keys("Enter")
    expect(page.locator(".standing .pill")).to_have_text("accepted")
    assert "divmod" in (rig.root / "bill.py").read_text()

    rig.keys("]")
    expect(page.locator("h1")).to_have_text(sample.CHARTS)
    picture = page.get_by_alt_text("Screenshot: screenshots/shares.png")
    expect(picture).to_have_js_property("naturalWidth", 240)
    rig.look("screenshots")
    rig.keys("x", "Enter")
    expect(page.locator(".standing .pill")).to_have_text("rejected")
    assert rig.statuses() == "accepted rejected"
    rig.keys("?")
    rig.look("keys")


def a_release_a_dispute_and_a_flake_show_and_the_item_is_published(rig: Rig) -> None:
    rig.make_project()
    remote = f"{rig.mock.url}/team/splitbill.git"
    rig.git("clone", "-q", "--bare", ".", "../remote.git")
    rig.git("remote", "add", "origin", remote)
    rig.git("config", f"url.{rig.home}/remote.git.insteadOf", remote)
    rig.env |= {"CLK_FORGE_KIND": "github", "GITHUB_TOKEN": "dummy-token-0123456789"}
    rig.add(sample.TIPS)
    rig.clk("backlog", "run")
    page = rig.open("/items/1")
    for words in ["It pinned rounding down", "The old test expects 1148", "the very rounding", "test_sometimes"]:
        expect(page.locator(".notes")).to_contain_text(words)
    rig.look("notes")
    rig.keys("P", "Enter")
    expect(page.get_by_role("link", name="Pull request 1")).to_have_attribute("href", f"{rig.mock.url}/pull/1")
    assert rig.mock.pull_requests[0]["head"] in rig.git("ls-remote", "origin")

    rig.clk("replay", "1", "--html", "../page.html")
    requests: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"file://{rig.home}/page.html")
    expect(page.locator("#requirement-R1 .side")).to_contain_text(["AssertionError", "passes"])
    expect(page.locator(".diff ins .keyword").first).to_have_text("return")
    assert requests == [page.url] and page.locator("script").count() == 0
    rig.look("replay")


def a_run_is_watched_steered_stopped_and_resumed_and_outlives_the_server(rig: Rig) -> None:
    rig.make_project()
    may_finish = threading.Event()
    stages: list[dict[str, object]] = [
        {"id": "parse", "objective": "Parse."},
        {"id": "write", "objective": "Write."},
        {"id": "wire", "objective": "Join them.", "depends_on": ["parse", "write"]},
    ]

    def slowly() -> Iterator[str]:
        yield "I will write the exporter first.\n\nACTION: write\nPATH: export.py\nCONTENT:\nimport csv\n"
        yield "def export(bill, file):\n    writer = csv.writer(file)\n"
        may_finish.wait()
        yield f"END_ACTION\n{DONE}"

    def script(call: Call) -> str | Iterable[str]:
        if call.agent == "chief":
            return plan("A bill can be saved as CSV", stages=stages)
        return slowly() if call.stage == "wire" else one_file(call, "export.py" if call.agent == "qa" else f"{call.stage}.py", "pass")

    rig.mock.script = script
    page = rig.open()
    page.get_by_label("What to build or change").fill("Export a bill as CSV")
    page.get_by_text("Options").click()
    page.locator("#composer").get_by_label("Most it may cost").fill("2")
    page.get_by_role("button", name="Build it now").click()
    expect(page.locator(".agent.working")).to_contain_text("writer = csv.writer(file)")
    expect(page.locator("svg a.good .name")).to_have_text(["parse", "write"])
    expect(page.locator("#totals")).to_contain_text("of $2.00")
    expect(page.locator("#progress")).to_contain_text("Turns without progress")
    rig.keys("Escape", "i")
    page.keyboard.type("Use semicolons", delay=120)
    rig.look("live")
    rig.keys("Control+Enter")
    expect(page.locator(".log")).to_contain_text("Use semicolons")

    rig.keys("Escape", "t")
    expect(page.locator(".standing .pill")).to_have_text("stopped")
    rig.keys("g", "Enter")
    expect(page.locator(".agent.working")).to_contain_text("csv.writer")
    assert rig.mock.has_heard("Use semicolons")

    port = rig.url.rpartition(":")[2]
    rig.end_server()
    expect(page.locator("#connection")).to_have_text("Reconnecting…")
    rig.keys("Escape", "t")
    expect(page.locator("#toasts")).to_contain_text("does not answer")
    may_finish.set()
    until("the run has finished by itself", lambda: json.loads(rig.clk("status", "--json"))["status"] == "done")
    rig.serve("--port", port)
    expect(page.locator("#connection")).to_have_text("Open the new link")
    tab = page.context.new_page()
    tab.goto(f"{rig.url}/#token={rig.token}")
    expect(tab.locator(".screen")).to_be_visible()
    tab.close()
    expect(page.locator(".standing .pill")).to_have_text("done")
    expect(page.locator("#connection")).to_be_empty()
    expect(page.locator("#toasts")).to_be_empty()


def the_history_has_the_files_as_they_were_and_forks(rig: Rig) -> None:
    rig.make_project()
    rig.add(sample.SHARES)
    rig.clk("backlog", "run")
    page = rig.open("/items/1/history")
    picked = page.locator(".picked")
    page.locator(".event", has_text="engineer/build").filter(has_text="replied").click()
    expect(picked.locator("pre").first).to_contain_text("COMMIT: Hand out the odd cents")
    picked.get_by_text("The prompt that it answers").click()
    expect(picked).to_contain_text("=== system ===")
    page.get_by_text("Who worked when").click()
    expect(page.locator(".activity svg")).to_contain_text("engineer")
    rig.look("history")

    rig.keys("e")
    picked.get_by_role("link", name="bill.py").click()
    expect(picked.locator(".source")).to_contain_text("round(total / people)")
    before_the_work = page.url
    rig.keys("j")
    expect(picked.locator(".source")).to_contain_text("divmod")
    rig.look("files-then")
    page.get_by_label("Event", exact=True).fill("1")
    expect(picked).to_contain_text("no commit yet")

    rig.keys("e", "/")
    page.keyboard.type("test_add_up")
    expect(page.locator(".event").first).to_contain_text("test_add_up")
    page.locator(".event", has_text="fails on the base").first.click()
    expect(picked).to_contain_text("999 != 1000")
    page.get_by_label("Search the events").fill("no such words")
    expect(page.locator(".event-list")).to_contain_text("No event matches")

    page.goto(before_the_work)
    picked.get_by_role("link", name="Event").wait_for()
    calls_so_far = len(rig.mock.calls)
    rig.keys("f")
    page.keyboard.type("Mind the zebra")
    rig.keys("Control+Enter")
    expect(page).to_have_url(re.compile(r"/runs/[\d-]+/live$"))
    expect(page.locator(".standing .pill")).to_have_text("done")
    assert any("Mind the zebra" in call.prompt for call in rig.mock.calls[calls_so_far:])
    assert (rig.git("branch", "--show-current"), rig.git("status", "--short"), rig.statuses()) == ("main\n", "", "ready")
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.locator(".item")).to_have_count(2)
    rig.look("runs")


def a_loops_chart_opens_each_experiment(rig: Rig) -> None:
    rig.make_project({"cost.py": "print(100)\n"})
    values = [80, 95, 60, 72]

    def script(call: Call) -> str:
        value = values[int(call.stage.removeprefix("ralph-")) - 1]
        return f"HYPOTHESIS: It can be done in {value}\n" + write("cost.py", f"print({value})") + DONE

    rig.mock.script = script
    rig.clk("loop", "--mode", "ralph", "--metric", "python3 cost.py", "--minimize", "--validate", "true", "--max-iterations", "4", "Make it cheaper")
    page = rig.open("/runs/last/history")
    for number, fate in [(2, "reverted"), (3, "kept")]:
        page.locator("#charts svg a:has(circle)").nth(number).click()
        expect(page.locator("#charts .standing .pill")).to_have_text(fate)
        expect(page.locator("#charts .words")).to_have_text(f"It can be done in {values[number - 1]}")
        expect(page.locator(".picked ins")).to_have_text(f"+print({values[number - 1]})")
    expect(page.get_by_role("button", name="Send back")).to_have_count(0)
    rig.look("experiment")


def a_screen_says_that_it_is_loading_or_what_is_wrong_and_recovers(rig: Rig) -> None:
    rig.make_project()
    rig.add("Write a file")
    page = rig.open()
    held = []
    page.route("**/views/runs", lambda route: held.append(route))
    page.get_by_role("link", name="Runs").click()
    expect(page.locator(".loading")).to_be_visible()
    rig.look("loading")
    held.pop().abort()
    expect(page.locator("h1")).to_have_text("No connection")
    page.unroute("**/views/runs")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("h1")).to_have_text("Runs")

    page.goto(f"{rig.url}/items/7")
    expect(page.locator(".problem")).to_contain_text("There is no item 7")
    rig.look("not-found")
    page.goto(f"{rig.url}/items/1")
    expect(page.locator(".empty")).to_contain_text("It has not begun")

    page.route("**/api/changes", lambda route: route.abort())
    page.reload()
    expect(page.locator("#connection")).to_have_text("Reconnecting…")
    rig.clk("backlog", "run")
    page.unroute("**/api/changes")
    expect(page.locator(".standing .pill")).to_have_text("ready")

    rig.end_server()
    [log] = rig.root.glob(".git/clk/worktree-runs/*/runs/*/events.redb")
    log.write_bytes(b"no log")
    rig.serve()
    rig.open("/runs")
    expect(page.locator(".item .pill")).to_have_text("unreadable")
    for tab in ("", "/live", "/history"):
        expect(rig.open(f"/items/1{tab}").locator("main")).to_contain_text("is damaged")


CASES = [
    an_empty_project_takes_an_idea,
    the_morning_lists_adds_orders_starts_and_answers,
    a_live_item_is_approved_stopped_and_started_in_place,
    a_review_goes_from_the_evidence_to_accepting_by_keyboard_alone,
    a_release_a_dispute_and_a_flake_show_and_the_item_is_published,
    a_run_is_watched_steered_stopped_and_resumed_and_outlives_the_server,
    the_history_has_the_files_as_they_were_and_forks,
    a_loops_chart_opens_each_experiment,
    a_screen_says_that_it_is_loading_or_what_is_wrong_and_recovers,
]
