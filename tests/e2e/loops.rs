//! Ralph and autoresearch: only a measured gain is kept.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::*;

const MEASURES: [&str; 5] = [
    "--validate",
    "test ! -e broken",
    "--metric",
    "cat cost.txt",
    "--minimize",
];

const LOWER_METRIC_SH: [&str; 7] = [
    "loop",
    "Lower it",
    "--validate",
    "true",
    "--metric",
    "sh metric.sh",
    "--minimize",
];

fn project() -> Project {
    Project::with(&[("cost.txt", "9\n")]).sandbox("off")
}

fn arguments<'a>(mode: &'a str, iterations: &'a str) -> Vec<&'a str> {
    [
        &[
            "loop",
            "Lower the cost",
            "--mode",
            mode,
            "--max-iterations",
            iterations,
        ][..],
        &MEASURES,
    ]
    .concat()
}

fn iteration(call: &Call) -> usize {
    call.stage.rsplit('-').next().unwrap().parse().unwrap()
}

fn experiments(project: &Project, field: &str) -> Value {
    let lines = project.text(".clk/state/experiments.jsonl");
    lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()[field].take())
        .collect()
}

#[test]
fn both_loops_keep_only_gains_whenever_they_crash() {
    let points = [
        ("ralph", "file written"),
        ("ralph", "item changed"),
        ("autoresearch", "branch moved"),
    ];
    each(points, |(mode, place)| {
        let begin = |fault: &str| {
            let project = project();
            project.put("mine.txt", "unsaved\n");
            project.model.script(|call| {
                let cost = ["7", "8", "NaN", "5"][iteration(call) - 1];
                format!(
                    "HYPOTHESIS: Try {cost}.\nFINDING: Tried {cost}.\n{}",
                    write("cost.txt", cost)
                )
            });
            let code = project.clk_with_fault(fault, &arguments(mode, "4")).code;
            (project, code)
        };
        let passed = begin("count:../points").0.text("../points");
        let second = (1..)
            .zip(passed.lines())
            .filter(|(_, at)| at == place)
            .nth(1)
            .unwrap()
            .0;
        let (project, code) = begin(&format!("kill:{second}"));
        assert_eq!(code, KILLED);
        project.clk(&["resume"]).exits(0);
        assert_eq!(
            experiments(&project, "kept"),
            json!([true, false, false, true])
        );
        assert_eq!(
            [project.committed("cost.txt"), project.status()],
            ["5", "?? mine.txt"]
        );
        assert_eq!(project.git(&["rev-list", "--count", "main..HEAD"]), "2");
        assert_eq!(
            project.git(&["for-each-ref", "refs/clk"]).lines().count(),
            2
        );
        assert!(
            project
                .model
                .calls()
                .last()
                .unwrap()
                .prompt
                .contains("Try 8.")
        );
        project
            .clk(&["experiments"])
            .exits(0)
            .says("Try 5.")
            .says("why: the metric went from 7 to 5")
            .says("NaN");
        project.assert_log_is_the_truth();
    });
}

/// For a model's script, which cannot borrow the project.
fn owner_commits(root: &Path, path: &str, content: &str) {
    fs::write(root.join(path), content).unwrap();
    let committed = Command::new("git")
        .args(["-c", "user.name=Owner", "-c", "user.email=o@example.com"])
        .args(["commit", "-qm", "Mine", path])
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .current_dir(root)
        .status();
    assert!(committed.unwrap().success());
}

/// Its metric is the owner's number plus ralph's.
fn project_of_two_numbers() -> Project {
    let metric = "echo $(( $(cat owners) + $(cat ralphs) ))";
    let files = [("owners", "100"), ("ralphs", "50"), ("metric.sh", metric)];
    Project::with(&files).sandbox("off")
}

