//! Projections of runs that the kernel's simulator plays.

use std::collections::BTreeMap;

use super::files::{FileOp, Files, parse_roster};
use super::html::Page;
use super::reports::inspect::Inspector;
use super::reports::postmortem::Postmortem;
use super::reports::what_if::WhatIf;
use super::verify::Verifier;
use super::views::dashboard::{Dashboard, Moment};
use super::views::experiments::Experiments;
use super::views::status::RunStatus;
use super::views::timeline::Narrator;
use super::{reports, verify};
use crate::events::settings::Goal;
use crate::events::{
    Draft, Envelope, Event, Job, LoopMode, Party, RefName, Resumption, RunId, Seq, Settings,
    Status, StopWhen,
};
use crate::kernel::State;
use crate::kernel::tests::script::*;
use crate::kernel::tests::sim::Sim;

const HOSTILE: &str = "<script>alert(1)</script>\x1b]0;title\x07\x1b[2J";

/// Casting, parallel stages, a crash, a self-catch, a loop and its recovery, a review, and ralph.
fn eventful() -> Sim {
    let stages = [
        stage("schema").checked("judge schema"),
        stage("api").needs("schema"),
        stage("ui").needs("schema").by("designer"),
        stage("docs").needs("api").needs("ui"),
    ];
    let model = move |ask: &Ask| {
        let text = match (&*ask.stage, ask.turn) {
            ("cast", _) => {
                role("designer", HOSTILE) + &plan(&stages) + &format!("DECISION: {HOSTILE}\n")
            }
            ("schema", 0) => write("schema", HOSTILE),
            ("schema", _) => write("schema", "good") + &write("score", 50),
            ("ui", turn) if !ask.prompt.contains("Just draw") => {
                format!("Noted, for time number {turn}.")
            }
            ("recover-ui", _) => role("designer", "Just draw."),
            ("docs", 0) => question("owner", HOSTILE),
            ("review", _) => ACCEPT.to_owned(),
            (name, _) => match name.strip_prefix("ralph-") {
                Some(index) => write(
                    "score",
                    [40, 45, 31, 33][index.parse::<usize>().unwrap() - 1],
                ),
                None => deliver(ask),
            },
        };
        after(4000 + ask.number as u64 % 4 * 5000, text)
    };
    let sim = Sim::new(Job::Build, model).gate("has docs").set(|s| {
        s.max_iterations = 4;
        s.metric.command = Some("cat score".into());
        s.metric.goal = Some(Goal::Minimize);
    });
    sim.until(|sim| sim.calls.len() == 5)
        .restart(Resumption::Continued, HOUR)
        .ends(Status::Done)
}

fn fold(log: &[Envelope], mut visit: impl FnMut(&Envelope, &State)) -> State {
    let mut state = State::default();
    for envelope in log {
        state.apply(envelope);
        visit(envelope, &state);
    }
    state
}

fn project(logs: &[&[Envelope]]) -> BTreeMap<String, String> {
    let mut files = Files::default();
    let mut disk = BTreeMap::<_, String>::new();
    for log in logs {
        fold(log, |envelope, state| {
            for update in files.apply(envelope, state) {
                match update.action {
                    FileOp::Put(bytes) | FileOp::PutEditable(bytes) => {
                        disk.insert(update.path, String::from_utf8(bytes.to_vec()).unwrap());
                    }
                    FileOp::Append(text) => disk.entry(update.path).or_default().push_str(&text),
                    FileOp::Remove => {
                        disk.remove(&update.path);
                    }
                }
            }
        });
    }
    disk
}

fn fork(log: &[Envelope], at: usize, run: &str) -> Vec<Envelope> {
    let forked = Event::Forked {
        run: RunId::new(run),
        branch: RefName::new("refs/heads/fork"),
    };
    let forked = Draft::new(Party::Owner, forked).seal(
        log[at - 1].seq.next(),
        log[at - 1].at,
        Party::Conductor,
    );
    log[..at].iter().cloned().chain([forked]).collect()
}

fn verify(log: &[Envelope]) -> Result<Seq, verify::Fault> {
    let mut verifier = Verifier::default();
    for envelope in log {
        verifier.step(envelope);
    }
    verifier.finish().map(|verified| verified.events)
}

fn what_if(log: &[Envelope], change: impl Fn(&mut Settings)) -> String {
    let mut what_if = WhatIf::new(|settings: &Settings| {
        let mut settings = settings.clone();
        change(&mut settings);
        settings
    });
    for envelope in log {
        what_if.step(envelope);
    }
    what_if.report()
}

fn page(log: &[Envelope]) -> String {
    let mut page = Page::default();
    let state = fold(log, |envelope, state| page.apply(envelope, state));
    page.render(&state, false, &state.head, None)
}

