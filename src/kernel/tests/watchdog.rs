//! Each rule, in both directions. docs/watchdog.md names these tests.

use super::script::*;
use super::sim::Sim;
use crate::events::settings::{Channel, Strictness};
use crate::events::{Event, FailureKind, Job, Resumption, Rule, Status, WatchdogVerdict};

fn shrug(_: &Ask) -> String {
    "Nothing to change.".to_owned()
}

fn recast(ask: &Ask) -> String {
    role("engineer", format!("Try harder, take {}.", ask.number))
}

fn rename(ask: &Ask) -> String {
    plan(&[stage(&format!("take{}", ask.number)).checked("false")])
}

fn chatter(ask: &Ask) -> String {
    format!("Noted, with remark {}.", ask.number)
}

/// One stage that cannot pass, beside a file to read.
fn spin(engineer: fn(&Ask) -> String, chief: fn(&Ask) -> String) -> Sim {
    let model = move |ask: &Ask| {
        if ask.stage.starts_with("recover") {
            chief(ask)
        } else {
            engineer(ask)
        }
    };
    Sim::new(flow(&[stage("s").checked("false")]), model).file("lib", "text")
}

#[track_caller]
fn trips_within(calls: usize, rule: Rule, engineer: fn(&Ask) -> String) {
    for chief in [shrug, recast, rename] {
        let sim = spin(engineer, chief).ends(Status::LoopDetected);
        assert!(sim.calls.len() <= calls, "{}", sim.called());
        assert_eq!(sim.rules()[0], rule);
        assert!(
            sim.cause().starts_with("loop detected (rule "),
            "{}",
            sim.cause()
        );
        assert_eq!(sim.paths(), "lib", "parked work is set aside");
    }
}

#[test]
fn idle_spins_end_within_eight_calls() {
    trips_within(8, Rule::IdleTurns, chatter);
    trips_within(8, Rule::IdleTurns, |ask| note(ask.number));
    trips_within(8, Rule::IdleTurns, |ask| question("qa", ask.number));
    trips_within(8, Rule::IdleTurns, |ask| write("NOTES.md", ask.number));
    trips_within(8, Rule::IdleTurns, |ask| {
        run(&format!("echo step {}", ask.number))
    });
    trips_within(8, Rule::IdleTurns, |ask| {
        run(&format!("echo {} failed", 99 - ask.number))
    });
    trips_within(8, Rule::IdleTurns, |ask| {
        read(&format!("absent{}", ask.number))
    });
    trips_within(8, Rule::IdleTurns, |_| read("lib"));
    trips_within(8, Rule::IdleTurns, |_| run("cat lib"));
    trips_within(8, Rule::IdleTurns, |_| write("a.py", "the same"));
    trips_within(8, Rule::IdleTurns, |_| {
        "ACTION: dance\nEND_ACTION".to_owned()
    });
}

#[test]
fn busy_editing_ends_within_ten_calls() {
    trips_within(10, Rule::SameFailure, |ask| write("a.py", ask.number));
    trips_within(10, Rule::IdleTurns, |ask| write("a.py", ask.number % 2));
}

#[test]
fn a_command_in_each_turn_does_not_hide_busy_editing() {
    trips_within(10, Rule::SameFailure, |ask| {
        write("a.py", ask.number) + &run("true")
    });
    trips_within(12, Rule::SameFailure, |ask| {
        write("a.py", ask.number) + &run("cat lib")
    });
}

#[test]
fn an_exchange_that_only_reads_trips_at_its_tokens() {
    let mut sim = browser(1).set(|s| s.watchdog.max_tokens = 10_000);
    sim.output_tokens = 1000;
    let sim = sim.ends(Status::LoopDetected);
    assert_eq!(sim.rules(), [Rule::ExchangeTokens]);
    assert!(sim.calls.len() <= 11, "{}", sim.called());
}