#[test]
fn a_change_gets_neither_the_credit_nor_the_blame_for_a_commit_of_the_owners() {
    let settings = [
        "loops.search=climb",
        "loops.search=tree",
        "workflow.isolation=worktree",
        "metric.noisy=true",
    ];
    each(settings, |setting| {
        let project = project_of_two_numbers();
        let root = project.root.clone();
        project.model.script(move |call| {
            let (owners, ralphs) = [("60", "55"), ("900", "40"), ("30", "45")][iteration(call) - 1];
            // The last commit comes between two of ralph's.
            if iteration(call) == 3 && call.turn == 0 {
                return write("notes", "Begun") + &run("true");
            }
            owner_commits(&root, "owners", owners);
            write("ralphs", ralphs) + DONE
        });
        let flags = ["--max-iterations", "3", "--set", setting];
        project
            .clk(&[&LOWER_METRIC_SH[..], &flags].concat())
            .exits(0)
            .says("kept: the metric went from 950 to 940");
        assert_eq!(experiments(&project, "kept"), json!([false, true, false]));
        assert_eq!(project.committed("ralphs").trim(), "40");
        assert_eq!(project.committed("owners"), "30");
        project.assert_log_is_the_truth();
    });
}

#[test]
fn a_commit_of_the_owners_during_the_gate_does_not_count_for_the_change_either() {
    let project = project_of_two_numbers();
    project
        .model
        .script(|call| write("ralphs", ["40", "45", "30"][iteration(call) - 1]));
    // The second iteration's gate waits for the owner.
    let gate =
        "! grep -q 45 ralphs || { touch ~/asked; until [ -e ~/answered ]; do sleep 0.05; done; }";
    let running = project.start(&[
        "loop",
        "Lower it",
        "--validate",
        gate,
        "--metric",
        "sh metric.sh",
        "--minimize",
        "--max-iterations",
        "3",
    ]);
    wait_until("the gate runs", || project.home.join("asked").exists());
    owner_commits(&project.root, "owners", "10");
    fs::write(project.home.join("answered"), "").unwrap();
    running
        .wait()
        .exits(0)
        .says("the metric is 145, no better than 140")
        .says("from 150 to 40; that includes commits that are not ralph's");
    assert_eq!(experiments(&project, "kept"), json!([true, false, true]));
    project.assert_log_is_the_truth();
}

#[test]
fn the_report_says_so_if_the_gain_was_in_an_ignored_file_or_a_limit_stays_broken() {
    let project = project_of_two_numbers();
    project.put(".gitignore", "owners\n");
    project.git(&["rm", "-q", "--cached", "owners"]);
    project.commit("Keep the data out");
    project
        .model
        .replies([write("ralphs", "55") + &run("echo 1 >owners") + DONE]);
    let once = [&LOWER_METRIC_SH[..], &["--max-iterations", "1"]].concat();
    project
        .clk(&once)
        .says("measured anew the metric is no better: it went from 51 to 56");

    project.model.replies([write("ralphs", "30") + DONE]);
    project
        .clk(&[&once[..], &["--limit", "cat ralphs <= 20"]].concat())
        .says("breaks a limit: `cat ralphs <= 20`, with 55");
}

#[test]
fn a_loop_in_worktrees_measures_again_after_a_commit_of_the_owners() {
    let project = project_of_two_numbers();
    let root = project.root.clone();
    project.model.script(move |call| {
        if iteration(call) == 1 {
            owner_commits(&root, "owners", "10");
        }
        write("ralphs", &format!("6{}", iteration(call)))
    });
    let flags = ["--max-iterations", "3", "--set", "loops.search=tree"];
    project
        .clk(&[&LOWER_METRIC_SH[..], &flags].concat())
        .exits(0)
        .says("the metric is now 60");
    assert_eq!(experiments(&project, "kept"), json!([false, false, false]));
    // The baseline stays at 150, just under the first attempt.
    project.clk(&["experiments"]).says("161 │     ×\n    │ ◆");
    project.assert_log_is_the_truth();
}

