//! Runs that are held to requirements. A test here is a file that names another file, and a word
//! that this must hold.

use std::collections::BTreeSet;

use super::script::*;
use super::sim::Sim;
use crate::events::{Event, Job, Resumption, Status};

const ONE: &str = "REQUIREMENT: R1 The app can add\n";
const TWO: &str = "REQUIREMENT: R1 The app can add\nREQUIREMENT: R2 The app can sort\n";

/// The test of a word in `app`, and its check.
fn check(id: &str, word: &str) -> String {
    write(&format!("tests/{word}"), format!("app {word}"))
        + &format!("CHECK: {id} suite tests/{word}\n")
}

fn held_back(id: &str, word: &str) -> String {
    format!("HOLD_BACK: tests/{word}\n{}", check(id, word))
}

fn app(words: &str) -> String {
    write("app", format!("old {words}"))
}

/// `replies` are by stage, and in order. Past those, qa accepts and everyone else gives up.
fn team(listed: &'static str, replies: &[(&'static str, &str)]) -> Sim {
    let replies: Vec<_> = replies
        .iter()
        .map(|(stage, reply)| (*stage, reply.to_string()))
        .collect();
    let model = move |ask: &Ask| {
        let mut own = replies.iter().filter(|(stage, _)| *stage == ask.stage);
        match (own.nth(ask.turn), &*ask.stage) {
            (Some((_, reply)), _) => reply.clone(),
            (None, "cast") => format!("{listed}{}", plan(&[stage("build")])),
            (None, "review") => ACCEPT.to_owned(),
            (None, _) if ask.agent == "engineer" || ask.agent == "ralph" => BLOCKED.to_owned(),
            (None, _) => "Nothing.".to_owned(),
        }
    };
    let mut sim = Sim::new(Job::Build, model)
        .proving()
        .file("app", "old")
        .file("tests/old", "app old");
    sim.world.test_command = Some("suite tests/".into());
    sim
}

impl Sim {
    fn statuses(&self) -> String {
        let standings = self.state.standings();
        let names: Vec<_> = standings
            .iter()
            .map(|standing| standing.status.name())
            .collect();
        names.join(" ")
    }

    fn told(self, words: &str) -> Self {
        self.restart(Resumption::SignedOff, MINUTE)
            .owner(Event::OwnerSaid { text: words.into() })
    }
}

#[test]
fn a_simple_change_takes_one_more_call_and_no_command_runs_twice_on_a_tree() {
    let specify = check("R1", "add") + &held_back("R1", "carry");
    let sim = team(ONE, &[("specify", &specify), ("build", &app("add carry"))]).ends(Status::Done);
    assert_eq!(sim.called(), "cast specify build review");
    assert_eq!(sim.statuses(), "proven");
    assert_eq!(sim.paths(), "app tests/add tests/carry tests/old");
    let commands = &sim.world.commands;
    assert_eq!(BTreeSet::from_iter(commands).len(), commands.len());
}

#[test]
fn a_held_back_check_waits_for_the_visible_one_and_is_shown_once_it_fails() {
    let specify = check("R1", "add") + &held_back("R1", "carry");
    let unbuilt =
        team(ONE, &[("specify", &specify), ("build", &app("nothing"))]).ends(Status::Failed);
    assert!(!unbuilt.paths().contains("carry"));
    let mut builders_calls = unbuilt.calls.iter().filter(|ask| ask.agent != "qa");
    assert!(builders_calls.all(|ask| !ask.prompt.contains("carry")));

    let replies = [
        ("specify", &*specify),
        ("build", &app("add")),
        ("rework-1", &app("add carry")),
    ];
    let sim = team(ONE, &replies).ends(Status::Done);
    assert!(sim.calls[3].prompt.contains("not ok 1 - tests/carry"));
}

#[test]
fn the_owners_failing_command_is_the_check_of_an_unlisted_idea_and_not_of_a_list() {
    let sim = team("", &[("build", &write("new", 1))])
        .gate("has new")
        .ends(Status::Done);
    assert_eq!(
        (&*sim.called(), &*sim.statuses()),
        ("cast build review", "proven")
    );
    let sim = team(TWO, &[("build", &write("new", 1))])
        .gate("has new")
        .ends(Status::Unverified);
    assert_eq!(sim.statuses(), "unproven unproven");
}

