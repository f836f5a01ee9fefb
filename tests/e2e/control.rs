//! Reaching a live run: stop, say, signals, status, and what it sends to the owner.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::json;

use crate::rig::*;

/// Says that it has begun, and waits for the test.
pub const HOLD: &str = "touch began; until test -e ../go; do sleep 0.02; done; rm began";

/// How the owner stops a run.
#[derive(Clone, Copy, Debug)]
enum Stop {
    Command,
    Signal(Signal),
}

#[test]
fn a_stop_ends_every_descendant_and_holds_until_resume() {
    const STUBBORN: &str = "echo x >> half.txt; test -e go || \
        { trap '' TERM; setsid sleep 600 & (sleep 600 &); touch began; sleep 600; }";
    let ways = [
        Stop::Command,
        Stop::Signal(Signal::INT),
        Stop::Signal(Signal::TERM),
    ];
    let cases = sandboxes()
        .iter()
        .zip(ways)
        .chain([(&"off", Stop::Signal(Signal::INT))]);
    each(cases, |(mode, way)| {
        let project = Project::with(&[]).sandbox(mode);
        project.model.replies([run(STUBBORN) + DONE]);
        let running = project.start(&project.one_stage(&[]));
        project.wait_for_file("began");
        match way {
            Stop::Signal(signal) => running.signal(*signal),
            Stop::Command => {
                project.clk(&["stop"]).exits(0).says("is stopped");
                assert!(project.processes() <= 1, "only clk itself may be left");
            }
        }
        running.wait().exits(130);
        assert_eq!(project.processes(), 0);
        assert_eq!(project.status(), "");
        assert_eq!(project.run_status(), "stopped");
        project.clk(&["run"]).exits(130).says("clk resume");
        project.put("go", "");
        project.clk(&["resume"]).exits(0);
        assert_eq!(project.committed("half.txt"), "x");
        assert_eq!(project.model.calls().len(), 1);
        project.assert_log_is_the_truth();
    });
}

fn waiting_on_its_model(project: &Project) -> Running {
    project.model.replies([SILENCE.into(), write("a.txt", "a")]);
    let running = project.start(&project.one_stage(&[]));
    wait_until("a call", || !project.model.calls().is_empty());
    running
}

#[test]
fn a_live_run_is_readable_admits_no_other_and_drops_its_call_when_stopped() {
    let project = Project::empty();
    let running = waiting_on_its_model(&project);
    assert_eq!(project.run_status(), "running");
    project.clk(&["runs"]).exits(0).says("running");
    project.clk(&["replay", "--verify"]).exits(0);
    for command in [
        &["run"][..],
        &["resume"],
        &["undo"],
        &["fork", "last", "--at", "5"],
        &["run", "--new", "More"],
    ] {
        project.clk(command).exits(2).says("clk stop");
    }
    project.clk(&["stop"]).exits(0);
    running.wait().exits(130);
    project.clk(&["resume"]).exits(0);
    assert_eq!(project.run_status(), "done");
    project.clk(&["stop"]).exits(0).says("not running");
    project
        .clk(&["say", "Too late"])
        .exits(2)
        .says("has finished");
}

#[test]
fn two_stops_at_once_both_succeed() {
    let project = Project::empty();
    let running = waiting_on_its_model(&project);
    let stops = [project.start(&["stop"]), project.start(&["stop"])];
    for stop in stops {
        stop.wait().exits(0);
    }
    running.wait().exits(130);
}

#[test]
fn the_summary_names_words_that_came_too_late_for_a_workflow() {
    let project = Project::empty();
    project.model.replies([write("a.txt", "a")]);
    let gate = format!("test -e a.txt && {{ {HOLD}; }}");
    let running = project.start(&project.one_stage(&["--validate", &gate]));
    project.wait_for_file("began");
    project.clk(&["say", "Also write b.txt"]).exits(0);
    project.put("../go", "");
    let unheard = "No agent has heard your \"Also write b.txt\"";
    running.wait().exits(0).says(unheard);
}