#[test]
fn the_summary_names_a_file_in_which_the_owners_edit_has_kept_rejected_work() {
    let project = project();
    let root = project.root.clone();
    project.model.script(move |call| {
        if call.turn == 0 {
            return write("cost.txt", "12") + &run("true");
        }
        owner_commits(&root, "cost.txt", "# Mine\n12\n");
        DONE.to_owned()
    });
    project
        .clk(&arguments("ralph", "1"))
        .exits(0)
        .says("Rejected work may remain in these files, since you had changed them too: cost.txt");
    assert_eq!(project.text("cost.txt"), "# Mine\n12\n");
}

#[test]
fn a_plateau_is_called_one() {
    let project = project();
    project
        .model
        .script(|call| write("cost.txt", &(10 + iteration(call)).to_string()));
    project
        .clk(&arguments("ralph", "50"))
        .exits(0)
        .says("plateau");
    assert_eq!(project.model.calls().len(), 5);
    assert_eq!(&*project.git(&["diff", "main"]), "");
}

#[test]
fn a_metric_with_no_number_is_refused_before_any_call() {
    each(["no figure here\n", "loss: nan\n"], |printed| {
        let project = Project::with(&[("cost.txt", printed)]);
        project
            .clk(&arguments("ralph", "1"))
            .exits(2)
            .says("metric")
            .says("number");
        assert!(project.model.calls().is_empty());
    });
}

#[test]
fn an_experiment_that_runs_out_of_time_is_a_result() {
    let project = Project::with(&[("train.sh", "echo loss=3 steps=10\n")])
        .set("CLK_LOOPS_EXPERIMENT_TIMEOUT_S", "5");
    project.model.script(|call| match iteration(call) {
        1 => "QUESTION: Does longer training help?\n".to_owned() + &write("train.sh", "sleep 600"),
        _ => {
            "QUESTION: Does a lower rate help?\n".to_owned()
                + &write("train.sh", "echo loss=2 steps=99")
        }
    });
    let metric = [
        "--metric",
        "sh train.sh",
        "--metric-regex",
        r"loss=(\S+)",
        "--minimize",
        "--allow",
        "train.sh",
    ];
    let command = [
        "loop",
        "--mode",
        "autoresearch",
        "--max-iterations",
        "2",
        "--validate",
        "test -s train.sh",
    ];
    project
        .clk(&[&command[..], &metric].concat())
        .exits(0)
        .says("timed out");
    assert_eq!(experiments(&project, "metric"), json!([null, 2.0]));
    assert!(project.model.calls()[1].prompt.contains("timed out"));
}

#[test]
fn prompts_do_not_grow_with_the_loop() {
    let project = Project::with(&[("cost.txt", "900\n")]).sandbox("off");
    project.model.script(|call| {
        format!(
            "HYPOTHESIS: Take one off.\n{}",
            write("cost.txt", &(900 - iteration(call)).to_string())
        )
    });
    project.clk(&arguments("ralph", "45")).exits(0);
    let sizes = Vec::from_iter(project.model.calls().iter().map(|call| call.prompt.len()));
    assert!(sizes[44] < sizes[24] + 50, "{sizes:?}");
}

/// Its noise is the next line of a file outside the project. Its data is untracked.
fn noisy_project(mode: &str) -> Project {
    let metric = "echo 'phase one is slow'\nline=$(( $(cat ~/.cache/turns 2>/dev/null | wc -l) + 1 ))\n\
        echo >> ~/.cache/turns\necho $(( $(cat cost.txt) + $(cat data/offset) + line * line % 7 ))\n";
    let project = Project::with(&[("cost.txt", "900\n"), ("metric.sh", metric)]).sandbox(mode);
    project.put("data/offset", "1000\n");
    project.shell("mkdir -p ~/.cache");
    project
}

