//! A backlog's night: its items, its one budget, its stops and its crashes.

use std::fs;

use serde_json::json;

use crate::rig::night::{NIGHT, team};
use crate::rig::*;

#[test]
fn each_item_has_its_own_branch_and_one_notification_sums_them_up() {
    let project = Project::for_night();
    project.put("mine.txt", "unsaved\n");
    let (a, stuck) = (project.add("a", &[]), project.add("stuck", &[]));
    project.add_gated("b", "test -s a.txt && test -s b.txt", &["--after", &a]);
    project.add("held", &["--after", &stuck]);
    project.writes(&[("a.txt", "a"), ("", ""), ("b.txt", "b"), ("held.txt", "x")]);
    let before = project.checkout();
    let webhook = format!("briefing.webhook={}", project.model.url("/hook"));
    project
        .night(&["--set", &webhook])
        .exits(1)
        .says("out of ideas")
        .says("clk say 2");

    assert_eq!(project.standing(), "ready needs_you ready waiting");
    assert_eq!((project.checkout(), project.worktree_count()), (before, 0));
    assert_eq!(
        project.git(&["ls-tree", "--name-only", &project.branch_of(1)]),
        "a.txt\nmine.txt"
    );
    let notifications = project.model.notifications();
    assert_eq!(
        Vec::from_iter(notifications.iter().map(|sent| &sent["title"])),
        ["Backlog: 1 needs_you, 2 ready, 1 waiting"]
    );
    project
        .clk(&["status"])
        .exits(0)
        .says("2 ready")
        .says("clk backlog accept 1 3");
    project
        .clk(&["backlog", "show", "3"])
        .exits(0)
        .says("R1 proven")
        .says("+b");
    project.clk(&["replay", "3", "--verify"]).exits(0);
    project.clk(&["verify", "3"]).exits(0);
    project.clk(&["resume", "2"]).exits(2).says("clk say 2");

    project.clk(&["say", "2", "Use YARROW."]).exits(0);
    project.writes(&[("", ""), ("stuck.txt", "x"), ("", ""), ("held.txt", "x")]);
    project.night(&[]).exits(0);
    let calls = project.model.calls();
    assert!(
        calls
            .iter()
            .rfind(|call| call.item == "2" && call.agent == "engineer")
            .unwrap()
            .prompt
            .contains("YARROW")
    );
    assert!(
        calls
            .last()
            .unwrap()
            .prompt
            .contains("The owner said: Use YARROW.")
    );
}

#[test]
fn a_redo_goes_on_from_the_work_and_casts_doubt_on_what_was_built_on_it() {
    let project = Project::for_night();
    project.add("a", &[]);
    project.add("b", &["--after", "1"]);
    project.writes(&[("a.txt", "first try"), ("b.txt", "b")]);
    project.night(&[]).exits(0);
    project
        .clk(&["say", "1", "More."])
        .exits(2)
        .says("clk backlog redo 1");
    project
        .clk(&["backlog", "redo", "1", "Say YARROW instead."])
        .exits(0)
        .says("Item 2 needs another look");
    project.writes(&[("a.txt", "YARROW"), ("b.txt", "b")]);
    project.night(&[]).exits(1);

    assert_eq!(project.standing(), "ready needs_you");
    assert_eq!(
        project.items()[0]["requirements"][1]["text"],
        "Say YARROW instead."
    );
    let calls = project.model.calls();
    assert!(
        calls
            .iter()
            .rfind(|call| call.agent == "engineer")
            .unwrap()
            .prompt
            .contains("first try")
    );
    project.clk(&["replay", "1", "--verify"]).exits(0);
    project.shell("cp -a . ../squashed");
    project
        .clk(&["-C", "../squashed", "backlog", "accept", "1", "--squash"])
        .exits(0);
    assert!(
        project
            .git(&["-C", "../squashed", "log", "-1"])
            .contains("- Say YARROW instead")
    );

    project.clk(&["backlog", "redo", "1"]).exits(2);
    project.clk(&["backlog", "redo", "2"]).exits(0);
    project.night(&[]).exits(0);
    assert_eq!(
        project.git(&["show", &format!("{}:a.txt", project.branch_of(2))]),
        "YARROW"
    );
}

#[test]
fn one_budget_holds_through_kills_and_second_tries() {
    let project = Project::for_night();
    (0..12).for_each(|_| drop(project.add("a", &[])));
    project.model.script(|call| {
        if call.item == "2" {
            SILENCE.to_owned()
        } else {
            team(call, || write("a.txt", "a") + DONE)
        }
    });
    let budget = ["--jobs", "3", "--max-tokens", "20000"];
    let running = project.start(&[NIGHT, &budget].concat());
    wait_until("item 2's call", || {
        project.model.calls().iter().any(|call| call.item == "2")
    });
    running.kill();

    project.writes(&[("a.txt", "a"); 12]);
    project
        .night(&budget)
        .exits(3)
        .says("has reached its budget");
    let calls = project.model.calls();
    let lost = calls.iter().find(|call| call.item == "2").unwrap();
    let most_billed = (calls.len() - 1) * 450 + lost.max_tokens;
    assert!(
        most_billed <= 20_000 && project.standing().starts_with("ready ready"),
        "{most_billed}"
    );
    project.clk(&["backlog", "run"]).exits(3);
    assert_eq!(project.model.calls().len(), calls.len());

    project.night(&["--max-tokens", "900000"]).exits(0);
}