#[test]
fn a_run_that_does_not_answer_is_killed_and_stays_stopped() {
    let project = Project::empty();
    let running = waiting_on_its_model(&project);
    running.signal(Signal::STOP);
    project.clk(&["stop"]).exits(0).says("is stopped");
    running.wait().exits(KILLED);
    assert_eq!(project.run_status(), "stopped");
}

#[test]
fn a_run_is_reached_however_deep_its_project_lies() {
    let mut project = Project::empty();
    let arguments = ["run", "A poem"];
    project.root = project.root.join("deep".repeat(50));
    fs::create_dir(&project.root).unwrap();
    project.model.replies([SILENCE.to_owned()]);
    let running = project.start(&arguments);
    wait_until("a call", || !project.model.calls().is_empty());
    project.clk(&["say", "Dig"]).exits(0).says("has it");
    project.clk(&["stop"]).exits(0);
    running.wait().exits(130);
}

#[test]
fn an_agents_command_cannot_speak_as_the_owner() {
    // Only a command that names `.clk` sees it.
    const DIRECTLY: &str = "test -d .clk; clk say Forged > child.txt 2>&1";
    const AS_AN_ORPHAN: &str = "(setsid sh -c 'sleep 0.1; \
        clk say Forged > orphan.txt 2>&1; touch tried' &); \
        until test -e tried; do sleep 0.02; done";
    let binaries = Path::new(env!("CARGO_BIN_EXE_clk")).parent().unwrap();
    let path = format!("{}:/usr/bin:/bin", binaries.display());
    each(sandboxes(), |mode| {
        let project = Project::empty().sandbox(mode).set("PATH", &path);
        project
            .model
            .replies([run(&format!("{DIRECTLY}; {AS_AN_ORPHAN}")) + DONE]);
        project.clk(&project.one_stage(&[])).exits(0);
        let refusal = match **mode {
            "bubblewrap" => "cannot leave a message",
            _ => "cannot speak as its owner",
        };
        for file in ["child.txt", "orphan.txt"] {
            let said = project.text(file);
            assert!(said.contains(refusal), "{file}: {said}");
        }
        assert_eq!(of_kind(&project.events(), "owner_said").count(), 0);
    });
}

#[test]
fn the_owners_briefing_command_can_speak_for_them() {
    let answer = format!("if grep -q Which; then '{CLK}' say 'Take the blue one.'; fi");
    let project = Project::empty().set("CLK_BRIEFING_COMMAND", &answer);
    project.model.script(|call| match call.turn {
        0 => "POST: question\nTO: owner\nBODY:\nWhich colour?\nEND_POST\n".to_owned(),
        _ => SILENCE.to_owned(),
    });
    let running = project.start(&project.one_stage(&[]));
    wait_until("the question", || !project.model.calls().is_empty());
    wait_until("the answer", || {
        of_kind(&project.events(), "owner_said").count() == 1
    });
    running.kill();
}

#[track_caller]
fn wait_for_approval(project: &Project, command: &str) {
    wait_until(command, || {
        let status = project.clk(&["status", "--json"]).json();
        status[0]["approval"]["command"] == command
    });
}

#[test]
fn a_detached_run_is_answered_from_another_shell() {
    let project = Project::empty();
    project
        .model
        .replies([run("touch no"), run("touch yes # \u{1b}[2K") + DONE]);
    project
        .clk(&project.one_stage(&["--approve", "--detach"]))
        .exits(0);
    wait_for_approval(&project, "touch no");
    project
        .clk(&["approve", "--decline"])
        .exits(0)
        .says("touch no");
    wait_for_approval(&project, "touch yes # \u{1b}[2K");
    project.clk(&["status"]).says(r"touch yes # \u{1b}[2K");
    project.clk(&["approve"]).exits(0);
    project.clk(&["attach"]).exits(0);
    assert_eq!(project.tracked(), ["yes"]);
    project.clk(&["approve"]).exits(2).says("not waiting");
    project.assert_log_is_the_truth();
}