#[test]
fn tests_that_are_mended_one_by_one_are_progress() {
    let model = |ask: &Ask| {
        let test = ask.turn / 2;
        match ask.turn {
            60 => DONE.to_owned(),
            turn if turn % 2 == 0 => run(&format!("suite tests/{test}_")),
            _ => write(&format!("part{test}"), "good") + &run(&format!("suite tests/{test}_")),
        }
    };
    let sim = (0..30).fold(Sim::new(flow(&[stage("s")]), model), |sim, test| {
        sim.file(&format!("tests/{test}_"), &format!("part{test} good"))
    });
    assert_eq!(sim.ends(Status::Done).rules(), []);
}

#[test]
fn a_third_return_to_one_tree_trips() {
    let engineer = |ask: &Ask| {
        write(
            "a.py",
            if ask.turn.is_multiple_of(2) {
                0
            } else {
                ask.turn
            },
        )
    };
    let sim = spin(engineer, shrug).ends(Status::LoopDetected);
    assert_eq!(sim.rules(), vec![Rule::SameTree]);
    assert_eq!(sim.calls.len(), 8);
}

#[test]
fn the_last_catch_up_carries_a_nudge() {
    for budget in [1, 3, 6] {
        let sim = spin(chatter, shrug)
            .set(|s| s.watchdog.catch_budget = budget)
            .ends(Status::LoopDetected);
        let nudged: Vec<_> = sim
            .calls
            .iter()
            .filter(|ask| ask.prompt.contains("NUDGE"))
            .map(|ask| ask.turn)
            .collect();
        assert_eq!(nudged, vec![budget as usize]);
        assert_eq!(sim.calls.len(), budget as usize + 2);
    }
}

#[test]
fn a_chief_that_recasts_for_ever_trips() {
    let excuse = |ask: &Ask| {
        format!(
            "ACTION: blocked\nREASON: excuse {}\nEND_ACTION\n",
            ask.number
        )
    };
    for chief in [recast, rename] {
        assert_eq!(
            spin(|_| BLOCKED.to_owned(), chief)
                .ends(Status::LoopDetected)
                .rules(),
            [Rule::NoTrigger]
        );
        assert!(spin(excuse, chief).ends(Status::LoopDetected).calls.len() <= 8);
    }
}

#[test]
fn a_growing_workflow_trips_though_its_new_stages_pass() {
    let model = |ask: &Ask| match &*ask.stage {
        "recover-s" => {
            let first = format!("prepare{}", ask.number);
            plan(&[stage(&first), stage("s").needs(&first)])
        }
        "s" => BLOCKED.to_owned(),
        _ => deliver(ask),
    };
    let sim = Sim::new(flow(&[stage("s")]), model).ends(Status::LoopDetected);
    assert_eq!(sim.rules(), vec![Rule::Inflation]);
    assert_eq!(sim.calls.len(), 10);
}

/// Finds something new in every turn, and gets nowhere.
fn browser(takes_ms: u64) -> Sim {
    let model = move |ask: &Ask| {
        after(
            takes_ms,
            if ask.agent == "chief" {
                shrug(ask)
            } else {
                read(&format!("f{}", ask.turn))
            },
        )
    };
    (0..50).fold(Sim::new(flow(&[stage("s")]), model), |sim, at| {
        sim.file(&format!("f{at}"), "text")
    })
}

#[test]
fn evidence_resets_neither_the_turns_nor_the_clock() {
    let sim = browser(1).ends(Status::LoopDetected);
    assert_eq!(sim.rules(), vec![Rule::ExchangeTurns]);
    assert_eq!(sim.calls.len(), 41);

    let sim = browser(7 * MINUTE).until(|sim| sim.trips().next().is_some());
    assert_eq!(sim.rules(), vec![Rule::ExchangeTime]);
    assert_eq!(sim.state.now.ms_since(sim.state.started), 20 * MINUTE);
    assert_eq!(sim.ends(Status::LoopDetected).called(), "s s s recover-s");

    assert_eq!(
        browser(1)
            .set(|s| s.watchdog.max_turns = 5)
            .ends(Status::LoopDetected)
            .calls
            .len(),
        6
    );
    assert_eq!(
        browser(700)
            .set(|s| s.watchdog.exchange_limit_s = 2)
            .ends(Status::LoopDetected)
            .calls
            .len(),
        4
    );
}

