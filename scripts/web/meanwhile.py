"""What happens to a page while the owner is using it."""

import json
import subprocess
import threading

import sample
from model import Call
from playwright.sync_api import expect
from rig import Rig, until
from sample import DONE, one_file, plan, run, write


def typing_never_becomes_a_shortcut_when_its_field_goes(rig: Rig) -> None:
    rig.make_project()
    rig.add("Write a file")
    may_finish = threading.Event()

    def script(call: Call) -> str:
        if call.agent == "engineer":
            may_finish.wait()
        return one_file(call, "a.txt")

    rig.mock.script = script
    rig.clk("backlog", "run", "--detach")
    page = rig.open("/items/1/live")
    page.locator("#say textarea").focus()
    page.keyboard.type("Do not l")
    may_finish.set()
    expect(page.locator(".standing .pill")).to_have_text("ready")
    page.keyboard.type("and this yet")
    expect(page.locator("#unsent textarea")).to_have_value("Do not land this yet")
    rig.keys("Escape")
    page.locator("h1").focus()
    page.keyboard.type("a stray word")
    expect(page.locator("#accept")).to_be_visible()
    assert not page.locator("form[aria-busy]").count() and rig.statuses() == "ready"


def comments_and_marks_follow_a_diff_that_changes_under_them(rig: Rig) -> None:
    rig.make_project()
    rig.add("Write a module")
    may_go_on = threading.Event()
    stages: list[dict[str, object]] = [
        {"id": "first", "objective": "Begin."},
        {"id": "second", "objective": "Go on.", "depends_on": ["first"]},
    ]

    def script(call: Call) -> str:
        if call.agent == "chief":
            return plan("There is a module", stages=stages)
        if call.stage == "second":
            may_go_on.wait()
            return write("a.py", "unused = 0\n\nalpha = 1\nbeta = 2") + DONE
        return one_file(call, "a.py", "alpha = 1\nbeta = 2")

    rig.mock.script = script
    rig.clk("backlog", "run", "--detach")
    page = rig.open("/items/1")
    page.locator(".code-line", has_text="beta").click(position={"x": 5, "y": 5})
    page.keyboard.type("About")
    may_go_on.set()
    expect(page.locator(".standing .pill")).to_have_text("ready")
    expect(page.locator(".untested ins").first).to_contain_text("unused")
    page.keyboard.type(" beta")
    expect(page.locator(".code-line:has(+ .comment)")).to_contain_text("beta = 2")
    expect(page.locator(".comment textarea")).to_have_value("About beta")

    tab = page.context.new_page()
    tab.goto(page.url)
    tab.locator(".code-line", has_text="alpha").click(position={"x": 5, "y": 5})
    tab.keyboard.type("About alpha")
    tab.close()
    expect(page.locator("#comment-count")).to_have_text("2")
    expect(page.locator("#listed-comments")).to_contain_text("a.py:4")
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#unsent-comments")).to_be_visible()


