//! What a power cut or a bad disk leaves: git behind the log, or a log that is not whole.

use std::fs;

use crate::rig::*;
use crate::story::{self, RUN, assert_as_if_undisturbed};

fn branch_file(project: &Project) -> String {
    format!(".git/{}", project.git(&["symbolic-ref", "HEAD"]))
}

/// Removes the loose objects that the run made, and returns where they were.
fn lose_objects(project: &Project) -> Vec<String> {
    let objects = project.git(&["rev-list", "--objects", "--all", "--not", "main"]);
    let files: Vec<_> = objects
        .lines()
        .map(|line| format!(".git/objects/{}/{}", &line[..2], &line[2..40]))
        .collect();
    for file in &files {
        fs::remove_file(project.root.join(file)).unwrap();
    }
    files
}

#[test]
fn the_log_repairs_git_after_a_power_cut() {
    type Harm = fn(&Project);
    let harms: [(&str, Harm); 9] = [
        ("ref moved back", |project| {
            project.git(&["update-ref", "HEAD", "HEAD~2"]);
        }),
        ("all moved back", |project| {
            project.git(&["reset", "-q", "--keep", "HEAD~1"]);
        }),
        ("ref emptied", |project| {
            project.put(&branch_file(project), "")
        }),
        ("ref lost", |project| {
            fs::remove_file(project.root.join(branch_file(project))).unwrap()
        }),
        ("objects lost", |project| {
            lose_objects(project);
        }),
        ("objects emptied", |project| {
            for file in &lose_objects(project) {
                project.put(file, "");
            }
        }),
        ("index corrupt", |project| {
            project.put(".git/index", "DIRC and then nothing of use")
        }),
        ("index behind", |project| {
            project.git(&["read-tree", "main"]);
        }),
        ("files emptied", |project| {
            for file in ["tally.txt", "stamps.txt"] {
                project.put(file, "");
            }
        }),
    ];
    each(harms, |(_, harm)| {
        let project = story::project();
        project.model.script(move |call| {
            if call.stage == "review" && call.turn == 0 {
                SILENCE.into()
            } else {
                story::reply(call)
            }
        });
        let running = project.start(RUN);
        wait_until("the review", || {
            project
                .model
                .calls()
                .iter()
                .any(|call| call.stage == "review")
        });
        running.kill();
        harm(&project);
        project.clk(&["resume"]).exits(0);
        assert_as_if_undisturbed(&project);
    });
}

#[test]
fn a_lock_that_the_crash_left_in_git_is_cleared() {
    let project = story::project();
    project
        .clk_with_fault(&format!("kill:{}", story::point("commit made", 4)), RUN)
        .exits(KILLED);
    project.put(".git/index.lock", "");
    project.put(&format!("{}.lock", branch_file(&project)), "");
    project.clk(&["resume"]).exits(0);
    assert_as_if_undisturbed(&project);
}

#[test]
fn a_lock_left_in_git_by_any_killed_command_is_cleared_and_the_owners_is_not() {
    each(
        [
            &["resume"][..],
            &["undo"],
            &["run", "--new", "--workflow", "../flow.yaml"],
        ],
        |command| {
            let project = Project::with(&[]);
            project
                .model
                .script(|call| match (&*call.stage, call.turn) {
                    ("s2", 0) => SILENCE.into(),
                    _ => append("list.txt", "more"),
                });
            let running = project.start(&project.workflow(chain(2), &[]));
            wait_until("the second stage", || project.model.calls().len() == 2);
            running.kill();
            project.outlast_the_grace();
            project.put(".git/HEAD.lock", "");
            project.clk(&["replay", "--project"]).exits(0);
            fs::remove_file(project.root.join(".git/HEAD.lock")).unwrap();

            project.clk_with_fault("kill:1", command).exits(KILLED);
            project.put(".git/index.lock", "");
            // However slow this test is, the kill came just then.
            let left = fs::metadata(project.root.join(".git/index.lock"))
                .unwrap()
                .modified()
                .unwrap();
            fs::File::open(project.root.join(".clk/lock"))
                .unwrap()
                .set_modified(left)
                .unwrap();
            project.clk(command).exits(0);
            assert!(!project.has(".git/index.lock"));
            assert_eq!(project.status(), "");
        },
    );
}

#[test]
fn a_half_written_projection_is_cleared_though_the_whole_one_is_right() {
    let project = Project::empty();
    project.model.replies([write("a.txt", "a")]);
    project.clk(&project.one_stage(&[])).exits(0);
    project.put(".clk/state/.clk-tmp", "half");
    project.clk(&["resume"]).exits(0);
    assert!(!project.has(".clk/state/.clk-tmp"));
}

#[test]
fn a_damaged_log_is_never_a_panic_or_a_shorter_history() {
    let project = Project::empty();
    project
        .model
        .script(|call| write(&format!("{}.txt", call.stage), "x"));
    project.clk(&project.workflow(chain(3), &[])).exits(0);
    let whole = fs::read(project.log()).unwrap();
    let history = project.clk(&["replay", "--json"]).stdout;
    let used: Vec<_> = (0..whole.len()).filter(|at| whole[*at] != 0).collect();
    let cuts = [0, 100, 4096, whole.len() / 2, whole.len() - 1].map(|length| (length, None));
    let in_header = (9..320).step_by(11);
    let flips = in_header
        .chain(used.iter().copied().step_by(used.len() / 60))
        .map(|at| (whole.len(), Some(at)));
    each(cuts.into_iter().chain(flips), |(length, flip)| {
        let mut bytes = whole[..*length].to_vec();
        let file = format!("../{length}-{}.redb", flip.unwrap_or_default());
        if let Some(at) = flip {
            bytes[*at] ^= 0x55;
        }
        project.put(&file, bytes);
        let ended = project.clk(&["replay", &file, "--json"]);
        assert!(history.starts_with(&ended.stdout));
        if ended.code != 0 || ended.stdout != history {
            // A flipped format number looks like a newer clk's.
            ended.exits(1).says(&format!("{file} "));
        }
    });
}

#[test]
fn a_damaged_log_is_named_and_a_new_run_gets_past_it() {
    let project = Project::empty();
    project
        .model
        .script(|call| write(&format!("{}.txt", call.turn), "x"));
    project.clk(&project.one_stage(&[])).exits(0);
    fs::write(project.log(), "not a log").unwrap();
    for command in [
        &["resume"][..],
        &["run"],
        &["status"],
        &["undo"],
        &["replay", "--verify"],
        &["replay", "--project"],
    ] {
        project
            .clk(command)
            .exits(1)
            .says("is damaged")
            .says("clk run --new");
    }
    project.clk(&["runs"]).exits(0).says("unreadable");
    project.clk(&project.one_stage(&["--new"])).exits(0);
}
