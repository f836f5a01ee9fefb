//! What holds for any workflow and any replies.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::script::*;
use super::sim::Sim;
use crate::events::{Event, Purpose, Stage, StageId, Status};

/// Replies that may bring evidence, trees, talk, roles and stages, but never progress.
fn futile(kind: u8, ask: &Ask) -> String {
    let number = ask.number;
    let fresh = format!("new{}", ask.number);
    let failing = |id: &str| stage(id).checked("judge state");
    match (kind, &*ask.agent) {
        (0..4, "chief") => role("engineer", number),
        (4..8, "chief") => plan(&[
            failing(&fresh),
            failing(&format!("{fresh}b")),
            failing(&format!("{fresh}c")),
        ]),
        (8..12, "chief") => plan(&[
            stage(&fresh).by("ralph"),
            failing(&format!("{fresh}b")).needs(&fresh),
        ]),
        (_, "ralph") => write("notes.md", number),
        (0, _) => format!("Remark {number}."),
        (1, _) => note(number),
        (2, _) => {
            question("qa", number) + &question("chief", number) + &question("engineer", number)
        }
        (3, _) => write("notes.md", number) + DONE,
        (4, _) => write("a.py", number % 3),
        (5, _) => format!("ACTION: blocked\nREASON: excuse {number}\nEND_ACTION\n"),
        (6..10, _) => write("state", format!("failure_{number}")),
        _ => run("novelty"),
    }
}

/// One stage of a random workflow.
#[derive(Clone, Copy, Debug)]
struct Node {
    /// A bit for each earlier stage.
    needs: u16,
    fails: bool,
    takes_ms: u64,
}

fn node() -> impl Strategy<Value = Node> {
    // Two masks are combined, so that a stage needs about a quarter of those before it.
    let parts = (any::<(u16, u16)>(), prop::bool::weighted(0.15), 0..4u64);
    parts.prop_map(|((one, other), fails, takes_ms)| Node {
        needs: one & other,
        fails,
        takes_ms,
    })
}

fn check_scheduling(nodes: Vec<Node>, max_parallel: u32, seed: u64) {
    let stages = graph(nodes.iter().map(|node| node.needs));
    let mut runnable = Vec::new();
    let mut sound = BTreeSet::new();
    for (stage, node) in stages.iter().zip(&nodes) {
        if stage.depends_on.iter().all(|id| sound.contains(&**id)) {
            runnable.push(stage.id.clone());
            if !node.fails {
                sound.insert(stage.id.to_string());
            }
        }
    }
    let model = move |ask: &Ask| {
        let Ok(position) = ask.stage[1..].parse::<usize>() else {
            return "Nothing to change.".into();
        };
        let node = nodes[position];
        let claim = if node.fails { BLOCKED } else { DONE };
        after(node.takes_ms, deliver(ask) + &run("true") + claim)
    };
    let mut sim = Sim::new(flow(&stages), model).set(|s| s.workflow.max_parallel = max_parallel);
    sim.seed = seed;
    let status = if sound.len() == stages.len() {
        Status::Done
    } else {
        Status::Failed
    };
    let sim = sim.ends(status);

    assert_tree_has_one_writer(&sim);
    let mut started = stages_started_in_order(&sim, &stages, max_parallel);
    started.sort();
    runnable.sort();
    assert_eq!(started, runnable);
    assert_eq!(BTreeSet::from_iter(sim.world.disk.files.into_keys()), sound);
}

/// Asserts that each began after its dependencies, and within the limit on those that run at once.
fn stages_started_in_order(sim: &Sim, stages: &[Stage], max_parallel: u32) -> Vec<StageId> {
    let mut started = Vec::new();
    let mut running = BTreeSet::new();
    let mut accepted = BTreeSet::new();
    for event in sim.events() {
        match event {
            Event::TaskStarted(assignment) if assignment.purpose == Purpose::Stage => {
                let id = &assignment.task.stage;
                let stage = stages.iter().find(|stage| stage.id == *id).unwrap();
                assert!(stage.depends_on.iter().all(|id| accepted.contains(id)));
                started.push(id.clone());
                running.insert(&assignment.task);
                assert!(running.len() <= max_parallel as usize);
            }
            Event::TaskEnded { task, ending } => {
                running.remove(task);
                if ending.is_accepted() {
                    accepted.insert(&task.stage);
                }
            }
            _ => {}
        }
    }
    started
}

