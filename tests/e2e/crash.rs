//! Kills, full disks and panics, each followed by one command and compared with an undisturbed run.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use serde_json::json;

use crate::rig::*;
use crate::story::{self, RUN, UNDISTURBED, assert_as_if_undisturbed};

/// The points by number. Of a place that is passed often, `most` visits, evenly spread.
fn points(most: usize) -> Vec<(usize, &'static str)> {
    let mut visits = BTreeMap::<_, Vec<_>>::new();
    for (number, place) in (1..).zip(&UNDISTURBED.points) {
        visits
            .entry(place)
            .or_default()
            .push((number, place.as_str()));
    }
    let spread = |all: Vec<_>| {
        let step = all.len().div_ceil(most);
        all.into_iter().skip(step / 2).step_by(step)
    };
    visits.into_values().flat_map(spread).collect()
}

fn kill_at(points: Vec<(usize, &str)>) {
    let tried = points.len();
    let killed = AtomicUsize::new(0);
    each(points, |(number, _)| {
        let project = story::project();
        // Batching varies, so a run may have fewer points than the last number.
        let ended = project.clk_with_fault(&format!("kill:{number}"), RUN);
        assert!(
            ended.code == KILLED || (ended.code == 0 && number * 10 > UNDISTURBED.points.len() * 8),
            "{}",
            ended.text()
        );
        killed.fetch_add(usize::from(ended.code == KILLED), Ordering::Relaxed);
        project.clk(RUN).exits(0);
        assert_as_if_undisturbed(&project);
    });
    println!(
        "{tried} crash points tried, {} reached",
        killed.into_inner()
    );
}

#[test]
#[ignore = "takes minutes: cargo test --test e2e -- --ignored every_point"]
fn a_kill_at_every_point_changes_nothing() {
    kill_at(points(usize::MAX));
}

#[test]
fn a_kill_at_each_kind_of_point_changes_nothing() {
    kill_at(points(1));
}

#[test]
fn kills_during_resumes_change_nothing() {
    let project = story::project();
    project
        .clk_with_fault(&format!("kill:{}", story::point("file written", 1)), RUN)
        .exits(KILLED);
    // Each process gets one point further than the last.
    for nth in 1.. {
        let ended = project.clk_with_fault(&format!("kill:{nth}"), &["resume"]);
        if ended.code != KILLED {
            ended.exits(0);
            break;
        }
    }
    assert_as_if_undisturbed(&project);
}

#[test]
fn real_kills_at_random_moments_change_nothing() {
    each(sandboxes(), |mode| {
        let project = story::project().sandbox(mode);
        // The pauses only scatter the kills. Nothing is asserted of them.
        for pause in (1..=25).map(|round: u64| round * 8 + round * 7919 % 97) {
            let running = project.start(RUN);
            thread::sleep(Duration::from_millis(pause));
            let ended = running.kill();
            assert!([KILLED, 0].contains(&ended.code), "{}", ended.text());
        }
        project.clk(RUN).exits(0);
        assert_as_if_undisturbed(&project);
        wait_until("the children to end", || project.processes() == 0);
    });
}

#[test]
fn a_full_disk_halts_the_run_until_it_is_resumed() {
    each(points(1), |(number, _)| {
        let project = story::project();
        let ended = project.clk_with_fault(&format!("full:{number}"), RUN);
        if ended.code != 0 || *number < UNDISTURBED.points.len() * 8 / 10 {
            ended.exits(1).says("no storage space");
        }
        project.clk(RUN).exits(0);
        assert_as_if_undisturbed(&project);
    });
}

#[test]
fn a_write_to_the_log_that_really_fails_halts_the_run_until_it_is_resumed() {
    let project = Project::empty();
    project
        .model
        .script(|call| run(&format!("head -c 500000 /dev/urandom > {}", call.stage)) + DONE);
    project
        .clk_limited("-f 4000", &project.workflow(chain(8), &[]))
        .exits(1)
        .says("the run's log")
        .says("clk resume");
    project.clk(&["resume"]).exits(0);
    assert_eq!(project.tracked().len(), 8);
    assert_eq!(project.model.calls().len(), 8);
    assert_eq!(project.status(), "");
    project.assert_log_is_the_truth();
}

