//! What can be done with a log: replay, fork, undo, gc, and playing it as a provider.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::rig::*;
use crate::story::{self, RUN};

fn seq(event: Option<&Value>) -> String {
    event.unwrap()["seq"].to_string()
}

fn three_steps() -> Project {
    let project = Project::with(&[("list.txt", "start\n")]);
    project.model.script(|call| {
        append("list.txt", &call.stage) + &run(&format!("touch {}", call.stage)) + DONE
    });
    project.clk(&project.workflow(chain(3), &[])).exits(0);
    project
}

/// A finished run, in a project that has neither a model nor a key any more.
fn finished_and_offline() -> Project {
    let mut project = story::project();
    project.clk(RUN).exits(0);
    project
        .env
        .retain(|name, _| ["PATH", "HOME"].contains(name));
    project
}

#[track_caller]
fn replay(project: &Project, flags: &[&str]) -> Ended {
    project.clk(&[&["replay", "last"], flags].concat())
}

#[test]
fn the_timeline_can_be_widened_and_narrowed() {
    let project = finished_and_offline();
    replay(&project, &[])
        .exits(0)
        .says("refs/clk/")
        .says("painter");
    assert!(replay(&project, &["--all"]).stdout.len() > replay(&project, &[]).stdout.len());
    let painted = replay(&project, &["--agent", "Painter", "--json"])
        .exits(0)
        .json();
    assert!(!painted.is_empty());
    assert!(
        painted
            .iter()
            .all(|event| event["stage"] == "label" || event["stage"] == "cast")
    );
    assert!(
        !replay(&project, &["--stage", "count"])
            .exits(0)
            .says("count")
            .stdout
            .contains("ralph")
    );
}

#[test]
fn an_event_can_be_explained_and_shown() {
    let project = finished_and_offline();
    let events = project.events();
    let revert = seq(outcomes(&events, "reverted").next());
    replay(&project, &["--why", &revert]).exits(0).says("seal");
    assert_eq!(
        replay(&project, &["--at", &revert, "--json"])
            .exits(0)
            .json()[0]["iterations"],
        0
    );
    replay(
        &project,
        &["--show", &seq(outcomes(&events, "replied").next())],
    )
    .exits(0)
    .says("PROPOSE_ROLE: clerk");
    replay(
        &project,
        &["--show", &seq(outcomes(&events, "composed").next())],
    )
    .exits(0)
    .says("Keep a tally");
    replay(
        &project,
        &["--show", &seq(outcomes(&events, "committed").last())],
    )
    .exits(0)
    .says("+7");
    replay(&project, &["--set", "budget.max_tokens=1000"])
        .exits(0)
        .says("1,000 tokens");
}

#[test]
fn a_view_that_cannot_be_had_says_what_to_do() {
    let project = three_steps();
    for bad in [
        ["--at", "0"],
        ["--why", "99999"],
        ["--show", "99999"],
        ["--set", "no.such=1"],
        ["--into", "."],
    ] {
        replay(&project, &bad).exits(2).says("hint:");
    }
    replay(&project, &["--into", "../never", "--at", "99999"])
        .exits(2)
        .says("no 99999");
    replay(&project, &["--html", project.log().to_str().unwrap()])
        .exits(2)
        .says("is a log");
    project
        .clk(&["replay", "no-such-run"])
        .exits(2)
        .says("clk runs");
}

#[test]
fn the_repository_is_rebuilt_as_it_is_or_as_it_was() {
    let project = finished_and_offline();
    let revert = seq(outcomes(&project.events(), "reverted").next());
    replay(&project, &["--into", "../copy"]).exits(0);
    let refs = |folder| project.git(&["-C", folder, "for-each-ref", "refs/clk", "refs/heads/clk"]);
    assert_eq!(refs("../copy"), refs("."));
    assert_eq!(project.text("../copy/stamps.txt"), "stamped\n");
    project.git(&["-C", "../copy", "fsck", "--strict"]);
    replay(&project, &["--into", "../then", "--at", &revert]).exits(0);
    assert_eq!(
        project.text("../then/tally.txt"),
        "zero\nthe owner's\none\n"
    );
}

