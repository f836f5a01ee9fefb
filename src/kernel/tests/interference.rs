//! What holds whatever the owner does, and whenever: say, stop, kill, undo, resume and fork.

use proptest::collection::vec;
use proptest::prelude::*;

use super::script::*;
use super::sim::Sim;
use crate::events::settings::Goal;
use crate::events::{Event, Isolation, Job, ProofStatus, Resumption, Seq, Stage, Status, StopWhen};
use crate::kernel::{Opinion, Progress};
use crate::projections::verify::Verifier;

/// Before this event there is no repository to fork.
const SURVEYED: Seq = Seq(5);

#[derive(Clone, Copy, Debug)]
enum Interference {
    Say,
    Stop(StopWhen),
    Kill,
    StopAndUndo {
        times: u8,
    },
    KillAndUndo,
    /// At this many 256ths of the log.
    Fork(u8),
}

fn interference() -> impl Strategy<Value = Interference> {
    prop_oneof![
        3 => Just(Interference::Say),
        1 => Just(Interference::Stop(StopWhen::Now)),
        1 => Just(Interference::Stop(StopWhen::AfterStep)),
        1 => Just(Interference::Kill),
        3 => (1..4u8).prop_map(|times| Interference::StopAndUndo { times }),
        2 => Just(Interference::KillAndUndo),
        2 => any::<u8>().prop_map(Interference::Fork),
    ]
}

fn stopped(sim: Sim, when: StopWhen) -> Sim {
    sim.owner(Event::StopOrdered(when)).ends(Status::Stopped)
}

/// Leaves the run live again.
fn interfere(sim: Sim, interference: Interference) -> Sim {
    let down = match interference {
        Interference::Say => {
            let text = format!("wish{}", sim.state.seq).into();
            return sim.owner(Event::OwnerSaid { text });
        }
        Interference::Fork(share) => {
            let at = sim.state.seq.0 * u64::from(share) / 256;
            return sim.fork(SURVEYED.max(Seq(at)));
        }
        Interference::Stop(when) => stopped(sim, when),
        Interference::Kill => sim,
        Interference::StopAndUndo { times } => {
            (0..times).fold(stopped(sim, StopWhen::Now), |sim, _| sim.undo())
        }
        Interference::KillAndUndo => sim.undo(),
    };
    assert_accepted_work_is_in_the_tree(&down);
    down.restart(Resumption::SignedOff, MINUTE)
}

/// A builder takes two replies: it writes a file named after its stage, and then says done. It also
/// adds to that file each wish of the owner's that it has been shown. A rework also moves the metric.
/// qa reads, and then accepts.
fn team(stages: Vec<Stage>, delays: Vec<u64>) -> impl FnMut(&Ask) -> Answer {
    move |ask| {
        let wishes = ask.prompt.lines().filter(|line| line.starts_with("wish"));
        let wishes = wishes.collect::<Vec<_>>().join(" ");
        let is_first_turn = !ask.prompt.contains("Saw(");
        let reply = match &*ask.agent {
            "chief" => "REQUIREMENT: R1 It has s0\n".to_owned() + &plan(&stages),
            "qa" if ask.stage == "specify" => {
                let held_back = write("tests/s0", "s0 final") + "HOLD_BACK: tests/s0\n";
                "CHECK: R1 has s0\n".to_owned() + &held_back + "CHECK: R1 suite tests/s0\n"
            }
            "qa" if is_first_turn => read("cost"),
            "qa" => ACCEPT.to_owned(),
            // Only every other iteration is a gain.
            "ralph" => {
                let cost = if ask.number % 2 == 0 {
                    1000 - ask.number
                } else {
                    5000
                };
                write("cost", cost) + &write(&ask.stage, format!("{} {wishes}", ask.stage))
            }
            _ if is_first_turn => write(&ask.stage, "draft") + &run("sleep 1") + &read("cost"),
            _ if ask.stage.starts_with("rework") => {
                let cost = write("cost", 1500 + ask.number);
                cost + &write(&ask.stage, format!("final {wishes}")) + DONE
            }
            _ => write(&ask.stage, format!("final {wishes}")) + DONE,
        };
        after(delays[ask.number % delays.len()], reply)
    }
}