#[test]
fn a_step_that_writes_a_file_takes_five_appends() {
    let appends = |stages| {
        let project = Project::empty();
        project.model.script(|call| write(&call.stage, "text"));
        let args = project.workflow(chain(stages), &[]);
        project.clk_with_fault("count:../points", &args).exits(0);
        project.text("../points").matches("appended").count()
    };
    assert_eq!(appends(3) - appends(1), 2 * 5);
}

#[test]
fn an_actor_that_panics_is_restarted() {
    let places = [
        "journal",
        "appended",
        "conductor",
        "watchdog",
        "projector",
        "courier",
        "prompter",
        "applier",
        "committer",
        "chief",
        "clerk",
        "file written",
        "branch moved",
        "command ran",
        "item changed",
    ];
    each(places, |place| {
        let project = story::project();
        let nth = UNDISTURBED
            .points
            .iter()
            .filter(|at| at == place)
            .count()
            .div_ceil(2);
        project
            .clk_with_fault(&format!("panic:{place}:{nth}:1"), RUN)
            .exits(0);
        assert_eq!(of_kind(&project.events(), "actor_restarted").count(), 1);
        let located = regex::Regex::new(r"\[src/\S+:\d+\] .*panic.*injected fault").unwrap();
        // The projector's place lies after the run's end, when the log takes no more errors.
        assert!(*place == "projector" || located.is_match(&project.text(".clk/logs/session.log")));
        assert_as_if_undisturbed(&project);
    });
}

#[test]
fn an_actor_that_keeps_panicking_fails_the_request_and_not_the_run() {
    each(
        ["prompter", "engineer", "applier", "file written"],
        |place| {
            let project = Project::empty();
            project.model.script(|call| match &*call.agent {
                "chief" => role("engineer", "Try again."),
                _ => {
                    append("a.txt", "a")
                        + &append("b.txt", "b")
                        + &append("c.txt", "c")
                        + &append("d.txt", "d")
                }
            });
            project
                .clk_with_fault(&format!("panic:{place}:1:3"), &project.one_stage(&[]))
                .exits(0);
            assert_eq!(outcomes(&project.events(), "broke").count(), 1);
            assert_eq!(project.committed("a.txt"), "a");
            assert_eq!(project.status(), "");
            project.assert_log_is_the_truth();
        },
    );
}

#[test]
fn a_committer_that_keeps_panicking_halts_the_run_until_it_is_resumed() {
    let project = Project::empty();
    project.model.replies([write("a.txt", "a")]);
    project
        .clk_with_fault("panic:committer:2:1000", &project.one_stage(&[]))
        .exits(1)
        .says("panicked");
    project.clk(&["resume"]).exits(0);
    assert_eq!(project.committed("a.txt"), "a");
    assert_eq!(project.model.calls().len(), 1);
}

#[test]
fn a_first_run_survives_a_kill_while_it_makes_the_repository() {
    let begin = |fault: &str| {
        let project = Project::empty().sandbox("off");
        project.put("mine.txt", "mine\n");
        project.model.script(|_| append("mine.txt", "more"));
        project.clk_with_fault(fault, &project.one_stage(&[]));
        project
    };
    let points = begin("count:../points").text("../points");
    let survey_done = points.lines().position(|place| place == "effect done");
    each(1..=survey_done.unwrap() + 2, |number| {
        let project = begin(&format!("kill:{number}"));
        project.clk(&project.one_stage(&[])).exits(0);
        assert_eq!(project.committed("mine.txt"), "mine\nmore");
        assert_eq!(project.git(&["rev-list", "--count", "HEAD"]), "2");
        assert_eq!(project.status(), "");
    });
}