#[test]
fn a_log_alone_rebuilds_a_project_that_clk_began() {
    let fresh = Project::empty();
    let elsewhere = Project::empty();
    fresh.put("given.txt", "given\n");
    fresh
        .model
        .replies([run("printf '\\0\\1' > bin; chmod +x bin; ln -s bin link; rm given.txt") + DONE]);
    fresh.clk(&fresh.one_stage(&[])).exits(0);
    elsewhere
        .clk(&["replay", fresh.log().to_str().unwrap(), "--into", "copy"])
        .exits(0);
    assert_eq!(
        elsewhere.git(&["-C", "copy", "rev-parse", "HEAD"]),
        fresh.git(&["rev-parse", "HEAD"])
    );
    assert_eq!(elsewhere.git(&["-C", "copy", "status", "--porcelain"]), "");
}

#[test]
fn a_log_alone_does_not_rebuild_an_owners_history() {
    let elsewhere = Project::empty();
    let owned = three_steps();
    elsewhere
        .clk(&["replay", owned.log().to_str().unwrap(), "--into", "other"])
        .exits(1)
        .says("is the owner's");
    assert!(
        !elsewhere.has("other"),
        "a failed rebuild is in the way of the next"
    );
}

#[test]
fn a_fork_at_any_event_ends_as_the_run_did() {
    let begin = || {
        let project = Project::with(&[("list.txt", "start\n")]).sandbox("off");
        project
            .model
            .script(|_| append("list.txt", "one") + &run("echo two >> list.txt") + DONE);
        project.clk(&project.one_stage(&[])).exits(0);
        project
    };
    let events = begin().events();
    let surveyed = outcomes(&events, "surveyed").next().unwrap()["seq"]
        .as_u64()
        .unwrap() as usize;
    each(surveyed..=events.len(), |at| {
        let project = begin();
        project
            .clk(&["fork", "last", "--at", &at.to_string()])
            .exits(0);
        assert_eq!(project.committed("list.txt"), "start\none\ntwo");
        assert_eq!(project.status(), "");
        project.assert_log_is_the_truth();
    });
}

#[test]
fn a_fork_rewinds_on_a_new_branch_and_takes_an_instruction() {
    let project = three_steps();
    let branch = project.git(&["branch", "--show-current"]);
    let at = seq(outcomes(&project.events(), "committed").next());
    project.clk(&["fork", "last", "--at", "1"]).exits(2);
    project.put("list.txt", "unsaved\n");
    project
        .clk(&["fork", "last", "--at", &at])
        .exits(2)
        .says("stash");
    assert_eq!(project.text("list.txt"), "unsaved\n");
    project.git(&["checkout", "list.txt"]);

    project.model.script(|call| {
        append(
            "list.txt",
            if call.prompt.contains("Shout") {
                "LOUD"
            } else {
                "quiet"
            },
        )
    });
    project
        .clk(&["fork", "last", "--at", &at, "--say", "Shout"])
        .exits(0);
    assert!(project.committed("list.txt").starts_with("start\ns1\nLOUD"));
    assert!(!project.has("s2"));
    assert_eq!(
        project.git(&["show", &format!("{branch}:list.txt")]),
        "start\ns1\ns2\ns3"
    );
    assert_eq!(project.clk(&["runs"]).exits(0).stdout.lines().count(), 2);
}

#[test]
fn a_fork_can_go_on_with_another_provider() {
    let project = three_steps();
    let other = Model::start();
    let providers =
        json!({ "other": { "type": "openai", "endpoint": other.url("/v1"), "model": "second" } });
    project.put(
        "../home/.config/clk/providers.json",
        json!({ "providers": providers }).to_string(),
    );
    other.script(|call| append("list.txt", &call.model));
    let at = seq(of_kind(&project.events(), "task_ended").nth(2));
    project
        .clk(&["fork", "last", "--at", &at, "--provider", "other"])
        .exits(0);
    assert_eq!(project.committed("list.txt"), "start\ns1\ns2\nsecond");
    assert_eq!(project.model.calls().len(), 3);
}

