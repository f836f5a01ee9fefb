//! Ralph and autoresearch: only a measured gain is kept.

use serde_json::{Value, json};

use crate::rig::*;

const MEASURES: [&str; 5] = [
    "--validate",
    "test ! -e broken",
    "--metric",
    "cat cost.txt",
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
            .says("NaN");
        project.assert_log_is_the_truth();
    });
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