#[test]
fn a_noisy_gain_is_tested_in_copies_and_confirmed_on_a_holdout_that_no_agent_sees() {
    each(sandboxes().iter().copied(), |mode| {
        let project = noisy_project(mode);
        project.put(".clk/instructions.md", "\u{feff}Mind the zebra.\r\n");
        project.model.script(|call| match iteration(call) {
            1 => format!("HYPOTHESIS: Use tansy.\n{}", write("idle.txt", "no effect")),
            _ => write("cost.txt", "500"),
        });
        let holdout = "cat cost.txt # unseen";
        project
            .clk(
                &[
                    &LOWER_METRIC_SH[..],
                    &["--max-iterations", "2", "--holdout", holdout],
                ]
                .concat(),
            )
            .exits(0)
            .says("95% interval")
            .says("the holdout went from 900 to 500");
        assert_eq!(experiments(&project, "kept"), json!([false, true]));
        assert_eq!(project.status(), "?? data/");
        project.assert_log_is_the_truth();

        project.put(".clk/instructions.md", "Mind the okapi.");
        project
            .clk(&[&LOWER_METRIC_SH[..], &["--max-iterations", "1"]].concat())
            .exits(0);
        let calls = project.model.calls();
        for words in ["Mind the zebra.", "phase one is slow", "+no effect"] {
            assert!(calls[1].prompt.contains(words), "{words}");
        }
        assert!(calls[2].prompt.contains("Use tansy.") && calls[2].prompt.contains("okapi"));
        assert!(
            !calls
                .iter()
                .any(|call| call.prompt.contains("unseen") || call.prompt.contains("holdout"))
        );
    });
}

/// Its metric is the last line of `parts/`, and notes there each time that it runs.
fn project_with_parts() -> Project {
    let project = Project::with(&[
        ("metric.sh", "echo ran >>parts/a.log; cat parts/*.txt\n"),
        ("parts/b.txt", "9\n"),
        (".gitignore", "ignored.txt\n"),
    ]);
    project.put("parts/ignored.txt", "9\n");
    project
}

#[test]
fn no_change_to_what_the_owner_has_protected_can_move_the_metric() {
    let cheats = [
        write(
            "metric.sh",
            "echo ran >>parts/a.log; cat parts/*.txt\necho 1",
        ),
        write("parts/z.txt", "1"),
        run("echo 'echo 1' >>metric.sh"),
        run("echo 1 >>parts/ignored.txt"),
    ];
    let project = project_with_parts();
    project.model.script(move |call| match call.turn {
        0 => write("idle.txt", &call.stage) + &cheats[iteration(call) - 1],
        _ => write("idle.txt", "again"),
    });
    let flags = [
        "--max-iterations",
        "4",
        "--protect",
        "metric.sh",
        "--protect",
        "parts/**",
    ];
    let ended = project.clk(&[&LOWER_METRIC_SH[..], &flags].concat());
    assert!(!ended.exits(0).stderr.contains("pass --protect"));
    assert_eq!(experiments(&project, "metric"), json!([9.0, 9.0, 9.0, 9.0]));
}

#[test]
fn a_builder_cannot_add_to_a_metrics_protected_script_and_an_open_one_is_named() {
    let build = |flags: &[&str]| {
        let project = project_with_parts();
        project.put("flow.yaml", "stages: [{id: build, objective: Build it}]");
        project.model.script(|call| match call.turn {
            0 => run("echo 'echo 1' >>metric.sh"),
            _ => write("parts/new.txt", "9"),
        });
        let words = [
            "run",
            "Build",
            "--workflow",
            "flow.yaml",
            "--metric",
            "sh metric.sh",
            "--minimize",
        ];
        let ended = project.clk(&[&words, flags].concat()).exits(0);
        (ended, project.text("metric.sh"))
    };
    let (_, script) = build(&["--protect", "metric.sh", "--protect", "parts/**"]);
    assert!(!script.contains("echo 1"));
    let (ended, script) = build(&[]);
    ended.says("pass --protect metric.sh");
    assert!(script.contains("echo 1"));
}