#[track_caller]
fn assert_accepted_work_is_in_the_tree(sim: &Sim) {
    for stage in sim.state.stages.all() {
        let id = &stage.spec.id;
        let is_in_tree = sim
            .committed()
            .get(&**id)
            .is_some_and(|text| text.starts_with("final"));
        assert!(
            stage.progress != Progress::Accepted || is_in_tree,
            "{id} is missing\n{}",
            sim.tail()
        );
    }
    for experiment in &sim.state.refinement.experiments {
        let id = &experiment.task.stage;
        assert_eq!(
            sim.committed().contains_key(&**id),
            experiment.is_kept(),
            "{id}\n{}",
            sim.tail()
        );
    }
}

/// A build with a metric, whose stages' dependencies are given as for [`graph`].
fn build(nodes: &[(u16, Isolation)], delays: Vec<u64>, candidates: u32) -> Sim {
    let mut stages = graph(nodes.iter().map(|(needs, _)| *needs));
    for (stage, (_, isolation)) in stages.iter_mut().zip(nodes) {
        stage.isolation = Some(*isolation);
    }
    let sim = Sim::new(Job::Build, team(stages, delays));
    sim.file("cost", "2000").gate("has s0").set(|s| {
        s.max_iterations = 3;
        s.loops.parallel = candidates;
        s.metric.command = Some("cat cost".into());
        s.metric.goal = Some(Goal::Minimize);
    })
}

/// Each interference comes after that many more events.
fn run_to_the_end(mut sim: Sim, interferences: Vec<(usize, Interference)>) -> Sim {
    sim = sim.until(|sim| sim.state.seq > SURVEYED);
    for (events, interference) in interferences {
        let length = sim.log.len() + events;
        sim = sim.until(|sim| sim.log.len() >= length);
        if sim.state.status().is_none() {
            sim = interfere(sim, interference);
        }
    }
    sim.ends(Status::Done)
}

fn assert_the_end_is_true(sim: &Sim) {
    assert_accepted_work_is_in_the_tree(sim);
    assert_eq!(sim.state.stages.unfinished().len(), 0);
    assert_eq!(sim.world.disk.files, *sim.committed());
    let best = sim.state.refinement.best().unwrap();
    assert_eq!(best.to_string(), sim.committed()["cost"].trim());
    assert_eq!(sim.state.gate.latest.as_ref().unwrap().tree, sim.state.tree);
    if sim.state.proves() {
        assert_eq!(sim.state.standings()[0].status, ProofStatus::Proven);
        assert!(sim.committed().contains_key("tests/s0"));
        assert_eq!(sim.state.reviews.opinion, Some(Opinion::Accepted));
    }
}

fn assert_no_wish_was_lost(sim: &Sim) {
    let undoes_an_iteration = |event: &Event| match event {
        Event::Undone { task, .. } => task.stage.starts_with("ralph"),
        _ => false,
    };
    // What an iteration alone had heard goes with it, if the owner then takes it back.
    if sim.events().any(undoes_an_iteration) {
        return;
    }
    let texts = sim.committed().values();
    let words: Vec<_> = texts.flat_map(|text| text.split_whitespace()).collect();
    for wish in sim.state.owner_input.iter() {
        assert!(words.contains(&&*wish.text), "{wish:?}\n{}", sim.tail());
    }
}

fn assert_the_log_verifies(sim: &Sim) {
    let mut verifier = Verifier::default();
    for envelope in &sim.log {
        verifier.step(envelope);
    }
    assert_eq!(verifier.finish().unwrap().events, sim.state.seq);
}

fn isolation() -> impl Strategy<Value = Isolation> {
    prop_oneof![2 => Just(Isolation::Shared), 1 => Just(Isolation::Worktree)]
}

proptest! {
    #![proptest_config(crate::testing::seeded(128))]

    #[test]
    fn a_run_ends_done_with_all_that_it_accepted_and_all_that_it_was_told(
        nodes in vec((any::<u16>(), isolation()), 1..5),
        delays in vec(0..3000u64, 1..8),
        candidates in 1..3u32,
        interferences in vec((1..70usize, interference()), 1..7),
        seed: u64,
        proves: bool,
    ) {
        let mut sim = build(&nodes, delays, candidates);
        if proves {
            sim = sim.proving();
        }
        sim.seed = seed;
        let sim = run_to_the_end(sim, interferences);
        assert_the_end_is_true(&sim);
        assert_no_wish_was_lost(&sim);
        assert_the_log_verifies(&sim);
    }
}