#[test]
fn undo_takes_back_one_step_at_a_time_and_spares_later_edits() {
    let project = three_steps();
    project.clk(&["undo"]).exits(0);
    assert!(!project.has("s3"));
    assert!(!project.has(".clk/state/done.md"));
    project.put("list.txt", "mine\n");
    project.clk(&["undo"]).exits(2).says("list.txt");
    project.git(&["checkout", "list.txt"]);
    project.clk(&["undo"]).exits(0);
    assert_eq!(project.committed("list.txt"), "start\ns1");
    assert_eq!(project.status(), "");
    project.clk(&["undo"]).exits(0);
    project.clk(&["undo"]).exits(2);
    assert_eq!(project.git(&["rev-list", "--count", "HEAD"]), "7");
    project.assert_log_is_the_truth();
}

fn two_steps() -> Project {
    let project = Project::with(&[("list.txt", "start\n")]).sandbox("off");
    project
        .model
        .script(|call| append("list.txt", &call.stage) + &write(&call.stage, "x"));
    project.clk(&project.workflow(chain(2), &[])).exits(0);
    project
}

/// The places at which an undo of [`two_steps`] can be killed.
fn undo_points() -> Vec<String> {
    let project = two_steps();
    project
        .clk_with_fault("count:../points", &["undo"])
        .exits(0);
    project
        .text("../points")
        .lines()
        .map(str::to_owned)
        .collect()
}

#[test]
fn an_undo_that_is_killed_anywhere_is_finished_by_the_next_command() {
    let points = undo_points();
    assert_eq!(points[..2], ["before undoing", "undo ordered"]);
    assert_eq!(points.last().unwrap(), "undone");
    // `clk undo` finishes all but the last, and `clk resume` all but the first.
    let by_undo = (1..points.len()).map(|nth| (nth, "undo"));
    let by_resume = (2..=points.len()).map(|nth| (nth, "resume"));
    each(by_undo.chain(by_resume), |(nth, command)| {
        let project = two_steps();
        project
            .clk_with_fault(&format!("kill:{nth}"), &["undo"])
            .exits(KILLED);
        project.clk(&[command]).exits(0);
        assert_eq!(project.committed("list.txt"), "start\ns1");
        assert_eq!(project.tracked(), ["list.txt", "s1"]);
        assert_eq!(project.status(), "");
        assert_eq!(project.git(&["rev-list", "--count", "HEAD"]), "4");
        assert_eq!(of_kind(&project.events(), "undone").count(), 1);
        project.assert_log_is_the_truth();
    });
}

#[test]
fn a_fork_after_the_end_goes_on_from_what_was_undone() {
    let project = two_steps();
    project.clk(&["undo"]).exits(0);
    let at = seq(of_kind(&project.events(), "undone").next());
    project.model.script(|call| write(&call.stage, "again"));
    project.clk(&["fork", "last", "--at", &at]).exits(0);
    assert_eq!(project.committed("s2"), "again");
    assert_eq!(project.committed("list.txt"), "start\ns1");
    project.assert_log_is_the_truth();
}

#[test]
fn a_fork_first_finishes_an_undo_that_was_killed() {
    let project = two_steps();
    let branch = project.git(&["branch", "--show-current"]);
    let at = seq(outcomes(&project.events(), "committed").next());
    project.clk_with_fault("kill:3", &["undo"]).exits(KILLED);
    project
        .clk(&["fork", "last", "--at", &at])
        .exits(0)
        .says("cut short");
    assert_eq!(
        project.git(&["show", &format!("{branch}:list.txt")]),
        "start\ns1"
    );
    assert_eq!(project.committed("list.txt"), "start\ns1\ns2");
    assert_eq!(project.status(), "");
}