#[test]
fn an_item_that_reaches_its_cap_holds_up_no_other() {
    let project = Project::for_night();
    project.add("a", &["--max-tokens", "100"]);
    project.add("b", &[]);
    project.writes(&[("a.txt", "a"), ("b.txt", "b")]);
    project
        .night(&["--item-tokens", "200000"])
        .exits(1)
        .says("has reached its cap");
    assert_eq!(project.standing(), "failed ready");
}

#[test]
fn a_usage_limit_that_one_item_met_sends_the_next_straight_to_the_fallback() {
    let project = Project::for_night();
    let spare = json!({ "type": "openai", "endpoint": project.model.url("/v1"), "model": "spare" });
    let providers = json!({ "providers": { "spare": spare } });
    project.put("../home/.config/clk/providers.json", providers.to_string());
    project.add("1", &[]);
    project.add("2", &[]);
    project.model.script(|call| match &*call.model {
        "spare" => team(call, || write(&format!("{}.txt", call.item), "a") + DONE),
        _ => USED_UP.to_owned(),
    });
    project
        .night(&["--jobs", "1", "--set", "fallback=spare"])
        .exits(0);
    let mut refused = project.model.calls();
    refused.retain(|call| call.model != "spare");
    assert_eq!(Vec::from_iter(refused.iter().map(|call| &call.item)), ["1"]);
}

#[test]
fn items_are_added_told_and_stopped_while_the_night_runs() {
    let project = Project::for_night();
    project.add("a", &[]);
    project.model.script(|_| SILENCE.to_owned());
    let running = project.start(NIGHT);
    wait_until("the first call", || project.model.calls().len() == 1);
    project.night(&[]).exits(2).says("already");
    project.add("b", &[]);
    wait_until("the second call", || project.model.calls().len() == 2);
    project
        .clk(&["say", "1", "Use YARROW."])
        .exits(0)
        .says("The run has it");
    project
        .clk(&["backlog", "reject", "1"])
        .exits(2)
        .says("is running");
    project
        .clk(&["stop", "2"])
        .exits(0)
        .says("Item 2 is stopped");
    assert_eq!(
        project.clk(&["status", "1", "--json"]).json()[0]["live"],
        true
    );
    project
        .clk(&["stop"])
        .exits(0)
        .says("The backlog is stopped");
    running.wait().exits(130);

    project.writes(&[("a.txt", "a"), ("b.txt", "b")]);
    project.clk(&["backlog", "run"]).exits(0);
    assert!(
        project
            .model
            .calls()
            .iter()
            .all(|call| call.agent != "ralph"),
        "the night has lost its flags"
    );
}

#[test]
fn the_nights_time_limit_stops_its_runs() {
    let project = Project::for_night();
    project.add("a", &[]);
    project.model.script(|_| SILENCE.to_owned());
    project.night(&["--max-time", "1s"]).exits(3);
    assert_eq!(project.standing(), "running");
}

#[test]
fn a_checklist_as_people_save_it_is_added_once() {
    let project = Project::for_night();
    project.put("../todo.md", "\u{feff}# Tonight\r\n\r\n* [ ] Add a flag\r\n  with a default\r\n+ [x] Done long ago\r\n1. [ ] Fix \x1b[2Jthe leak\r\n");
    assert_eq!(
        project
            .clk(&["backlog", "add", "--file", "../todo.md"])
            .exits(0)
            .stdout,
        "1\n2\n"
    );
    project.put(
        "../todo.md",
        "- [ ] add a flag with a default\n- [ ] A third\n",
    );
    assert_eq!(
        project
            .clk(&["backlog", "add", "--file", "../todo.md"])
            .exits(0)
            .stdout,
        "3\n"
    );
    assert_eq!(project.items()[0]["text"], "Add a flag\nwith a default");
    assert!(!project.clk(&["backlog", "list"]).stdout.contains('\x1b'));
}

#[test]
fn an_item_that_would_land_on_a_runs_branch_is_warned_of_and_a_rejection_can_be_taken_back() {
    let project = Project::for_night();
    project.git(&["switch", "-c", "clk/20260101-000000-000"]);
    let added = project.clk(&["backlog", "add", "a"]).exits(0);
    added.says("it will land on clk/20260101-000000-000");
    project.clk(&["backlog", "reject", "1"]).exits(0);
    project.clk(&["backlog", "redo", "1"]).exits(0);
    assert_eq!(project.standing(), "waiting");
}

