//! Ralph and autoresearch.

use super::noise::Dice;
use super::script::*;
use super::sim::Sim;
use super::world::Files;
use crate::events::settings::{Goal, Search};
use crate::events::{Job, LoopMode, Settings, Status};

/// Each iteration gives the next reply, and gives up if asked again. The baseline is 50.
fn tuning(mode: LoopMode, replies: Vec<String>) -> Sim {
    let iterations = replies.len() as u32;
    let model = move |ask: &Ask| match (
        ask.stage
            .rsplit('-')
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap(),
        ask.turn,
    ) {
        (index, 0) => replies[index - 1].clone(),
        _ => BLOCKED.to_owned(),
    };
    let score = |files: &Files| files["score"].trim().parse::<i32>().unwrap();
    Sim::new(Job::Loop(mode), model)
        .file("score", "50")
        .program("measure", move |files| (0, score(files).to_string()))
        .program("positive", move |files| {
            (i32::from(score(files) <= 0), String::new())
        })
        .gate("positive")
        .set(|s| (s.max_iterations, s.metric.command) = (iterations, Some("measure".into())))
}

fn kept(sim: &Sim) -> Vec<bool> {
    sim.state
        .refinement
        .experiments
        .iter()
        .map(|experiment| experiment.is_kept())
        .collect()
}

fn scores(scores: &[i32]) -> Vec<String> {
    scores.iter().map(|score| write("score", score)).collect()
}

fn times_run(sim: &Sim, line: &str) -> usize {
    sim.world
        .commands
        .iter()
        .filter(|(ran, _)| ran == line)
        .count()
}

#[test]
fn a_steady_metric_is_measured_once_for_each_change_that_passes_the_gate() {
    let sim = || tuning(LoopMode::Ralph, scores(&[49, 40, 60, -1, 30]));
    let lower = sim().ends(Status::Done);
    assert_eq!(kept(&lower), vec![true, true, false, false, true]);
    assert_eq!(&*lower.world.disk.files["score"], "30\n");
    // Three for the baseline, and a pair at the end.
    assert_eq!(times_run(&lower, "measure"), 3 + 4 + 2);
    let higher = sim()
        .set(|s| s.metric.goal = Some(Goal::Maximize))
        .ends(Status::Done);
    assert_eq!(kept(&higher), [false, false, true, false, false]);
}

/// With a deviation of 5% of the score.
fn noisy(values: &[i32]) -> Sim {
    let mut dice = Dice::new(1);
    tuning(LoopMode::Ralph, scores(values))
        .file("score", "100000")
        .program("measure", move |files| {
            let score: f64 = files["score"].trim().parse().unwrap();
            (0, (score * (1.0 + 0.05 * dice.gaussian())).to_string())
        })
}

#[test]
fn gains_are_kept_at_any_scale_and_measured_anew_at_the_end() {
    let sim = noisy(&[99_999, 15_000, 100, 80]).ends(Status::Done);
    assert_eq!(kept(&sim), [false, true, true, true]);
    let confirmed = sim.state.refinement.confirmation().unwrap();
    let (low, high) = confirmed.metric.as_ref().unwrap().interval.unwrap();
    assert!(
        (low..high).contains(&99_920.0) && high - low < 15_000.0,
        "{low} {high}"
    );
    assert!(sim.cause().contains("95% interval"), "{}", sim.cause());
}

#[test]
fn clear_losers_take_no_repeats_and_the_limit_on_repeats_holds() {
    let losers = noisy(&[300_000; 4]).ends(Status::Done);
    assert_eq!(times_run(&losers, "measure"), 3 + 4);

    let limited = noisy(&[1000, 990])
        .set(|s| s.metric.max_repeats = 1)
        .ends(Status::Done);
    assert_eq!(kept(&limited), [true, false]);
    assert!(
        limited.state.refinement.experiments[0]
            .result
            .contains("untested")
    );
    assert_eq!(times_run(&limited, "measure"), 3 + 2 * 3 + 2);
}