fn postmortem(log: &[Envelope]) -> String {
    let mut postmortem = Postmortem::default();
    let state = fold(log, |envelope, state| postmortem.apply(envelope, state));
    postmortem.report(&state, false)
}

fn status(state: &State) -> String {
    reports::status::render(&RunStatus::of(state, false))
}

fn dashboard(log: &[Envelope]) -> Dashboard {
    let mut dashboard = Dashboard::default();
    for envelope in log {
        dashboard.apply(envelope);
    }
    dashboard
}

/// Two iterations of `candidates` each. Every experiment measures lower than the one before.
fn ralph(candidates: u32) -> Sim {
    let model = |ask: &Ask| {
        format!("HYPOTHESIS: idea of {}\n", ask.stage) + &write("cost", 50 - ask.number)
    };
    let sim = Sim::new(Job::Loop(LoopMode::Ralph), model).file("cost", "99");
    let sim = sim.gate("true").set(|s| {
        s.max_iterations = 2;
        s.loops.parallel = candidates;
        s.metric.command = Some("cat cost".into());
        s.metric.goal = Some(Goal::Minimize);
    });
    sim.ends(Status::Done)
}

/// Stopped in its second stage, with the first undone.
fn stopped_and_undone() -> Sim {
    Sim::new(flow(&chain(2)), deliver)
        .until(|sim| sim.open_call().is_some_and(|id| &*id.task.stage == "s1"))
        .owner(Event::StopOrdered(StopWhen::Now))
        .ends(Status::Stopped)
        .undo()
}

#[track_caller]
fn assert_says(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
}

#[test]
fn recorded_text_stays_text_in_a_terminal() {
    let mut postmortem = Postmortem::default();
    let mut narrator = Narrator::default();
    let mut inspector = Inspector::default();
    let mut terminal = String::new();
    fold(&eventful().log, |envelope, state| {
        postmortem.apply(envelope, state);
        inspector.apply(envelope, state);
        terminal += &narrator.line(envelope, state).to_string();
        terminal += &inspector.show(envelope);
        terminal += &status(state);
        terminal += &postmortem.report(state, false);
    });
    assert!(terminal.contains("<script>"));
    assert!(!terminal.contains(['\x1b', '\x07']));
}

#[test]
fn recorded_text_stays_text_on_the_page() {
    let html = page(&eventful().log);
    assert!(html.contains("&lt;script&gt;"));
    assert!(!html.contains("<script"));
    assert!(!html.contains(['\x1b', '\x07']));
}

#[test]
fn every_link_on_a_page_has_one_target() {
    let redone = stopped_and_undone().restart(Resumption::SignedOff, 0);
    for sim in [eventful(), ralph(2), redone.ends(Status::Done)] {
        // Half-way, some stages have not begun.
        for log in [&sim.log[..sim.log.len() / 2], &sim.log] {
            let html = page(log);
            assert!(html.contains("href=\"#"));
            for link in html.split("href=\"#").skip(1) {
                let (id, _) = link.split_once('"').unwrap();
                assert_eq!(html.matches(&format!(" id=\"{id}\"")).count(), 1, "{id}");
            }
        }
    }
}

#[test]
fn each_candidates_dot_shows_its_own_hypothesis() {
    let sim = ralph(2);
    let html = page(&sim.log);
    assert_eq!(sim.state.refinement.experiments.len(), 4);
    for experiment in &sim.state.refinement.experiments {
        let stage = &experiment.task.stage;
        let value = experiment.metric.unwrap();
        let dot = format!("href=\"#stage-{stage}\"><title>{value}: idea of {stage}<");
        assert!(html.contains(&dot), "{dot}");
    }
}

#[test]
fn the_dashboard_tells_candidates_apart() {
    let steps = dashboard(&ralph(2).log).steps();
    let mut labels: Vec<_> = steps.iter().map(|step| &step.name[..2]).collect();
    labels.sort();
    assert_eq!(labels, ["1a", "1b", "2a", "2b"]);
}

#[test]
fn a_finished_run_that_was_undone_says_so() {
    let sim = Sim::new(flow(&chain(2)), deliver).gate("has s1");
    let sim = sim.ends(Status::Done).undo();
    for text in [status(&sim.state), postmortem(&sim.log), page(&sim.log)] {
        assert_says(&text, "one, then undone");
        assert_says(&text, "1 of 2 accepted, 1 pending");
        assert_says(&text, "has not run on this tree");
    }
    assert_says(&postmortem(&sim.log), "1 file: s0\n");
    assert!(!project(&[&sim.log]).contains_key("state/done.md"));
    let [.., files, commits] = dashboard(&sim.log).totals(&Moment::default());
    assert_eq!([files.text, commits.text], ["1 file", "1 commit"]);
}