#[test]
fn bad_input_gets_a_clear_error_and_adds_nothing() {
    let project = Project::for_night();
    project.add("a", &[]);
    let cases: [(&[&str], &str); 11] = [
        (&["add", "x", "--after", "2"], "there is no item 2"),
        (&["add", " "], "the text is empty"),
        (&["add", "--file", "none.md"], "does not exist"),
        (&["add", "x", "--max-cost", "lots"], "expected a number"),
        (
            &["add", "x", "--set", "providers.openai.api_key=secret-1234"],
            "belongs to the machine",
        ),
        (&["add", "--issues", "clk"], "has no remote origin"),
        (&["accept", "1"], "item 1 is waiting"),
        (&["publish", "1"], "item 1 is waiting"),
        (&["show", "7"], "there is no item 7"),
        (&["reject", "one"], "an item's id is a number"),
        (&["run", "--dry-run"], "needs a model"),
    ];
    for (words, error) in cases {
        project
            .clk(&[&["backlog"], words].concat())
            .exits(2)
            .says(error);
    }
    project.git(&["switch", "-q", "--detach"]);
    project
        .clk(&["backlog", "add", "x"])
        .exits(2)
        .says("needs a branch");
    assert_eq!(project.standing(), "waiting");
    Project::empty()
        .clk(&["backlog", "add", "x"])
        .exits(2)
        .says("needs a git repository");
}

fn night_of_one_item() -> Project {
    let project = Project::for_night();
    project.add("a", &[]);
    project.writes(&[("a.txt", "a")]);
    project
}

/// How many crash points the night's own process passes, and how many its item's.
fn count_points() -> (usize, usize) {
    let project = night_of_one_item();
    let file = project.home.join("points");
    project
        .clk_with_fault(&format!("count:{}", file.display()), NIGHT)
        .exits(0);
    let points = fs::read_to_string(file).unwrap();
    let (of_night, of_item): (Vec<_>, Vec<_>) =
        points.lines().partition(|point| point.contains("backlog"));
    (of_night.len(), of_item.len())
}

/// The fault hits the night's process and the item's alike, each at its own Nth point.
fn kill_night_at(nths: impl Iterator<Item = usize>) {
    each(nths, |nth| {
        let project = night_of_one_item();
        project.clk_with_fault(&format!("kill:{nth}"), NIGHT);
        project.night(&[]).exits(0);
        assert_eq!(
            project.git(&["show", &format!("{}:a.txt", project.branch_of(1))]),
            "a"
        );
        assert!(project.model.calls().len() <= 4);
        project.clk(&["backlog", "accept", "1"]).exits(0);
        assert_eq!(project.worktree_count(), 0);
    });
}

#[test]
fn a_kill_at_any_point_of_the_night_or_of_making_a_worktree_costs_at_most_a_call_each() {
    let (of_night, of_item) = count_points();
    kill_night_at((1..=of_night).chain(of_item - 3..=of_item));
}

#[test]
#[ignore = "takes minutes: cargo test --test e2e -- --ignored every_point"]
fn a_kill_at_every_point_of_an_items_run_costs_at_most_a_call() {
    let (_, of_item) = count_points();
    println!("{of_item} points");
    kill_night_at(1..=of_item);
}

#[test]
fn items_take_their_turns_as_they_are_moved_or_named_and_the_budget_stays() {
    let project = Project::for_night();
    for name in ["a", "b", "c"] {
        project.add(name, &[]);
    }
    project.add("d", &["--after", "3"]);
    project.add("e", &[]);
    project.writes(&[
        ("a.txt", "x"),
        ("b.txt", "x"),
        ("c.txt", "x"),
        ("d.txt", "x"),
        ("e.txt", "x"),
    ]);
    project.clk(&["backlog", "move", "1", "--last"]).exits(0);
    project
        .clk(&["backlog", "move", "5", "--before", "2"])
        .exits(0);
    project
        .clk(&["backlog", "move", "9"])
        .exits(2)
        .says("no item 9");
    project.night(&["9"]).exits(2).says("no item 9");

    project
        .night(&["4", "--jobs", "1", "--max-tokens", "900000"])
        .exits(0)
        .says("goes on with the others");
    assert_eq!(project.standing(), "waiting waiting ready ready waiting");
    project.night(&[]).exits(0).says("budget: 900,000 tokens");
    let mut order = Vec::from_iter(project.model.calls().into_iter().map(|call| call.item));
    order.dedup();
    assert_eq!(order, ["3", "4", "5", "2", "1"]);
    assert_eq!(
        project.items()[0]["size"],
        json!({ "files": 1, "added": 1, "removed": 0 })
    );
}