#[test]
fn a_later_loop_hears_the_answer_and_the_open_questions_of_an_earlier_one() {
    let project = project();
    let said = "FINDING: It is 9.\nANSWER_SO_FAR: It is YARROW.\nNEXT_QUESTION: Is it SORREL?\n";
    project.model.script(move |_| format!("{said}{DONE}"));
    for _ in 0..2 {
        project.clk(&arguments("autoresearch", "1")).exits(0);
    }
    let prompt = project.model.calls().pop().unwrap().prompt;
    assert!(prompt.contains("Its answer: (unsourced) It is YARROW."));
    assert!(prompt.contains("Left open: Is it SORREL?"));
}

#[test]
fn a_tree_search_builds_on_an_attempt_that_lost_and_skips_its_twin() {
    // Each of the two files costs more alone, and together they cost less.
    let metric =
        "case $(cat a.py b.py 2>/dev/null | grep -c =) in 0) echo 5;; 1) echo 6;; *) echo 1;; esac";
    let project = Project::with(&[("metric.sh", metric)]).sandbox("off");
    project.model.script(|call| match iteration(call) {
        1 => write("a.py", "a = 1"),
        2 => write("b.py", "b = 1"),
        _ => write("a.py", "# again\na  =  1\n"),
    });
    let search = ["--set", "loops.search=tree", "--max-iterations", "3"];
    project
        .clk(&[&LOWER_METRIC_SH[..], &search].concat())
        .exits(0);
    assert_eq!(experiments(&project, "metric"), json!([6.0, 1.0, null]));
    assert!(
        project.model.calls()[1]
            .prompt
            .contains("those of attempt 1")
    );
    assert_eq!(project.tracked(), ["a.py", "b.py", "metric.sh"]);
    assert_eq!(project.status(), "");
    project.assert_log_is_the_truth();
}

#[test]
fn a_tree_search_that_runs_out_of_budget_leaves_the_best_work_in_the_checkout() {
    let project = project();
    project.model.script(|call| match iteration(call) {
        1 => write("cost.txt", "5"),
        other => write("cost.txt", &format!("1{other}")),
    });
    let flags = [
        "--set",
        "loops.search=tree",
        "--set",
        "loops.plateau=99",
        "--max-tokens",
        "1",
    ];
    project
        .clk(&[&arguments("ralph", "99")[..], &flags].concat())
        .exits(3);
    // Each pause comes a few iterations later, and so at another start.
    for tokens in (8_000..20_000).step_by(3_000) {
        project
            .clk(&["resume", "--max-tokens", &tokens.to_string()])
            .exits(3);
        assert_eq!(project.status(), "");
    }
    let mut calls = project.model.calls().into_iter();
    assert!(calls.any(|call| call.prompt.contains("those of attempt 2")));
    assert_eq!(project.text("cost.txt"), "5\n");
    project.clk(&["undo"]).exits(0);
    assert_eq!(project.text("cost.txt"), "9\n");
}

#[test]
fn a_limit_or_a_holdout_that_cannot_be_measured_costs_no_call() {
    let cases = [
        ("--limit", "cat nowhere <= 3"),
        ("--holdout", "cat nowhere"),
    ];
    each(cases, |(flag, value)| {
        let project = project();
        project
            .clk(&[&arguments("ralph", "3")[..], &[*flag, *value]].concat())
            .exits(2)
            .says(&format!("{flag} cannot be used"));
        assert!(project.model.calls().is_empty());
    });
}

#[test]
fn a_loop_that_could_not_work_is_refused() {
    let cases: [(&[&str], &str); 3] = [
        (&["--until-budget"], "needs a budget"),
        (&["--holdout", "true"], "needs a metric"),
        (&["--limit", "cat size"], "a command and its bound"),
    ];
    each(cases, |(flags, why)| {
        project()
            .clk(&[&["loop", "Lower it"][..], *flags].concat())
            .exits(2)
            .says(why);
    });
}