#[test]
fn an_hour_alone_is_broken_off_for_the_owner() {
    for (takes_ms, reply) in [(9 * HOUR, DONE.to_owned()), (0, run("sleep 9000"))] {
        let sim = Sim::new(flow(&[stage("s")]), move |_| after(takes_ms, &reply))
            .ends(Status::LoopDetected);
        assert_eq!(sim.rules(), vec![Rule::Solo]);
        assert_eq!(sim.called(), "s".to_owned());
        assert_eq!(sim.state.now.ms_since(sim.state.started), HOUR);
    }
}

#[test]
fn counters_survive_crashes_and_downtime_does_not_count() {
    let mut sim = spin(chatter, shrug);
    for turns in 1..=3 {
        let ended = |sim: &Sim| {
            sim.events()
                .filter(|event| matches!(event, Event::TurnEnded { .. }))
                .count()
        };
        sim = sim
            .until(|sim| ended(sim) == turns)
            .restart(Resumption::Continued, 9 * HOUR);
    }
    let sim = sim.ends(Status::LoopDetected);
    assert_eq!(sim.rules(), vec![Rule::IdleTurns]);
    assert_eq!(sim.calls.len(), 5);
}

#[test]
fn soft_mode_goes_on_with_other_stages_and_hard_mode_halts() {
    let sim = |mode| {
        let model = |ask: &Ask| {
            if ask.stage == "other" {
                deliver(ask)
            } else {
                chatter(ask)
            }
        };
        Sim::new(flow(&[stage("s"), stage("other")]), model)
            .set(|s| (s.watchdog.stop_mode, s.workflow.max_parallel) = (mode, 1))
            .ends(Status::LoopDetected)
    };
    assert_eq!(sim(Strictness::Soft).paths(), "other");
    assert_eq!(sim(Strictness::Hard).called(), "s s s s");
}

#[test]
fn only_a_sign_off_clears_a_loop_flag() {
    for mode in [Strictness::Soft, Strictness::Hard] {
        let model = |ask: &Ask| {
            if ask.turn < 5 {
                chatter(ask)
            } else {
                deliver(ask)
            }
        };
        let sim = Sim::new(flow(&[stage("s")]), model)
            .set(|s| s.watchdog.stop_mode = mode)
            .ends(Status::LoopDetected);
        let calls = sim.calls.len();
        let sim = sim
            .restart(Resumption::Continued, HOUR)
            .ends(Status::LoopDetected);
        assert_eq!(sim.calls.len(), calls);
        sim.restart(Resumption::SignedOff, HOUR).ends(Status::Done);
    }
}

#[test]
fn hard_priority_allows_no_refinement_while_a_stage_is_pending() {
    for (priority, refines) in [(Strictness::Soft, true), (Strictness::Hard, false)] {
        let model = |ask: &Ask| match &*ask.stage {
            "cast" => plan(&chain(3)),
            "s0" => deliver(ask),
            _ => BLOCKED.to_owned(),
        };
        let sim = Sim::new(Job::Build, model).gate("has s0");
        let sim = sim
            .set(|s| (s.watchdog.pending_priority, s.max_iterations) = (priority, 1))
            .ends(Status::Failed);
        assert_eq!(sim.called().contains("ralph-1"), refines);
    }
}

/// Asks qa twice, leaves it a note, and then works.
fn inquirer() -> Sim {
    Sim::new(flow(&[stage("s")]), |ask| match (&*ask.agent, ask.turn) {
        ("qa", _) => "Use port 81.".to_owned(),
        (_, 0 | 1) => question("qa", format!("Which port, {}?", ask.turn)),
        _ => "POST: note\nTO: qa\nBODY:\nThanks.\nEND_POST\n".to_owned() + &deliver(ask),
    })
}

#[test]
fn only_a_first_time_question_wakes_an_agent() {
    let sim = inquirer().ends(Status::Done);
    assert_eq!(sim.called(), "s answer-qa s s");
    assert!(
        sim.calls[2].prompt.contains("port 81") && sim.calls[3].prompt.contains("wakes nobody")
    );
}

#[test]
fn a_closed_channel_takes_no_posts() {
    let sim = inquirer()
        .set(|s| s.watchdog.blackboard = Channel::Closed)
        .until(|sim| sim.calls.len() == 3);
    assert_eq!(sim.called(), "s s s".to_owned());
    assert_eq!(sim.state.blackboard.postings.len(), 0);
}