#[test]
fn the_best_of_noisy_candidates_is_kept() {
    let sim = |model: fn(&Ask) -> String| {
        let mut dice = Dice::new(2);
        Sim::new(Job::Loop(LoopMode::Ralph), model)
            .file("score", "100")
            .program("measure", move |files| {
                let score: f64 = files["score"].trim().parse().unwrap();
                (0, (score + dice.gaussian()).to_string())
            })
            .gate("true")
            .set(|s| (s.max_iterations, s.loops.parallel) = (1, 3))
            .set(|s| s.metric.command = Some("measure".into()))
            .ends(Status::Done)
    };
    let best = sim(|ask| write("score", if ask.stage.ends_with('b') { 70 } else { 90 }));
    assert_eq!(best.committed()["score"], "70\n");
    let idle = sim(|ask| write("note", &ask.stage));
    assert_eq!(kept(&idle), [false; 3]);
}

#[test]
fn a_gain_that_breaks_a_limit_is_not_kept() {
    let sim = tuning(LoopMode::Ralph, scores(&[10, 30]))
        .set(|s| s.metric.limits = vec!["cat score >= 20".into()])
        .ends(Status::Done);
    assert_eq!(kept(&sim), [false, true]);
    assert!(
        sim.state.refinement.experiments[0]
            .result
            .contains("breaks the limit")
    );
}

#[test]
fn a_loop_ends_when_ralph_gives_up_twice_in_a_row() {
    let replies = [BLOCKED, &write("score", 9), BLOCKED, BLOCKED, DONE];
    let sim = tuning(LoopMode::Ralph, replies.map(String::from).into()).ends(Status::Done);
    assert_eq!(kept(&sim), [false, true, false, false]);
    assert!(sim.cause().contains("nothing more to try"));
}

#[test]
fn a_loop_that_runs_until_its_budget_ends_still_finishes() {
    let until = |budget: fn(&mut Settings)| {
        let mut replies = scores(&[70; 900]);
        replies[0] = write("score", 5);
        let sim = tuning(LoopMode::Ralph, replies)
            .set(|s| (s.max_iterations, s.loops.until_budget) = (1, true))
            .set(budget)
            .ends(Status::Done);
        assert!(sim.calls.len() > 10, "{}", sim.calls.len());
        assert!(sim.state.refinement.confirmation().is_some());
        sim
    };
    let by_tokens = until(|s| s.budget.max_tokens = Some(6000));
    assert!(by_tokens.state.spending.total.tokens <= 6000);
    until(|s| s.budget.max_time_s = Some(40));
}

#[test]
fn a_loop_that_runs_until_its_time_ends_still_measures_its_holdout() {
    for seconds in 30..60 {
        let mut dice = Dice::new(seconds);
        let gains = Vec::from_iter((1..17).map(|halvings| 100_000 >> halvings));
        let sim = noisy(&[&gains[..], &[1; 100]].concat())
            .program("unseen", move |_| (0, dice.gaussian().to_string()))
            .set(|s| s.metric.holdout = Some("unseen".into()))
            .set(|s| (s.loops.until_budget, s.budget.max_time_s) = (true, Some(seconds)))
            .ends(Status::Done);
        assert!(sim.cause().contains("the holdout went"), "{}", sim.cause());
    }
}

#[test]
fn an_undo_makes_no_plateau_of_what_was_none() {
    let sim = tuning(LoopMode::Ralph, scores(&[40, 70, 70, 30, 70, 70]))
        .ends(Status::Done)
        .undo();
    assert!(!sim.state.refinement.has_plateaued(&sim.state.settings));
}

/// The score has a dip at the start, at 0, and a far deeper one at 6 or at -6, behind a ridge.
fn two_valleys(seed: u64, search: Search) -> Sim {
    const SCORES: [i32; 8] = [50, 56, 60, 52, 40, 25, 10, 30];
    let mut dice = Dice::new(seed);
    let model = move |ask: &Ask| {
        let Some((_, seen)) = ask.prompt.split_once("place:\\n") else {
            return read("place");
        };
        let place: i32 = seen.split('\\').next().unwrap().parse().unwrap();
        write("place", place + if dice.uniform() < 0.5 { 1 } else { -1 })
    };
    Sim::new(Job::Loop(LoopMode::Ralph), model)
        .file("place", "0\n")
        .program("measure", |files| {
            let place: i32 = files["place"].trim().parse().unwrap();
            (
                0,
                SCORES
                    .get(place.unsigned_abs() as usize)
                    .unwrap_or(&99)
                    .to_string(),
            )
        })
        .gate("true")
        .set(|s| (s.max_iterations, s.loops.plateau, s.loops.search) = (40, 40, search))
        .set(|s| s.metric.command = Some("measure".into()))
        .ends(Status::Done)
}

