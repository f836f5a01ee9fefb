//! Casting, recovery, review and the gate.

use super::script::*;
use super::sim::Sim;
use crate::events::{GateSource, Job, Origin, Resumption, Status};

/// A build whose chief gives these replies, whose stages deliver and whose qa accepts.
fn build(casting: &[String]) -> Sim {
    let casting = casting.to_vec();
    Sim::new(Job::Build, move |ask| match &*ask.agent {
        "chief" => casting[ask.turn].clone(),
        "qa" => ACCEPT.to_owned(),
        _ => deliver(ask),
    })
}

#[test]
fn refusals_go_back_to_the_chief() {
    let smith = role("smith", "Forge.");
    for (proposal, refusal) in [
        (smith.clone() + &role("mason", "Build."), "at its cap"),
        (smith.clone() + &role("tester", "Test."), "duplicate of qa"),
        (
            plan(&[stage("hen").needs("egg"), stage("egg").needs("hen")]),
            "The workflow was refused",
        ),
        (plan(&[stage("s").by("ghost")]), "not on the roster"),
    ] {
        let sim =
            build(&[proposal, smith.clone() + &plan(&[stage("s").by("smith")])]).gate("has s");
        let sim = sim
            .set(|s| s.casting.max_dynamic_roles = 1)
            .ends(Status::Done);
        assert_eq!(sim.called(), "cast cast s review");
        assert!(
            sim.calls[1].prompt.contains(refusal),
            "{}",
            sim.calls[1].prompt
        );
        assert!(sim.calls[2].prompt.contains("Forge."));
    }
}

#[test]
fn two_bad_tries_bring_the_bundled_workflow() {
    let sim = build(&["Hm.".into(), plan(&[stage("s").needs("s")])])
        .gate("has implement")
        .ends(Status::Done);
    assert_eq!(sim.called(), "cast cast implement review");
    assert_eq!(sim.state.stages.origin, Some(Origin::Bundled));
}

#[test]
fn stages_that_replace_the_bundled_one_need_not_each_pass_the_gate() {
    let model = |ask: &Ask| match &*ask.stage {
        "recover-implement" => plan(&chain(2)),
        "s0" | "s1" => deliver(ask),
        _ => BLOCKED.to_owned(),
    };
    assert_eq!(
        Sim::new(Job::Build, model)
            .gate("has s1")
            .ends(Status::Done)
            .paths(),
        "s0 s1"
    );
}

#[test]
fn the_chiefs_gate_must_fail_first() {
    let first = plan(&[stage("s")]) + "PROPOSE_GATE: true\n";
    let sim = build(&[first.clone(), "PROPOSE_GATE: has s\n".into()]).ends(Status::Done);
    let gate = sim.state.gate.pinned.unwrap();
    assert_eq!(&*gate.command, "has s");
    assert_eq!(gate.source, GateSource::Chief);
    build(&[first.clone(), first]).ends(Status::Unverified);
}

#[test]
fn a_plan_pauses_and_then_builds() {
    let model = |ask: &Ask| {
        if ask.agent == "chief" {
            plan(&[stage("s")])
        } else {
            deliver(ask) + ACCEPT
        }
    };
    let sim = Sim::new(Job::Plan, model)
        .gate("has s")
        .ends(Status::Planned);
    assert_eq!(
        sim.restart(Resumption::Continued, 0)
            .ends(Status::Done)
            .called(),
        "cast s review"
    );
}

#[test]
fn the_author_hears_of_a_failure_first() {
    let model = |ask: &Ask| {
        write(
            "a",
            if ask.prompt.contains("exit: Code(1)") {
                "good"
            } else {
                "bad"
            },
        )
    };
    assert_eq!(
        Sim::new(flow(&[stage("s").checked("judge a")]), model)
            .ends(Status::Done)
            .called(),
        "s s"
    );
}