#[test]
fn the_chiefs_gate_is_one_more_check_or_the_owner_hears_why_not() {
    let with_gate = |gate: &str| {
        let cast = format!("{TWO}{}PROPOSE_GATE: {gate}\n", plan(&[stage("build")]));
        let specify = check("R1", "add") + &check("R2", "sort");
        team(
            "",
            &[
                ("cast", &cast),
                ("specify", &specify),
                ("build", &app("add sort")),
            ],
        )
    };
    assert!(
        with_gate("has more")
            .ends(Status::Failed)
            .cause()
            .contains("the chief's gate")
    );
    assert_eq!(
        with_gate("has app")
            .ends(Status::Done)
            .state
            .proof
            .refusals
            .len(),
        1
    );
}

#[test]
fn the_builders_test_vouches_only_for_the_requirement_that_it_is_about() {
    let build = app("add sort") + &write("tests/add", "app add");
    let sim = team(TWO, &[("build", &build)]).ends(Status::Unverified);
    assert_eq!(sim.statuses(), "self_tested unproven");
    let sim = team(
        TWO,
        &[
            ("build", &build),
            ("rework-1", &write("tests/r2", "app sort")),
        ],
    )
    .ends(Status::Done);
    assert_eq!(sim.statuses(), "self_tested self_tested");
}

#[test]
fn a_builders_test_that_needs_none_of_its_work_proves_nothing() {
    team(
        ONE,
        &[("build", &(app("add") + &write("tests/new", "app old")))],
    )
    .ends(Status::Unverified);
}

#[test]
fn judged_takes_a_word_before_the_work_a_change_and_an_accept() {
    let judged = ("specify", "JUDGED: R1 It is prose.");
    let build = ("build", &*app("add"));
    assert_eq!(
        team(ONE, &[judged, build]).ends(Status::Done).statuses(),
        "judged"
    );
    team(ONE, &[judged, build])
        .set(|s| s.proof.require = true)
        .ends(Status::Unverified);
    team(ONE, &[judged, build, ("review", "Hm."), ("review", "Hm.")]).ends(Status::Unverified);
    team(ONE, &[judged, ("build", &note("All is well."))]).ends(Status::Unverified);
    team(
        ONE,
        &[build, ("review", &format!("JUDGED: R1 Late.\n{ACCEPT}"))],
    )
    .ends(Status::Unverified);
}

#[test]
fn a_judged_requirement_that_qa_finds_unmet_goes_back_while_the_rest_stands() {
    let specify = ("specify", "JUDGED: R1 It is prose.\nJUDGED: R2 So is this.");
    let review = ("review", &*format!("UNMET: R2 It is missing.\n{ACCEPT}"));
    let build = ("build", &*app("add"));
    let sim = team(TWO, &[specify, build, review]).ends(Status::Failed);
    assert_eq!(sim.statuses(), "judged unmet");

    let sim = team(
        TWO,
        &[specify, build, review, ("rework-1", &app("add sort"))],
    );
    let sim = sim.ends(Status::Done);
    assert_eq!(sim.called(), "cast specify build review rework-1 review");
    assert!(sim.calls[4].prompt.contains("It is missing."));
}

#[test]
fn a_requirement_that_comes_late_is_not_judged_before_a_builder_has_had_it() {
    let sim = team(
        ONE,
        &[
            ("specify", &check("R1", "add")),
            ("build", &app("add")),
            (
                "review",
                &format!("REQUIREMENT: R2 It has a manual\n{ACCEPT}"),
            ),
            ("specify-2", "JUDGED: R2 It is prose."),
        ],
    );
    assert_eq!(sim.ends(Status::Unverified).statuses(), "proven unproven");
}

#[test]
fn a_veto_stands_until_qa_accepts_and_is_not_asked_for_twice() {
    let specify = ("specify", &*check("R1", "add"));
    let build = ("build", &*app("add"));
    let veto = ("review", "It is wrong.\nVERDICT: revise");
    let blocked = team(ONE, &[specify, build, veto]).ends(Status::Failed);
    assert!(
        blocked
            .called()
            .ends_with("review rework-1 recover-rework-1")
    );
    let reopened = blocked
        .told("REQUIREMENT: It sorts\nWITHDRAW: R2")
        .ends(Status::Done);
    assert!(reopened.called().ends_with("recover-rework-1 review"));

    let silence = ("review", "Hm.");
    let answer = ("rework-1", &*note("It is right as it is."));
    let sim = team(ONE, &[specify, build, veto, answer, silence, silence]);
    assert!(sim.ends(Status::Failed).cause().contains("It is wrong."));
}