def a_crashed_item_is_started_and_accepted_with_the_one_before_it(rig: Rig) -> None:
    rig.make_project()
    rig.add(sample.SHARES)
    rig.clk("backlog", "run")
    rig.clk("backlog", "add", "--after", "1", "Write a file")
    is_called, may_finish = threading.Event(), threading.Event()

    def script(call: Call) -> str:
        is_called.set()
        may_finish.wait()
        return one_file(call, "a.txt")

    rig.mock.script = script
    night = subprocess.Popen([rig.binary, "backlog", "run"], cwd=rig.root, env=rig.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    until("the item has begun", is_called.is_set)
    night.kill()
    night.wait()
    page = rig.open()
    expect(page.locator("h1")).to_have_text("1 ready for review, 1 paused")
    may_finish.set()
    page.get_by_label("What to build or change").fill("A draft")
    page.get_by_role("link", name="Write a file").click()
    page.get_by_role("button", name="Start item 2").click()
    rig.keys("Enter")
    expect(page.locator(".standing .pill")).to_have_text("ready")
    rig.keys("a")
    expect(page.locator("#accept")).to_contain_text("built on item 1")
    expect(page.locator("#unsent-comments")).to_be_hidden()
    rig.keys("Enter")
    expect(page.locator(".standing .pill")).to_have_text("accepted")
    assert rig.statuses() == "accepted accepted"
    page.go_back()
    expect(page.get_by_label("What to build or change")).to_have_value("A draft")


def a_refusal_is_shown_although_its_dialog_has_gone(rig: Rig) -> None:
    rig.make_project()
    rig.add(sample.SHARES)
    rig.clk("backlog", "run")
    page = rig.open("/items/1")
    held = []
    page.route("**/api/items/1/accept", lambda route: held.append(route))
    page.get_by_role("button", name="Accept").click()
    rig.keys("Enter")
    rig.clk("backlog", "reject", "1")
    expect(page.locator(".standing .pill")).to_have_text("rejected")
    held.pop().continue_()
    expect(page.locator("#toasts .bad")).to_contain_text("rejected")


def the_graph_and_the_diff_of_a_large_run_follow_its_screens(rig: Rig) -> None:
    rig.make_project()
    stages = [{"id": f"s{number}", "agent": "engineer", "objective": "Write."} for number in range(201)]
    (rig.home / "flow.yaml").write_text(json.dumps({"name": "flow", "stages": stages}))
    rig.mock.script = lambda call: write(f"{call.stage}.py", "def step(): pass") + DONE
    rig.clk("run", "Many files", "--workflow", "../flow.yaml")
    page = rig.open("/runs/last/live")
    page.locator("#progress").scroll_into_view_if_needed()
    expect(page.locator("#progress svg a.good")).to_have_count(201)
    rig.keys("1")
    expect(page.locator(".file")).to_have_count(201)
    expect(page.locator(".code-line .keyword").first).to_have_text("def")


def a_spent_budget_keeps_the_dialog_open_until_it_is_raised(rig: Rig) -> None:
    rig.make_project()
    rig.add("Write a file")
    rig.mock.script = lambda call: one_file(call, "a.txt")
    rig.clk("backlog", "run", "--max-tokens", "100", code=3)
    rig.clk("run", "Write a file", "--max-tokens", "100", code=3)
    for path, name, end in [("/", "night", "1 ready for review"), ("/runs/last", "resume", "done")]:
        page = rig.open(path)
        expect(page.locator(f"[data-open={name}]").first).to_be_visible()
        rig.keys("g", "Enter")
        expect(page.locator(f"#{name} .form-error")).to_contain_text("Give it a higher limit")
        page.locator(f"#{name}").get_by_label("Most tokens").fill("900000")
        rig.keys("Enter")
        expect(page.locator("#heading .pill, .morning h1")).to_have_text(end)


def an_item_is_built_on_another_and_anew_once_comments_have_taken_changes_back(rig: Rig) -> None:
    rig.make_project(sample.FILES | {"logo.bin": "\0old", "keep.txt": "Kept\n"})
    rig.add("Write a file")

    def script(call: Call) -> str:
        match call.item, call.stage:
            case "1", "build":
                return run(r"printf '\0new' >logo.bin; echo Lost >keep.txt") + write("a.txt", "A") + DONE
            case "1", "specify-2":
                return "CHECK: R2 grep -q old logo.bin\nCHECK: R3 grep -q Kept keep.txt\n"
            case "1", "rework-1":
                return run(r"printf '\0old' >logo.bin; echo Kept >keep.txt") + DONE
        return one_file(call, "a.txt" if call.item == "1" else "b.txt")

    rig.mock.script = script
    page = rig.open()
    page.get_by_label("What to build or change").fill("Write another")
    page.get_by_text("Options").click()
    page.get_by_label("After these backlog items").fill("1")
    expect(page.get_by_role("button", name="Build it now")).to_be_hidden()
    rig.look("options")
    page.get_by_role("button", name="Add to the backlog").click()
    expect(page.locator("#item-2")).to_be_visible()
    rig.clk("backlog", "run")
    expect(page.locator("#item-2")).to_contain_text("Built on item 1")

    rig.open("/items/1")
    expect(page.locator(".places")).to_contain_text("logo.bin")
    expect(page.locator("[data-path='logo.bin'] summary")).to_contain_text("1 untested")
    rig.get("/api/runs/1/redo", {"text": "Keep the logo", "comments": [{"path": "keep.txt", "line": 1, "text": "Keep this"}]})
    rig.open("/items/2")
    page.get_by_role("button", name="Send back").click()
    rig.keys("Control+Enter")
    expect(rig.toast()).to_contain_text("It is sent back")
    rig.clk("backlog", "run")
    rig.clk("verify", "1")
    rig.clk("backlog", "accept", "1")
    assert rig.git("log", "-1", "--format=%s") == "Revise keep.txt, logo.bin\n"
    assert rig.statuses() == "accepted ready"


CASES = [
    a_spent_budget_keeps_the_dialog_open_until_it_is_raised,
    an_item_is_built_on_another_and_anew_once_comments_have_taken_changes_back,
    the_graph_and_the_diff_of_a_large_run_follow_its_screens,
    typing_never_becomes_a_shortcut_when_its_field_goes,
    comments_and_marks_follow_a_diff_that_changes_under_them,
    a_crashed_item_is_started_and_accepted_with_the_one_before_it,
    a_refusal_is_shown_although_its_dialog_has_gone,
]