#[test]
fn two_agents_that_acknowledge_each_other_are_cut_off() {
    let talk = || {
        spin(
            |ask| {
                question(
                    if ask.agent == "qa" { "engineer" } else { "qa" },
                    ask.number,
                )
            },
            shrug,
        )
    };
    assert!(talk().ends(Status::LoopDetected).calls.len() <= 8);
    let unwatched = talk()
        .set(|s| s.watchdog.enabled = false)
        .until(|sim| sim.calls.len() == 116);
    assert_eq!(unwatched.state.status(), None);
    assert_eq!(unwatched.verdicts().count(), 0);
}

#[test]
fn posts_are_stamped_with_their_sources() {
    let model = |ask: &Ask| match (&*ask.stage, ask.turn) {
        ("cast", _) => {
            "PROPOSE_ROLE: scout\nSOURCES: lib\nEND_ROLE\n".to_owned()
                + &plan(&[stage("s").by("scout")])
        }
        ("s", 0) => read("lib"),
        ("s", _) => note("It is text."),
        _ => ACCEPT.to_owned(),
    };
    let sim = Sim::new(Job::Build, model)
        .file("lib", "text")
        .gate("true")
        .ends(Status::Done);
    let posts = sim
        .state
        .blackboard
        .postings
        .iter()
        .map(|posting| &posting.post);
    let stamps: Vec<_> = posts
        .map(|post| (&*post.author, &*post.draft.kind, post.sources.len()))
        .collect();
    assert_eq!(stamps, [("chief", "sources", 0), ("scout", "note", 1)]);
}

#[test]
fn the_hourly_scan_flags_what_waits() {
    let sim = Sim::new(flow(&[stage("slow"), stage("next")]), |ask| {
        match ask.number {
            0 => failure(FailureKind::UsageWindow, Some(ask.at.plus_ms(90 * MINUTE))),
            _ => deliver(ask).into(),
        }
    });
    let sim = sim
        .set(|s| s.workflow.max_parallel = 1)
        .until(|sim| sim.calls.len() == 2);
    let sim = sim
        .owner(Event::OwnerSaid {
            text: "Any news?".into(),
        })
        .ends(Status::Done);
    let overdue = WatchdogVerdict::Overdue {
        stages: vec![stage("next").id],
        owner_input: vec!["Any news?".into()],
    };
    assert_eq!(sim.verdicts().collect::<Vec<_>>(), [&overdue]);
}

#[test]
fn healthy_work_never_trips() {
    let model = |ask: &Ask| match ask.turn {
        0..15 => read(&format!("f{}", ask.turn)).into(),
        15 => run("sleep 1800").into(),
        16 => failure(FailureKind::UsageWindow, Some(ask.at.plus_ms(9 * HOUR))),
        17..27 => write("state", format!("missing_{}", ask.turn)).into(),
        _ => write("state", "good").into(),
    };
    let debugger = Sim::new(flow(&[stage("s").checked("judge state")]), model);
    let debugger = (0..15).fold(debugger, |sim, at| sim.file(&format!("f{at}"), "text"));
    // Sixty turns, but failing tests keep reaching a new low.
    let mender = |own_run: String| {
        Sim::new(
            flow(&[stage("s").checked("judge state")]),
            move |ask| match 60 - ask.turn {
                0 => write("state", "good"),
                failing => write("state", format!("{failing} failed")) + &own_run,
            },
        )
    };
    let menders = [String::new(), run("cat state")].map(mender);
    let waiting_for_the_tree = Sim::new(
        flow(&["a", "b", "c", "d"].map(|id| stage(id).checked("sleep 1800"))),
        deliver,
    );
    let look_alikes = [
        Sim::new(flow(&chain(50)), deliver),
        Sim::new(flow(&chain(50)), |_| note("Checked.")),
    ];
    for sim in [debugger, waiting_for_the_tree]
        .into_iter()
        .chain(menders)
        .chain(look_alikes)
    {
        assert_eq!(sim.ends(Status::Done).rules(), []);
    }
}