#[test]
fn a_tree_search_leaves_a_local_optimum_that_holds_a_climb_with_as_many_calls() {
    let mut escapes = 0;
    for seed in 0..10 {
        let (climb, tree) = (
            two_valleys(seed, Search::Climb),
            two_valleys(seed, Search::Tree),
        );
        assert_eq!(climb.calls.len(), tree.calls.len());
        assert_eq!(climb.state.refinement.best(), Some(50.0));
        escapes += usize::from(tree.state.refinement.best() < Some(50.0));

        let attempts = tree.state.refinement.experiments.iter();
        let places = attempts.filter(|tried| tried.metric.is_some()).count();
        assert!(places <= 16, "a place was measured twice");
    }
    println!("{escapes} of 10 searches have left the local optimum");
    assert!(escapes >= 8, "{escapes}");
}

#[test]
fn only_a_sourced_finding_is_progress_and_no_question_is_dropped() {
    let research = |step: String| {
        let finding = |number| {
            format!(
                "QUESTION: Is part {number} slow?\nFINDING: Part {number} is not.\n\
                 NEXT_QUESTION: Is cache {number} cold?\nNEXT_QUESTION: Is disk {number} full?\n{step}{DONE}"
            )
        };
        tuning(LoopMode::Autoresearch, (1..=8).map(finding).collect())
            .program("missing", |_| (127, "not found".to_owned()))
            .set(|s| s.metric.command = None)
            .ends(Status::Done)
    };
    let sourced = research(run("echo measured"));
    assert_eq!(sourced.state.refinement.open_questions().len(), 16);
    assert!(sourced.cause().starts_with("the answer: Part 8 is not."));

    let answered = research(run("echo measured") + "ANSWER_SO_FAR: It is the disk.\n");
    assert!(answered.cause().starts_with("the answer: It is the disk."));

    let unsourced = research(String::new());
    assert_eq!(unsourced.state.refinement.open_questions().len(), 15);
    for sim in [unsourced, research(run("missing"))] {
        assert!(sim.cause().starts_with("the answer: (unsourced) Part"));
    }
}

#[test]
fn five_unkept_iterations_are_a_plateau_and_no_loop() {
    let sim = tuning(LoopMode::Ralph, vec![write("score", 70); 9]).ends(Status::Done);
    assert_eq!(kept(&sim), vec![false; 5]);
    assert_eq!(sim.rules(), vec![]);
    assert!(sim.cause().contains("plateau"));
}

#[test]
fn a_metric_with_no_number_ends_the_loop_before_any_call() {
    let sim = tuning(LoopMode::Ralph, vec![DONE.into()])
        .set(|s| s.metric.command = Some("echo nan".into()));
    assert!(sim.ends(Status::Misconfigured).calls.is_empty());
}

#[test]
fn findings_outlive_their_code_and_open_and_close_questions() {
    let sim = tuning(
        LoopMode::Autoresearch,
        vec![
            "FINDING: More is worse.\nNEXT_QUESTION: Does less help?\n".to_owned()
                + &write("score", 70),
            "QUESTION: does less help\nNEXT_QUESTION: Where is the floor?\n".to_owned()
                + &write("score", 20),
        ],
    );
    let sim = sim.ends(Status::Done);
    assert_eq!(kept(&sim), [false, true]);
    assert_eq!(
        sim.state.refinement.experiments[0].finding.as_deref(),
        Some("More is worse.")
    );
    assert_eq!(
        sim.state.refinement.open_questions(),
        ["Where is the floor?".into()]
    );
}
