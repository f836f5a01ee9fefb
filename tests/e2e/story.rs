//! One run with a little of everything, and what must hold of it however it was disturbed.
//!
//! The chief casts. Two stages run at once: one has an append and a command, and one fails its
//! validation first. A third is reverted and recovered. qa accepts, and ralph keeps one iteration
//! and loses one. The owner has unsaved work throughout.
//!
//! The gate alone decides, so that the first release can play it too. The stories of `proof` and
//! `worktrees` are held to requirements.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::json;

use crate::rig::*;

pub const RUN: &[&str] = &[
    "run",
    "Keep a tally",
    "--validate",
    "test -s tally.txt",
    "--metric",
    "cat cost.txt",
    "--minimize",
    "--max-iterations",
    "2",
];

pub fn project() -> Project {
    let project = Project::with(&[
        ("tally.txt", "zero\n"),
        ("cost.txt", "9\n"),
        ("diary.txt", "Monday\n"),
    ]);
    project.put("tally.txt", "zero\nthe owner's\n");
    project.put("diary.txt", "Monday\nTuesday\n");
    project.put("sketch.txt", "untracked\n");
    project.model.script(reply);
    project.sandbox("off").set("CLK_PROOF_MODE", "gate")
}

/// A function of the prompt alone, so that a call which is made again is answered alike.
pub fn reply(call: &Call) -> String {
    let is_blue = "grep blue label.txt || { echo faded | tr a-z A-Z; false; }";
    let stages = json!([
        { "id": "count", "agent": "clerk", "objective": "Count." },
        { "id": "label", "agent": "painter", "objective": "Label.", "validation": is_blue },
        { "id": "seal", "agent": "clerk", "objective": "Seal.", "depends_on": ["count", "label"] },
    ]);
    match &*call.stage {
        "cast" => role("clerk", "You count.") + &role("painter", "You paint.") + &plan(stages),
        "count" => append("tally.txt", "one") + &run("echo stamped >> stamps.txt") + DONE,
        "label" if call.prompt.contains("FADED") => write("label.txt", "blue"),
        "label" => write("label.txt", "grey"),
        "seal" if call.prompt.contains("Use beeswax") => append("tally.txt", "sealed"),
        "seal" => append("tally.txt", "smudge") + &write("spill/wax.txt", "spilt") + BLOCKED,
        "recover-seal" => role("clerk", "You count. Use beeswax."),
        "review" => ACCEPT.to_owned(),
        "ralph-1" => edit("cost.txt", "9", "5"),
        _ => edit("cost.txt", "5", "7"),
    }
}

/// What a finished run leaves, less what depends on the order of parallel stages.
#[derive(Debug, PartialEq)]
struct EndState {
    tree: String,
    subjects: Vec<String>,
    status: String,
    unsaved: [String; 2],
    /// The refs that hold work which was set aside.
    kept_refs: usize,
    replies_by_stage: BTreeMap<String, usize>,
}

impl EndState {
    fn of(project: &Project) -> Self {
        let events = project.events();
        let mut replies_by_stage = BTreeMap::new();
        for reply in outcomes(&events, "replied") {
            *replies_by_stage
                .entry(reply["stage"].to_string())
                .or_default() += 1;
        }
        let logged_calls = outcomes(&events, "replied").count()
            + outcomes(&events, "call_failed").count()
            + of_kind(&events, "cancelled").count();
        assert!(
            project.model.calls().len() <= logged_calls,
            "a call is not in the log"
        );

        let log = project.git(&["log", "--format=%s"]);
        // Only whose each commit is, since an earlier release worded its subjects otherwise.
        let mut subjects: Vec<_> = log
            .lines()
            .map(|subject| subject.split(' ').next().unwrap().to_owned())
            .collect();
        subjects.sort();
        let kept = project.git(&["for-each-ref", "--format=%(subject)", "refs/clk"]);
        Self {
            tree: project.git(&["rev-parse", "HEAD^{tree}"]),
            subjects,
            status: project.status(),
            unsaved: ["diary.txt", "sketch.txt"].map(|path| project.text(path)),
            kept_refs: kept
                .lines()
                .filter(|subject| !subject.starts_with("[clk]"))
                .count(),
            replies_by_stage,
        }
    }
}

/// The run as it goes when nothing disturbs it.
pub struct Undisturbed {
    end: EndState,
    /// The fault points that it passed, in order.
    pub points: Vec<String>,
}

pub static UNDISTURBED: LazyLock<Undisturbed> = LazyLock::new(|| {
    let project = project();
    project.clk_with_fault("count:../points", RUN).exits(0);
    assert_has_all_the_work(&project);
    let end = EndState::of(&project);
    assert_eq!(end.status, " M diary.txt\n?? sketch.txt");
    assert_eq!(end.kept_refs, 2);
    assert_eq!(end.replies_by_stage.values().sum::<usize>(), 10);
    let points = project
        .text("../points")
        .lines()
        .map(str::to_owned)
        .collect();
    Undisturbed { end, points }
});

/// The number of the `nth` visit to a place, counted over all points.
pub fn point(place: &str, nth: usize) -> usize {
    let numbered = (1..).zip(&UNDISTURBED.points);
    let mut visits = numbered.filter(|(_, at)| *at == place);
    visits.nth(nth - 1).unwrap().0
}

#[track_caller]
pub fn assert_has_all_the_work(project: &Project) {
    assert_eq!(
        project.committed("tally.txt"),
        "zero\nthe owner's\none\nsealed"
    );
    assert_eq!(project.committed("stamps.txt"), "stamped");
    assert_eq!(project.committed("label.txt"), "blue");
    assert_eq!(project.committed("cost.txt"), "5");
}

#[track_caller]
pub fn assert_as_if_undisturbed(project: &Project) {
    assert_eq!(EndState::of(project), UNDISTURBED.end);
    project.git(&["fsck", "--strict"]);
    let is_litter = |path: &String| path.ends_with(".lock") || path.ends_with(".clk-tmp");
    assert_eq!(project.files("").into_keys().find(is_litter), None);
    assert!(project.has(".clk/state/done.md"));
    project.assert_log_is_the_truth();
}