fn assert_tree_has_one_writer(sim: &Sim) {
    let mut writer = None;
    for event in sim.events() {
        match event {
            Event::Requested { id, effect }
                if ["write", "run", "commit", "revert"].contains(&effect.name()) =>
            {
                assert_eq!(*writer.get_or_insert(&id.task), &id.task);
            }
            Event::TaskEnded { task, .. } if writer == Some(task) => writer = None,
            _ => {}
        }
    }
}

/// Two tests that cannot both pass, and replies that try to look like progress on them.
fn check_feigned_progress(kinds: Vec<u8>, max_turns: u32) {
    let model = move |ask: &Ask| {
        let number = ask.number;
        let side = ["left", "right"][number / 2 % 2];
        let test = |tests: &str| run(&format!("suite tests/{tests} | tail -{number}"));
        match kinds[number % kinds.len()] {
            _ if ask.agent == "chief" => role("engineer", number),
            0 => test(side),
            1 => write("app", side) + &test(side),
            2 => write("app", format!("{side} {number}")) + &test(side),
            3 => write("app", format!("neither {number}")) + &test(""),
            4 => write("app", format!("{side} {number}")) + &test(""),
            5 => write("app", number) + &run("true"),
            6 => write("app", number) + &run(&format!("echo {} failed", 999 - number)),
            _ => write(&format!("tests/new{number}"), "tests/left app") + &test("new"),
        }
    };
    let sim = Sim::new(flow(&[stage("s").checked("false")]), model)
        .file("app", "neither")
        .file("tests/left", "app left")
        .file("tests/right", "app right")
        .set(|s| s.watchdog.max_turns = max_turns)
        .ends(Status::LoopDetected);
    // Each test is mended once, and each way of counting them reaches its low once.
    let real_gains = 4;
    let bound = (real_gains + 1) * max_turns + max_turns.div_ceil(2) + real_gains;
    assert!(sim.calls.len() as u32 <= bound, "{}", sim.called());
}

fn check_bound(kinds: Vec<u8>, max_turns: u32, seed: u64) {
    let mut runs = 0;
    let novelty = move |_: &_| {
        runs += 1;
        (0, format!("fact_{runs}"))
    };
    let model = move |ask: &Ask| futile(kinds[ask.number % kinds.len()], ask);
    let mut sim = Sim::new(flow(&[stage("s").checked("judge state")]), model)
        .program("novelty", novelty)
        .set(|s| s.watchdog.max_turns = max_turns);
    sim.seed = seed;
    let sim = sim.until(|_| false);

    let mut live = 0;
    let mut most_live = 0;
    for event in sim.events() {
        live += u32::from(matches!(event, Event::TaskStarted(_)));
        live -= u32::from(matches!(event, Event::TaskEnded { .. }));
        most_live = most_live.max(live);
    }
    let bound = max_turns + max_turns.div_ceil(2) + 2 * (most_live - 1);
    assert!(sim.calls.len() as u32 <= bound, "{}", sim.called());
    let status = sim.state.status().unwrap();
    assert!(
        [Status::LoopDetected, Status::Failed].contains(&status),
        "{}",
        sim.cause()
    );
}

proptest! {
    #![proptest_config(crate::testing::seeded(96))]

    #[test]
    fn the_scheduler_runs_each_runnable_stage_once(
        nodes in vec(node(), 1..12),
        max_parallel in 1..5u32,
        seed: u64,
    ) {
        check_scheduling(nodes, max_parallel, seed);
    }

    #[test]
    fn replies_that_feign_progress_end_within_the_bound(
        kinds in vec(0..8u8, 1..12),
        max_turns in 4..=12u32,
    ) {
        check_feigned_progress(kinds, max_turns);
    }

    #[test]
    fn replies_without_progress_end_within_the_bound(
        kinds in vec(0..16u8, 1..40),
        max_turns in 1..=40u32,
        seed: u64,
    ) {
        check_bound(kinds, max_turns, seed);
    }
}