#[test]
fn a_question_outlasts_a_crash_and_no_file_can_answer_it() {
    let project = Project::empty();
    project.model.replies([run("touch yes") + DONE]);
    let (silent_input, _keeps_it_open) = std::io::pipe().unwrap();
    let running = project.start_with(&project.one_stage(&["--approve"]), |clk| {
        clk.stdin(silent_input)
    });
    wait_until("a call", || !project.model.calls().is_empty());
    wait_for_approval(&project, "touch yes");
    let status = project.clk(&["status", "--json"]).json();
    let request = &status[0]["approval"]["request"];
    running.kill();
    project.clk(&["approve"]).exits(2).says("clk resume");
    let answer = json!({ "answer": { "request": request, "outcome": "approved" } });
    project.put(".clk/inbox/1.json", answer.to_string());

    project.clk(&["resume", "--detach"]).exits(0);
    wait_for_approval(&project, "touch yes");
    project.clk(&["approve"]).exits(0);
    project.clk(&["attach"]).exits(0);
    assert_eq!(project.tracked(), ["yes"]);
    assert_eq!(project.model.calls().len(), 1);
}

#[test]
fn attach_prints_each_event_once_and_exits_as_the_run_does() {
    let project = Project::empty();
    let running = waiting_on_its_model(&project);
    let printed = project.root.join("../attached");
    let file = fs::File::create(&printed).unwrap();
    let attached = project.start_with(&["attach", "--json"], |clk| clk.stdout(file));
    wait_until("the past", || !project.text("../attached").is_empty());
    project.clk(&["say", "Mind the gap"]).exits(0);
    wait_until("the words", || {
        project.text("../attached").contains("Mind the gap")
    });
    project.clk(&["stop"]).exits(0);
    running.wait().exits(130);
    attached.wait().exits(130);
    assert_eq!(
        project.text("../attached"),
        project.clk(&["replay", "--json"]).stdout
    );
}

#[test]
fn a_crashed_run_can_be_stopped_and_told_something() {
    let project = Project::empty();
    waiting_on_its_model(&project).kill();
    project.clk(&["runs"]).exits(0).says("crashed");
    project
        .clk(&["run", "Something else"])
        .exits(2)
        .says("--new");
    project.clk(&["stop"]).exits(0);
    project.assert_log_is_the_truth();
    project.clk(&["run"]).exits(130);
    project
        .clk(&["say", "Mind the gap"])
        .exits(0)
        .says("not live");
    let resumed = project.clk(&["resume", "--json"]).exits(0).json();
    assert_eq!(resumed[1]["kind"], "owner_said");
    assert!(project.model.calls()[1].prompt.contains("Mind the gap"));
}

#[test]
fn stopping_a_crashed_run_does_not_make_the_owners_edits_the_commands() {
    let project = Project::with(&[("mine.txt", "one\n")]).sandbox("off");
    project
        .model
        .replies([run(HOLD) + &write("a.txt", "a") + DONE]);
    let running = project.start(&project.one_stage(&[]));
    project.wait_for_file("began");
    running.kill();
    project.outlast_the_grace();
    project.put("mine.txt", "two\n");
    project.put("../go", "");
    project.clk(&["stop"]).exits(0);
    project.clk(&["resume"]).exits(0);
    assert_eq!(project.text("mine.txt"), "two\n");
    assert_eq!(project.status(), " M mine.txt");
}

fn held_in_its_first_stage(project: &Project, stages: usize) -> Vec<&'static str> {
    project
        .model
        .script(|call| run(HOLD) + &write(&format!("{}.txt", call.stage), "x") + DONE);
    project.workflow(chain(stages), &[])
}