#[test]
fn a_run_that_crashed_in_a_command_cannot_be_undone() {
    let project = Project::with(&[]).sandbox("off");
    project
        .model
        .replies([write("a.txt", "a"), run(crate::control::HOLD)]);
    let running = project.start(&project.workflow(chain(2), &[]));
    project.wait_for_file("began");
    running.kill();
    let logged = project.events().len();
    project.clk(&["undo"]).exits(2).says("clk resume");
    assert_eq!(project.events().len(), logged);
    assert!(project.has("a.txt"));
}

#[test]
fn work_is_not_undone_beneath_an_unfinished_change_to_its_file() {
    let project = Project::with(&[]).sandbox("off");
    let unfinished = append("a.txt", "b") + &run(crate::control::HOLD);
    project.model.replies([write("a.txt", "a"), unfinished]);
    let running = project.start(&project.workflow(chain(2), &[]));
    project.wait_for_file("began");
    project.clk(&["stop"]).exits(0);
    running.wait();
    project.git(&["stash", "--include-untracked"]);
    project
        .clk(&["undo"])
        .exits(2)
        .says("is unfinished, and has changed a.txt");
}

#[test]
fn gc_asks_first_and_frees_only_old_finished_runs() {
    let project = Project::with(&[("a.txt", "a\n")]);
    project.model.script(|_| append("a.txt", "lost") + BLOCKED);
    for _ in 0..2 {
        project.clk(&project.one_stage(&["--new"])).exits(1);
    }
    let left = || {
        (
            fs::read_dir(project.root.join(".clk/runs"))
                .unwrap()
                .count(),
            project.git(&["for-each-ref", "refs/clk"]).lines().count(),
        )
    };
    project.clk(&["gc"]).exits(0).says("Nothing to delete");
    project.clk(&["gc", "--keep", "1"]).exits(2).says("--yes");
    assert_eq!(left(), (2, 2));
    project.clk(&["gc", "--keep", "1", "--yes"]).exits(0);
    assert_eq!(left(), (1, 1));
    project.assert_log_is_the_truth();
}

#[test]
fn a_recorded_run_is_an_offline_test() {
    let first = story::project();
    first.clk(RUN).exits(0);
    let second = story::project()
        .set("CLK_PROVIDER", "replay")
        .set("CLK_REPLAY_LOG", first.log().to_str().unwrap());
    second.clk(RUN).exits(0);
    assert_eq!(
        second.git(&["rev-parse", "HEAD^{tree}"]),
        first.git(&["rev-parse", "HEAD^{tree}"])
    );
    assert!(second.model.calls().is_empty());
    second
        .clk(&second.one_stage(&["--new"]))
        .exits(1)
        .says("diverged");
}

#[test]
fn work_that_was_undone_after_the_end_is_not_called_done_again() {
    let project = Project::empty();
    project.model.script(|call| write(&call.stage, "made"));
    let command = project.workflow(chain(2), &[]);
    project.clk(&command).exits(0);
    project.clk(&["undo"]).exits(0);
    project.clk(&["run"]).exits(1).says("has finished already");

    project.model.script(|call| append(&call.stage, "made"));
    project.clk(&command).exits(0);
    assert_eq!(project.committed("s2"), "made");
}