#[test]
fn a_rejection_or_a_failed_command_skips_the_rest_of_the_reply() {
    let bad_edit = "ACTION: edit\nPATH: absent\nOLD:\nx\nNEW:\ny\nEND_ACTION\n";
    let replies = [
        write("rejected", 1) + bad_edit + DONE,
        (0..26).map(|at| write(&format!("many{at}"), 1)).collect(),
        write("kept", 1) + &run("false") + &write("skipped", 1) + DONE,
        DONE.to_owned(),
    ];
    let sim =
        Sim::new(flow(&[stage("s")]), move |ask| replies[ask.turn].clone()).ends(Status::Done);
    assert_eq!(sim.paths(), "kept");
    assert_eq!(sim.calls.len(), 4);
}

#[test]
fn recovery_retries_replaces_or_ends_a_stage() {
    for (chief, status, paths) in [
        (
            role("engineer", "The key is under the mat."),
            Status::Done,
            "aside s0 s1",
        ),
        (plan(&[stage("detour")]), Status::Done, "aside detour s1"),
        (plan(&[stage("s0")]), Status::Failed, "aside"),
        ("Nothing to change.".to_owned(), Status::Failed, "aside"),
    ] {
        let model = move |ask: &Ask| match &*ask.stage {
            "recover-s0" => chief.clone(),
            "s0" if !ask.prompt.contains("mat") => write("half", 1) + BLOCKED,
            _ => deliver(ask),
        };
        let sim = Sim::new(
            flow(&[stage("s0"), stage("s1").needs("s0"), stage("aside")]),
            model,
        )
        .ends(status);
        assert_eq!(sim.paths(), paths);
        assert!(
            sim.calls
                .iter()
                .any(|ask| ask.agent == "chief" && ask.prompt.contains("no way in"))
        );
    }
}

/// qa sends the work back `vetoes` times.
fn vetoed(job: Job, vetoes: usize) -> Sim {
    let model = move |ask: &Ask| match &*ask.agent {
        "chief" => plan(&[stage("s")]),
        "qa" if ask.turn < vetoes => "The name is wrong.\nVERDICT: revise\n".to_owned(),
        "qa" => ACCEPT.to_owned(),
        _ => deliver(ask),
    };
    Sim::new(job, model).gate("has s")
}

#[test]
fn a_veto_brings_rework_until_the_rounds_are_spent() {
    let sim = vetoed(Job::Build, 1).ends(Status::Done);
    assert_eq!(sim.called(), "cast s review rework-1 review");
    assert!(sim.calls[3].prompt.contains("The name is wrong."));
    assert!(
        vetoed(Job::Build, 9)
            .ends(Status::Failed)
            .cause()
            .contains("sent the work back 4 times")
    );
}

#[test]
fn a_qa_stage_looks_again_after_each_rework() {
    let job = || {
        flow(&[
            stage("s"),
            stage("check").by("qa").needs("s"),
            stage("ship").needs("check"),
        ])
    };
    assert_eq!(
        vetoed(job(), 1).ends(Status::Done).called(),
        "s check rework-1 check ship"
    );
    assert_eq!(
        vetoed(job(), 6)
            .set(|s| s.review.max_rounds = 6)
            .ends(Status::Done)
            .rules(),
        []
    );
    assert!(
        !vetoed(job(), 9)
            .ends(Status::Failed)
            .paths()
            .contains("ship")
    );
}

#[test]
fn a_failing_gate_gets_one_rework_and_qa_cannot_overrule_it() {
    let casting = [plan(&[stage("s")])];
    assert_eq!(
        build(&casting)
            .gate("has rework-1")
            .ends(Status::Done)
            .called(),
        "cast s rework-1 review"
    );
    Sim::new(flow(&[stage("s").by("qa")]), |_| ACCEPT)
        .gate("false")
        .ends(Status::Failed);
}

#[test]
fn a_falling_count_of_passing_tests_fails_the_gate() {
    let sim = |passing: u32| {
        let model = move |_: &Ask| write("report", format!("{passing} passed"));
        Sim::new(flow(&[stage("s")]), model)
            .file("report", "5 passed")
            .gate("cat report")
    };
    assert!(
        sim(4)
            .ends(Status::Failed)
            .cause()
            .contains("fell from 5 to 4")
    );
    sim(6).ends(Status::Done);
}