#[test]
fn after_iteration_lets_the_step_finish_and_say_reaches_the_next_prompt() {
    let project = Project::empty().sandbox("off");
    let running = project.start(&held_in_its_first_stage(&project, 2));
    project.wait_for_file("began");
    project.clk(&["say", "Prefer tabs"]).exits(0).says("has it");
    project.clk(&["stop", "--after-iteration"]).exits(0);
    project.put("../go", "");
    running.wait().exits(130);
    assert_eq!(project.tracked(), ["s1.txt"]);
    project.clk(&["resume"]).exits(0);
    assert!(project.model.calls()[1].prompt.contains("Prefer tabs"));
}

#[test]
fn a_closed_terminal_ends_nothing() {
    let project = Project::empty().sandbox("off");
    let (reader, writer) = std::io::pipe().unwrap();
    let stdout = writer.try_clone().unwrap();
    let running = project.start_with(&held_in_its_first_stage(&project, 2), |clk| {
        clk.stdout(stdout).stderr(writer)
    });
    project.wait_for_file("began");
    drop(reader);
    running.signal(Signal::HUP);
    project.put("../go", "");
    running.wait().exits(0);
    assert_eq!(project.tracked(), ["s1.txt", "s2.txt"]);
}

#[test]
fn a_prompt_edited_during_a_run_enters_the_log_and_the_next_call() {
    let project = Project::empty().sandbox("off");
    let running = project.start(&held_in_its_first_stage(&project, 2));
    project.wait_for_file("began");
    project.put(
        ".clk/prompts/engineer.md",
        "\u{feff}You hum while you work.\r\n",
    );
    wait_until("the edit to be logged", || {
        project
            .clk(&["replay", "--json"])
            .stdout
            .contains("You hum")
    });
    project.put("../go", "");
    running.wait().exits(0);
    assert!(
        project.model.calls()[1]
            .prompt
            .starts_with("You hum while you work.")
    );
    project.assert_log_is_the_truth();
}

#[test]
fn notifications_reach_both_receivers_once_across_a_crash() {
    let project = Project::empty().set("CLK_BRIEFING_COMMAND", "cat >> ../notifications");
    let hook = project.model.url("/hook");
    let project = project.set("CLK_BRIEFING_WEBHOOK", &hook);
    let hangs = |call: &Call| call.stage == "s2" && call.turn == 0;
    project.model.script(move |call| {
        if hangs(call) {
            SILENCE.into()
        } else {
            write(&call.stage, "x")
        }
    });
    let running = project.start(&project.workflow(chain(2), &[]));
    wait_until("the second stage", || project.model.calls().len() == 2);
    wait_until("both receipts", || {
        of_kind(&project.events(), "briefed").count() == 2
    });
    running.kill();
    project.clk(&["resume"]).exits(0);
    let posted = project.model.notifications();
    let kinds: Vec<_> = posted
        .iter()
        .map(|notification| &notification["kind"])
        .collect();
    assert_eq!(json!(kinds), json!(["deliverable", "deliverable", "end"]));
    assert_eq!(
        project.text("../notifications"),
        posted
            .iter()
            .map(|notification| format!("{notification}\n"))
            .collect::<String>()
    );
}

#[test]
fn a_dead_receiver_holds_up_nothing_and_is_reported_with_its_place() {
    let project = Project::empty().set("CLK_BRIEFING_COMMAND", "sleep 600");
    let hook = project.model.url("/broken/hook-password");
    let project = project.set("CLK_BRIEFING_WEBHOOK", &hook);
    let log = project.root.join(".clk/logs/session.log");
    project.model.script(move |call| {
        wait_until("the report", || {
            call.stage == "s1" || fs::read_to_string(&log).unwrap().contains("not delivered")
        });
        write(&call.stage, "x")
    });
    project.clk(&project.workflow(chain(2), &[])).exits(0);
    let log = project.text(".clk/logs/session.log");
    for expected in ["[src/actors/notifier.rs:", "caused by:", "backtrace:"] {
        assert!(log.contains(expected), "{log}");
    }
    assert!(!log.contains("hook-password"));
    assert!(project.text(".clk/state/briefing.md").contains("s2"));
    wait_until("the receiver to be ended", || project.processes() == 0);
}