#[test]
fn a_check_that_runs_the_builders_test_is_worth_no_more_than_that_test() {
    let specify = ("specify", "CHECK: R1 has tests/add");
    let idle = write("tests/add", "app old");
    team(ONE, &[specify, ("build", &(idle + &app("nothing")))]).ends(Status::Unverified);
}

#[test]
fn a_released_test_makes_no_check_pass() {
    let cast = format!("ALLOW: tests/add\n{}", plan(&[stage("build")]));
    let gutted = write("tests/add", "app old") + &app("nothing");
    let sim = team("", &[("cast", &cast), ("build", &gutted)]).file("tests/add", "app add");
    sim.gate("suite tests/").ends(Status::Unverified);
}

#[test]
fn no_requirement_is_met_by_the_evidence_for_another() {
    let touched = app("add") + &write("tests/other", "app old");
    let qas = write("tests/sort", "app add") + "CHECK: R1 suite tests/sort\n";
    let sim =
        team(TWO, &[("specify", &qas), ("build", &touched)]).file("tests/broken", "app never");
    assert_eq!(sim.ends(Status::Unverified).statuses(), "proven unproven");

    let sim = team(TWO, &[("build", &write("new", 1))]).gate("has new");
    let sim = sim.ends(Status::Unverified).told("drop R1");
    assert_eq!(sim.ends(Status::Unverified).statuses(), "unproven");
}

#[test]
fn a_chief_who_repeats_the_suite_does_not_make_an_old_failure_count() {
    let cast = format!(
        "{ONE}{}PROPOSE_GATE: suite tests/\n",
        plan(&[stage("build")])
    );
    let replies = [
        ("cast", &*cast),
        ("specify", &check("R1", "add")),
        ("build", &app("add")),
    ];
    team("", &replies)
        .file("tests/broken", "app never")
        .ends(Status::Done);
}

#[test]
fn a_flaky_test_is_run_again_and_reported() {
    let mut runs = 0;
    let flaky = move |_: &_| {
        runs += 1;
        match runs {
            2 => (1, "not ok 1 - coin".to_owned()),
            _ => (0, "ok 1 - coin".to_owned()),
        }
    };
    let mut sim = team(
        ONE,
        &[("specify", &check("R1", "add")), ("build", &app("add"))],
    )
    .program("flaky", flaky);
    sim.world.test_command = Some("flaky".into());
    let sim = sim.ends(Status::Done);
    let suite = sim
        .state
        .current_assessment()
        .unwrap()
        .suite
        .as_ref()
        .unwrap();
    assert_eq!(suite.flaky, ["coin".into()]);
}

#[test]
fn a_release_covers_the_tests_of_its_own_file_and_no_others() {
    let build = write("app", "add")
        + &write("tests/old", "app add")
        + "ACTION: delete\nPATH: tests/older\nEND_ACTION\n";
    let releasing = |paths: &[&str]| {
        let lines: String = paths
            .iter()
            .map(|path| format!("RELEASE: {path} It is outdated.\n"))
            .collect();
        let replies = [
            ("specify", &*check("R1", "add")),
            ("build", &build),
            ("review", &(lines + ACCEPT)),
        ];
        team(ONE, &replies).file("tests/older", "app old")
    };
    assert!(
        releasing(&["tests/old"])
            .ends(Status::Failed)
            .cause()
            .contains("tests/older")
    );
    assert!(
        releasing(&["tests/older"])
            .ends(Status::Failed)
            .cause()
            .contains("tests/old::it")
    );
    let sim = releasing(&["tests/old", "tests/older"]).ends(Status::Done);
    assert_eq!(sim.called(), "cast specify build review");
}

#[test]
fn an_amended_check_must_fail_before_the_work_and_disputes_are_bounded() {
    let dispute = "DISPUTE: R1 It asks too much.\n";
    let build = app("add") + dispute + DONE;
    let mut replies = vec![("specify", check("R1", "wrong")), ("build", build)];
    replies.extend([0; 2].map(|_| ("dispute-r1", write("tests/wrong", "app old"))));
    replies.extend(
        ["rework-1", "rework-2", "rework-3"].map(|stage| (stage, format!("{dispute}{DONE}"))),
    );
    let replies: Vec<_> = replies
        .iter()
        .map(|(stage, reply)| (*stage, &**reply))
        .collect();
    let sim = team(ONE, &replies).ends(Status::Failed);
    assert_eq!(sim.state.proof.disputes.len(), 2);
    assert_eq!(sim.committed()["tests/wrong"].trim(), "app wrong");
}