#[test]
fn what_the_owner_does_between_a_crash_and_its_resume_survives() {
    let project = Project::with(&[("mine.txt", "one\n")]);
    project
        .model
        .script(|_| run("echo x >> half.txt; until test -e go; do sleep 0.02; done") + DONE);
    let running = project.start(&project.one_stage(&[]));
    project.wait_for_file("half.txt");
    running.kill();
    assert_eq!(project.run_status(), "crashed");
    project.outlast_the_grace();
    project.put("mine.txt", "two\n");
    project.git(&["commit", "-qm", "Mine", "mine.txt"]);
    project.put("go", "");
    project.clk(&["run"]).exits(0);
    assert_eq!(project.committed("half.txt"), "x");
    assert_eq!(project.committed("mine.txt"), "two");
    assert_eq!(project.status(), "?? go");
    assert_eq!(project.model.calls().len(), 1);
}

/// A stand-in for Claude Code that makes `started` in the home, and answers once `go` is there.
fn with_waiting_program(project: Project) -> Project {
    let reply = write("program.txt", "written");
    let said = json!({ "type": "assistant", "message": { "content": [{ "text": reply }] } });
    let result = json!({ "type": "result", "is_error": false, "stop_reason": "end_turn" });
    project.put("../home/answer", format!("{said}\n{result}\n"));
    let script = "#!/bin/sh\ncd; cat > /dev/null; echo call >> started\n\
                  until test -e go; do sleep 0.02; done; cat answer\n";
    project.put("../home/program", script);
    let program = project.home.join("program");
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let agents = json!({ "agents": { "editor": { "provider": "claude" } } });
    project.put(".clk/config/agents.json", agents.to_string());
    project.set("CLK_CLAUDE_COMMAND", program.to_str().unwrap())
}

#[test]
fn a_redelivered_command_neither_ends_nor_waits_for_other_requests() {
    let project = with_waiting_program(Project::empty().sandbox("off"));
    // `first` ends once all three are under way, and the applier panics. Only its second try lets
    // the others finish, so the run cannot end if that try waits for them.
    let first = "until test -e ~/started -a -e ~/second; do sleep 0.02; done; \
                 test ! -e ~/first || touch ~/go; touch ~/first first.txt";
    let second = "touch ~/second; until test -e ~/go; do sleep 0.02; done; echo once >> second.txt";
    project.model.script(move |call| match &*call.stage {
        "first" => run(first) + DONE,
        _ => run(second) + DONE,
    });
    let stages = json!([
        { "id": "first", "objective": "Work." },
        { "id": "second", "objective": "Work." },
        { "id": "third", "objective": "Work.", "agent": "editor" },
    ]);
    let arguments = project.workflow(stages, &["--set", "workflow.isolation=worktree"]);
    project
        .clk_with_fault("panic:command ran:1:1", &arguments)
        .exits(0);

    assert_eq!(
        project.tracked(),
        ["first.txt", "program.txt", "second.txt"]
    );
    assert_eq!(project.committed("second.txt"), "once");
    assert_eq!(project.text("../home/started"), "call\n");
    // Both commands belonged to the applier that died. Neither's second try was disturbed.
    assert_eq!(outcomes(&project.events(), "cut_off").count(), 2);
    assert_eq!(project.model.calls().len(), 2);
}

#[test]
fn a_temporary_file_that_is_renamed_during_a_command_does_not_come_back() {
    const TEMPORARY: &str = ".clk/config/elsewhere/.clk-tmp";
    let project = Project::empty().sandbox("off");
    // The command plays a writer whose write began before `.clk/config` was backed up.
    project.put(TEMPORARY, "half");
    let finish = format!("mv {TEMPORARY} .clk/config/elsewhere/whole; touch a.txt");
    project.model.replies([run(&finish) + DONE]);
    project.clk(&project.one_stage(&[])).exits(0);
    assert!(project.has(".clk/config/elsewhere/whole"));
    assert!(!project.has(TEMPORARY));
}