/// `quick` is accepted, and `slow` has made a commit and waits for its second reply.
fn stopped_beside_an_accepted_stage(isolation_of_quick: &str) -> Project {
    let project = Project::with(&[("quick.txt", "start\n"), ("slow.txt", "start\n")]);
    let stages = json!([
        { "id": "quick", "objective": "Add a line.", "isolation": isolation_of_quick },
        { "id": "slow", "objective": "Add a line." },
    ]);
    let root = project.root.clone();
    project
        .model
        .script(move |call| match (&*call.stage, call.turn) {
            ("quick", _) => append("quick.txt", "once"),
            (_, 0) => {
                let has_landed = || {
                    fs::read_to_string(root.join("quick.txt"))
                        .unwrap()
                        .contains("once")
                };
                wait_until("the quick stage", has_landed);
                append("slow.txt", "once") + &read("slow.txt")
            }
            _ => SILENCE.to_owned(),
        });
    let running = project.start(&project.workflow(stages, &[]));
    wait_until("the second turn", || project.model.calls().len() == 3);
    wait_until("both others to end", || {
        of_kind(&project.events(), "task_ended").count() == 2
    });
    project.clk(&["stop"]).exits(0);
    running.wait().exits(130);
    project
}

#[test]
fn an_undone_stage_is_done_again_whatever_becomes_of_the_one_beside_it() {
    let cases = ["shared", "worktree"].map(|isolation| [(isolation, DONE), (isolation, BLOCKED)]);
    each(cases.concat(), |&(isolation, slow_reply)| {
        let project = stopped_beside_an_accepted_stage(isolation);
        project.clk(&["undo"]).exits(0).says("Undid quick");
        assert_eq!(project.committed("quick.txt"), "start");

        project.model.script(move |call| match &*call.stage {
            "quick" => append("quick.txt", "once"),
            _ => slow_reply.to_owned(),
        });
        let (code, slow) = if slow_reply == DONE {
            (0, "start\nonce")
        } else {
            (1, "start")
        };
        project.clk(&["resume"]).exits(code);
        assert_eq!(project.committed("quick.txt"), "start\nonce");
        assert_eq!(project.committed("slow.txt"), slow);
        assert_eq!(project.status(), "");
        project.assert_log_is_the_truth();
    });
}

const CHECKPOINT: &str = ".clk/cache/projections.json";

fn another_run(project: &Project) {
    project.clk(&project.one_stage(&["--new"])).exits(0);
}

/// A long run and a short one, whose start has saved the fold of the first. Returns the first's log.
fn with_checkpoint() -> (Project, PathBuf) {
    let project = Project::with(&[("list.txt", "start\n")]);
    project
        .model
        .script(|call| append("list.txt", &call.stage) + DONE);
    project.clk(&project.workflow(chain(40), &[])).exits(0);
    let long_log = project.log();
    another_run(&project);
    assert!(project.has(CHECKPOINT));
    (project, long_log)
}

#[test]
fn a_run_begins_without_reading_the_logs_that_a_checkpoint_covers() {
    let (project, log) = with_checkpoint();
    let whole = fs::read(&log).unwrap();
    let written_at = log.metadata().unwrap().modified().unwrap();
    let replace_unseen = |content: &[u8]| {
        fs::write(&log, content).unwrap();
        let file = fs::File::open(&log).unwrap();
        file.set_modified(written_at).unwrap();
    };
    // Were this read, the first run would drop out of the files that span runs.
    replace_unseen(&vec![0; whole.len()]);
    another_run(&project);
    replace_unseen(&whole);
    project.assert_log_is_the_truth();
}

#[test]
fn a_checkpoint_that_is_cut_short_is_passed_over() {
    let (project, _) = with_checkpoint();
    project.put(CHECKPOINT, r#"{"runs": 1, "lo"#);
    another_run(&project);
    project.assert_log_is_the_truth();
}

#[test]
fn a_checkpoint_does_not_bring_a_deleted_run_back() {
    let (project, _) = with_checkpoint();
    project.clk(&["gc", "--keep", "1", "--yes"]).exits(0);
    another_run(&project);
    project.assert_log_is_the_truth();
}

#[test]
fn a_fork_of_a_run_in_the_checkpoint_does_not_tell_its_story_twice() {
    let (project, log) = with_checkpoint();
    let run = log.parent().unwrap().file_name().unwrap().to_str().unwrap();
    project.clk(&["fork", run, "--at", "300"]).exits(0);
    project.assert_log_is_the_truth();
}