#[test]
fn a_stage_that_was_blocked_by_a_wrong_check_is_tried_again_after_the_ruling() {
    let replies = [
        ("specify", &*check("R1", "wrong")),
        (
            "build",
            &format!("DISPUTE: R1 It asks too much.\n{BLOCKED}"),
        ),
        ("dispute-r1", &write("tests/wrong", "app add")),
        ("build", &app("add")),
    ];
    let sim = team(ONE, &replies).ends(Status::Done);
    assert_eq!(sim.called(), "cast specify build dispute-r1 build review");
}

#[test]
fn a_strict_qa_does_not_end_a_run_that_meets_new_requirements() {
    let words = ["a1", "b2", "c3", "d4", "e5", "f6"];
    let model = move |ask: &Ask| match (&*ask.agent, &*ask.stage) {
        (_, "specify") => (1..)
            .zip(words)
            .map(|(n, word)| check(&format!("R{n}"), word))
            .collect(),
        ("chief", _) => {
            let listed: String = words
                .map(|word| format!("REQUIREMENT: It has {word}\n"))
                .concat();
            let step = crate::events::Stage {
                objective: format!("Step {}", ask.number).into(),
                ..stage("build")
            };
            listed + &plan(&[step])
        }
        ("qa", _) if ask.turn < 5 => "Too little.\nVERDICT: revise\n".to_owned(),
        ("qa", _) => ACCEPT.to_owned(),
        _ if ask.stage.starts_with("rework") => BLOCKED.to_owned(),
        (_, stage) => {
            let cycle = stage.rsplit('-').next().unwrap().parse().unwrap_or(1);
            app(&words[..cycle].join(" "))
        }
    };
    let sim = Sim::new(Job::Build, model)
        .proving()
        .set(|s| s.review.max_rounds = 1)
        .ends(Status::Done);
    assert_eq!(sim.state.proof.cycles.current(), 6);
}

#[test]
fn what_qa_adds_is_specified_and_built_and_no_builder_adds_anything() {
    let replies = [
        ("specify", &*check("R1", "add")),
        ("build", &(app("add") + "REQUIREMENT: R5 It can sing\n")),
        ("review", &format!("REQUIREMENT: R2 It can sort\n{ACCEPT}")),
        ("specify-2", &check("R2", "sort")),
        ("rework-1", &app("add sort")),
    ];
    let sim = team(ONE, &replies).ends(Status::Done);
    assert_eq!(sim.statuses(), "proven proven");
    assert!(sim.called().ends_with("rework-1 review"));
}

#[test]
fn the_owner_withdraws_adds_and_checks_after_a_failed_end() {
    let specify = check("R1", "add") + &check("R2", "sort");
    let sim = team(TWO, &[("specify", &specify), ("build", &app("add"))]).ends(Status::Failed);
    let sim = sim.told("drop R2\nREQUIREMENT: It adds, by my own test\nCHECK: R3 suite tests/add");
    let sim = sim.ends(Status::Unverified);
    assert_eq!(
        sim.statuses(),
        "proven unproven",
        "the owner's check passes on the base"
    );
    let sim = sim.told("WITHDRAW: R3").ends(Status::Done);
    assert_eq!(sim.paths(), "app tests/add tests/old");
}

#[test]
fn a_wish_to_take_a_change_back_is_checked_although_the_base_meets_it() {
    let sent_back = |wishs_check: &str, rework: &str| {
        let specify = check("R1", "add") + &check("R2", "sort");
        let replies = [
            ("specify", &*specify),
            ("build", &(app("add") + &write("manual", "cut"))),
            ("specify-2", wishs_check),
            ("rework-2", rework),
            ("dispute-r3", "CHECK: R3 is_whole"),
        ];
        team(TWO, &replies)
            .file("manual", "whole\n")
            .program("is_whole", |files| {
                (i32::from(files["manual"] != "whole\n"), String::new())
            })
            .program("is_faulty", |files| {
                let is_base = files["manual"] == "whole\n" && files["app"] == "old";
                (i32::from(!is_base), String::new())
            })
            .ends(Status::Failed)
            .told("WITHDRAW: R2\nREQUIREMENT: Leave the manual as it was")
    };
    let restore = write("manual", "whole");
    let obeyed = sent_back("CHECK: R3 is_whole", &restore).ends(Status::Done);
    assert_eq!(obeyed.statuses(), "proven judged");
    let ignored = sent_back("CHECK: R3 is_whole", &app("add more")).ends(Status::Failed);
    assert_eq!(ignored.statuses(), "proven unmet");
    let dispute = restore + "DISPUTE: R3 It also wants the old app\n";
    let amended = sent_back("CHECK: R3 is_faulty", &dispute).ends(Status::Done);
    assert_eq!(amended.statuses(), "proven judged");
}