#[test]
fn a_run_that_went_on_after_an_undo_is_simply_done() {
    let sim = stopped_and_undone();
    assert_says(&status(&sim.state), "0 of 2 accepted");
    assert_says(&postmortem(&sim.log), "no accepted commits");

    let sim = sim.restart(Resumption::SignedOff, 0).ends(Status::Done);
    let report = postmortem(&sim.log);
    assert!(report.starts_with("Done: "), "{report}");
    assert_says(&report, "2 commits");
    assert!(project(&[&sim.log]).contains_key("state/done.md"));
}

#[test]
fn an_undone_experiment_is_listed_as_undone() {
    let table = reports::experiments::render(&Experiments::of(&ralph(1).undo().state));
    assert_says(&table, "kept 1 of 2 iterations");
    assert_says(&table, "\n2  undone");
}

#[test]
fn a_forks_copy_of_its_parent_is_projected_once() {
    let log = eventful().log;
    let child = fork(&log, log.len() - 1, "child");
    let grandchild = fork(&child, child.len(), "grandchild");
    let alone = project(&[&log]);
    let all = project(&[&log, &child, &grandchild]);
    for path in [
        "state/casting.log",
        "state/experiments.jsonl",
        "state/briefing.md",
    ] {
        assert_eq!(alone[path], all[path]);
    }
    assert_eq!(all["state/decisions.md"].matches("## Run").count(), 3);
    assert!(alone.contains_key("state/done.md") && !all.contains_key("state/done.md"));
}

#[test]
fn the_next_runs_roster_is_logged_as_a_difference() {
    let first = eventful().log;
    let disk = project(&[&first]);
    let roster = parse_roster(&format!("\u{feff}{}", disk["config/agents.json"])).unwrap();
    assert_eq!(
        roster.iter().map(|(_, file)| &**file).collect::<Vec<_>>()[..2],
        ["chief.md", "designer.md"]
    );

    let mut second = first[..1].to_vec();
    let Event::RunStarted(spec) = &mut second[0].event else {
        panic!("a log begins with its spec")
    };
    spec.run = RunId::new("second");
    let both = project(&[&first, &second]);
    let added = both["state/casting.log"]
        .strip_prefix(&disk["state/casting.log"])
        .unwrap();
    assert_eq!(
        (added.lines().count(), added.matches("role_removed").count()),
        (2, 2),
        "{added}"
    );
}

#[test]
fn verifying_names_the_first_divergence() {
    let mut log = eventful().log;
    assert_eq!(verify(&log), Ok(Seq(log.len() as u64)));
    for at in 1..40 {
        assert!(verify(&fork(&log, at, "child")).is_ok(), "forked at {at}");
    }
    let Event::RunStarted(spec) = &mut log[0].event else {
        panic!("a log begins with its spec")
    };
    let mut settings = Settings::clone(&spec.settings);
    settings.workflow.max_parallel = 1;
    spec.settings = settings.into();
    let divergence = verify(&log).unwrap_err().to_string();
    assert!(
        divergence.contains("the log has task_started (ui, stage)"),
        "{divergence}"
    );
}

#[test]
fn a_what_if_agrees_with_a_run_under_those_settings() {
    let chatter = || {
        let model = |ask: &Ask| {
            after(
                MINUTE,
                if ask.number < 30 {
                    format!("Noted, {}.", ask.number)
                } else {
                    deliver(ask)
                },
            )
        };
        Sim::new(flow(&[stage("s")]), model)
    };
    let unwatched = chatter()
        .set(|s| s.watchdog.enabled = false)
        .ends(Status::Done)
        .log;
    assert!(what_if(&unwatched, |_| {}).starts_with("The watchdog would not have tripped."));
    let changes: [fn(&mut Settings); 2] = [
        |s| s.watchdog.catch_budget = 1,
        |s| s.watchdog.exchange_limit_s = 150,
    ];
    for change in changes {
        let watched = chatter()
            .set(change)
            .until(|sim| sim.trips().next().is_some());
        let report = what_if(&unwatched, |s| {
            s.watchdog.enabled = true;
            change(s);
        });
        let saved = format!(
            "saved up to {} calls",
            31 - watched.state.spending.total.calls
        );
        assert!(
            report.contains(&watched.rules()[0].to_string()) && report.contains(&saved),
            "{report}"
        );
        assert!(what_if(&watched.log, |_| {}).contains("would first have tripped where it did"));
        assert!(
            what_if(&watched.log, |s| s.watchdog.enabled = false)
                .contains("would not have tripped where it did")
        );
    }
    let report = what_if(&unwatched, |s| s.budget.max_time_s = Some(600));
    assert!(
        report.starts_with("The limit of 10 min") && report.contains("saved up to 22 calls"),
        "{report}"
    );
}

#[test]
fn a_long_run_has_a_short_report() {
    let report = postmortem(&Sim::new(flow(&chain(300)), deliver).ends(Status::Done).log);
    assert!(
        report.contains("300 commits") && report.lines().count() < 50,
        "{report}"
    );
}