#[test]
fn a_test_of_a_withdrawn_requirement_does_not_vouch_for_the_one_that_is_left() {
    let built = app("add") + &write("tests/add", "app add");
    let sim = team(TWO, &[("build", &built)]).ends(Status::Unverified);
    assert_eq!(sim.statuses(), "self_tested unproven");
    let sim = sim.told("WITHDRAW: R1").ends(Status::Unverified);
    assert_eq!(sim.statuses(), "unproven");
}

#[test]
fn a_blocked_stage_keeps_only_weak_evidence_from_being_done() {
    let cast = format!("{ONE}{}", plan(&[stage("build"), stage("polish")]));
    let proven = [
        ("cast", &*cast),
        ("specify", &check("R1", "add")),
        ("build", &app("add")),
    ];
    assert!(
        team("", &proven)
            .ends(Status::Done)
            .called()
            .ends_with("review")
    );
    let self_tested = [
        ("cast", &*cast),
        ("build", &(app("add") + &write("tests/add", "app add"))),
    ];
    assert!(
        team("", &self_tested)
            .ends(Status::Failed)
            .cause()
            .contains("stage polish")
    );
}

#[test]
fn ralph_must_keep_what_is_met_and_is_reviewed_if_it_is_kept() {
    let replies = [
        (
            "specify",
            &*(check("R1", "add") + &held_back("R1", "carry")),
        ),
        ("build", &app("add carry")),
        ("ralph-1", &app("add")),
        ("ralph-2", &app("add carry faster")),
    ];
    let sim = team(ONE, &replies)
        .set(|s| s.max_iterations = 2)
        .ends(Status::Done);
    assert_eq!(
        sim.called(),
        "cast specify build review ralph-1 ralph-1 ralph-2 review"
    );
    assert!(
        sim.calls[5].prompt.contains("a held-back check fails")
            && !sim.calls[5].prompt.contains("carry")
    );
}

#[test]
fn a_check_that_the_owner_declines_proves_nothing() {
    let mut sim = team(
        ONE,
        &[("specify", &check("R1", "add")), ("build", &app("add"))],
    )
    .set(|s| s.commands.approve = true);
    sim.approves = |line| line != "suite tests/add";
    assert_eq!(sim.ends(Status::Unverified).statuses(), "unproven");
}

#[test]
fn to_call_a_proven_requirement_unmet_is_a_veto() {
    let specify = ("specify", &*check("R1", "add"));
    let build = ("build", &*app("add"));
    let review = (
        "review",
        &*format!("UNMET: R1 It does not carry.\n{ACCEPT}"),
    );
    let sim = team(ONE, &[specify, build, review]).ends(Status::Failed);
    assert!(sim.cause().contains("It does not carry."));
    let mended = ("rework-1", &*app("add carry"));
    let sim = team(ONE, &[specify, build, review, mended]).ends(Status::Done);
    assert_eq!(sim.called(), "cast specify build review rework-1 review");
    assert!(sim.calls[4].prompt.contains("It does not carry."));
    assert_eq!(sim.state.reviews.objections.len(), 1);
}

#[test]
fn a_release_by_name_covers_that_test_alone() {
    let build = write("app", "add") + &write("tests/old", "app add");
    let releasing = |test: &str| {
        let review = format!("RELEASE: tests/old::{test} It is outdated.\n{ACCEPT}");
        let specify = check("R1", "add");
        team(
            ONE,
            &[
                ("specify", &specify),
                ("build", &build),
                ("review", &review),
            ],
        )
    };
    releasing("another").ends(Status::Failed);
    releasing("it").ends(Status::Done);
}

#[test]
fn a_chief_who_gives_up_is_asked_once_and_the_owner_hears_why() {
    let specify = check("R1", "add") + &check("R2", "sort");
    let giving_up = "ACTION: blocked\nREASON: It needs a licence.\nEND_ACTION\n";
    let replies = [
        ("specify", &*specify),
        ("build", &app("add")),
        ("cycle-2", giving_up),
    ];
    let sim = team(TWO, &replies).ends(Status::Failed);
    assert!(sim.called().ends_with("cycle-2"));
    assert!(sim.cause().contains("It needs a licence."));
}
