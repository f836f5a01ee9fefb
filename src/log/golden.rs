//! Records of format 2 as clk once wrote them, which must always read as the same events.
//!
//! `golden.txt` only gains lines. When a type gains a field, its old samples here take the default.
//! The names that format 1 had already are pinned by the tests of its converter.

use std::collections::BTreeMap;
use std::sync::Arc;

use strum::VariantNames;

use std::os::unix::ffi::OsStrExt;

use super::codec::{self, Redact};
use crate::events::*;

fn task() -> TaskId {
    TaskId {
        stage: StageId::new("s"),
        attempt: 1,
    }
}

fn id() -> RequestId {
    RequestId {
        task: task(),
        turn: 2,
        step: 3,
    }
}

fn requested(effect: impl Into<Effect>) -> Event {
    Event::Requested {
        id: id(),
        effect: effect.into(),
    }
}

fn completed(outcome: impl Into<Outcome>) -> Event {
    Event::Completed {
        id: id(),
        outcome: outcome.into(),
    }
}

fn retry(retry: Retry) -> Event {
    Event::RetryOrdered {
        task: task(),
        retry,
    }
}

fn planned(plan: ReplyPlan) -> Event {
    Event::StepsPlanned {
        task: task(),
        plan: Box::new(plan),
    }
}

fn measured(metric: MetricReading) -> Event {
    let measured = Measurements {
        tests: Some(TestCounts {
            passed: 1,
            failed: 2,
            mendable: 3,
        }),
        fingerprint: Some(Digest::of("x")),
        metric: Some(metric),
        notes_files: vec![RelPath::new("n")],
        ..Measurements::default()
    };
    let report = CommandReport {
        measured,
        ..CommandReport::declined()
    };
    completed(ApplierOutcome::Ran(Box::new(report)))
}

fn write(content: &[u8]) -> Event {
    let file = File {
        mode: FileMode::Regular,
        content: content.into(),
    };
    let change = Change {
        path: RelPath::new("p"),
        before: None,
        after: Some(file),
    };
    requested(ApplierRequest::Write {
        changes: vec![change],
        notes_files: vec![RelPath::new("p")],
    })
}

fn prompt() -> Prompt {
    let model = Model {
        provider: ProviderName::new("v"),
        name: "n".into(),
        context_tokens: 4,
        max_output_tokens: 5,
        price: None,
        native_tools: false,
        acting: Acting::Text,
        effort: None,
        sees_images: false,
    };
    Prompt {
        messages: Vec::new(),
        opening: "o".into(),
        shown: Vec::new(),
        cut: Vec::new(),
        model,
        afresh: false,
        closing: "c".into(),
    }
}

fn full_plan() -> ReplyPlan {
    let steps = vec![
        Step::Rule,
        Step::Files(vec![FileAction {
            path: "p".into(),
            edit: FileEdit::Delete,
        }]),
        Step::Read {
            path: "r".into(),
            lines: Some((1, 2)),
        },
        Step::Search {
            pattern: "x".into(),
            path: Some("s".into()),
        },
        Step::Run("c".into()),
    ];
    ReplyPlan {
        steps,
        faults: vec!["f".into()],
        refusals: vec!["r".into()],
        claim: Some(Claim::Blocked("b".into())),
        verdict: Some(QaVerdict::Revise),
        signals: vec![(Signal::Gate, "g".into())],
    }
}

/// Each name begins with the event's kind.
/// A sample's place decides its party, so a new one goes last.
fn samples() -> Vec<(&'static str, Event)> {
    let approval = ApprovalRequest {
        kind: CommandKind::Gate,
        line: "l".into(),
    };
    let after_reset = Retry::AfterReset {
        provider: ProviderName::new("v"),
        until: Time(5),
    };
    let not_landed = CommitterOutcome::Rejected {
        reason: "r".into(),
        file: None,
    };
    let lost = CallOutcome::CallFailed(Failure::new(FailureKind::Lost, "m"));
    let aborted = Event::TaskAborted {
        task: task(),
        reason: FailureReason::Dropped,
        details: "d".into(),
    };
    vec![
        (
            "halted",
            Event::Halted(RunEnd::new(Status::Interrupted, "c")),
        ),
        ("undo_ordered", Event::UndoOrdered { task: task() }),
        (
            "owner_said/blob",
            Event::OwnerSaid {
                text: "x".repeat(128).into(),
            },
        ),
        ("requested/write", write(&[0, 255])),
        ("requested/blob", write(&[255; 128])),
        ("requested/committer", requested(CommitterRequest::Survey)),
        ("requested/approve", requested(Effect::Approve(approval))),
        ("completed/closing", completed(prompt())),
        ("completed/agent", completed(lost)),
        ("completed/metric", measured(MetricReading::Value(0.5))),
        (
            "completed/no-metric",
            measured(MetricReading::Missing("m".into())),
        ),
        ("completed/not-landed", completed(not_landed)),
        (
            "completed/approved",
            completed(Outcome::Owner(OwnerOutcome::Approved)),
        ),
        (
            "completed/declined",
            completed(Outcome::Owner(OwnerOutcome::Declined)),
        ),
        ("steps_planned/full", planned(full_plan())),
        (
            "steps_planned/done",
            planned(ReplyPlan {
                claim: Some(Claim::Done),
                ..ReplyPlan::default()
            }),
        ),
        ("retry_ordered/at-once", retry(Retry::AtOnce)),
        ("retry_ordered/not-before", retry(Retry::NotBefore(Time(5)))),
        ("retry_ordered/smaller", retry(Retry::WithSmallerPrompt)),
        ("retry_ordered/after-reset", retry(after_reset)),
        ("task_aborted", aborted),
    ]
    .into_iter()
    .chain(trial_samples())
    .chain(proof_samples())
    .chain(side_samples())
    .chain(tool_samples())
    .chain([screenshot_sample()])
    .chain(loop_samples())
    .collect()
}

fn requirement() -> RequirementId {
    RequirementId::numbered(1)
}

fn check() -> Check {
    Check {
        held_back_files: vec![RelPath::new("h")],
        ..Check::new("c".into(), CheckAuthor::Qa)
    }
}

fn change() -> Change {
    Change {
        path: RelPath::new("p"),
        before: None,
        after: None,
    }
}

fn assessment() -> Assessment {
    let run = RunResult {
        exit: Exit::Code(1),
        output: "o".into(),
        screenshots: Vec::new(),
    };
    let tried = CheckResult {
        check: check(),
        on_base: run.clone(),
        on_commit: Some(run),
        failure: Some("f".into()),
    };
    let result = |status| RequirementResult {
        id: requirement(),
        status,
        reason: "r".into(),
        checks: Vec::new(),
        tests: vec!["t".into()],
    };
    let kinds = [
        RegressionKind::Fails,
        RegressionKind::Skipped,
        RegressionKind::Missing,
        RegressionKind::FailsAsItWas,
    ];
    let suite = SuiteResult {
        command: "c".into(),
        summary: "s".into(),
        tests: Some(TestCounts::default()),
        failure: Some("f".into()),
        regressions: kinds
            .map(|kind| Regression {
                test: "t".into(),
                kind,
            })
            .into(),
        old_failures: vec!["o".into()],
        flaky: vec!["f".into()],
    };
    Assessment {
        commit: CommitId::new("c"),
        tree: TreeId::new("t"),
        work: Some(Digest::of("w")),
        requirements: ProofStatus::ALL.map(result).into(),
        suite: Some(suite),
        chiefs_gate: Some(tried),
        awaiting_release: vec![RelPath::new("a")],
    }
}

fn proof_samples() -> Vec<(&'static str, Event)> {
    let added = Requirement {
        id: requirement(),
        text: "t".into(),
        source: RequirementSource::Spec,
    };
    let specification = Specification {
        checks: vec![(requirement(), check())],
        files: vec![change()],
        held_back: vec![RelPath::new("h")],
        judged: vec![(requirement(), "j".into())],
        refusals: vec!["r".into()],
    };
    let hunk = Hunk {
        path: RelPath::new("p"),
        line: 1,
        patch: "+".into(),
    };
    let probed = HunkResult {
        tree: TreeId::new("t"),
        hunks: 2,
        fate: HunkFate::Unnoticed(hunk),
        took_ms: 3,
    };
    let release = Release {
        path: "p".into(),
        reason: "r".into(),
    };
    let events = [
        Event::RequirementAdded(added),
        Event::RequirementWithdrawn { id: requirement() },
        Event::OwnerHeeded {
            said: Seq(1),
            has_more: true,
        },
        Event::Specified(specification.into()),
        Event::GateProposed {
            command: "c".into(),
            refusal: Some("r".into()),
        },
        Event::Disputed {
            by: task(),
            requirement: requirement(),
            reason: "r".into(),
        },
        Event::TestsReleased(release),
        Event::HeldBackShown {
            paths: vec![RelPath::new("h")],
        },
        Event::Assessed(assessment().into()),
        Event::Probed(probed.into()),
        Event::RunCommandGiven {
            command: "c".into(),
        },
        Event::FoundUnmet {
            requirement: requirement(),
            reason: "r".into(),
        },
    ];
    events.map(|event| (event.name(), event)).into()
}

fn loop_samples() -> [(&'static str, Event); 3] {
    let assignment = Assignment {
        start_from: Some(task()),
        ..Assignment::new(task(), Purpose::Confirm, None, Text::default())
    };
    let aborted = Event::TaskAborted {
        task: task(),
        reason: FailureReason::OutOfBudget,
        details: "d".into(),
    };
    let plan = ReplyPlan {
        signals: vec![(Signal::AnswerSoFar, "a".into())],
        ..ReplyPlan::default()
    };
    [
        (
            "task_started/confirm",
            Event::TaskStarted(assignment.into()),
        ),
        ("task_aborted/out-of-budget", aborted),
        ("steps_planned/answer", planned(plan)),
    ]
}

fn trial_samples() -> Vec<(&'static str, Event)> {
    let trial = Command {
        is_background: false,
        kind: CommandKind::Gate,
        line: "l".into(),
        timeout_s: 1,
        before: Snapshot::default(),
        trial: Some(TrialTree {
            commit: CommitId::new("c"),
            replaced: vec![(RelPath::new("p"), None)],
            identity: Digest::of("i"),
        }),
    };
    let measured = Measurements {
        results: Some(TestResults {
            passed: TestIds::new(["a", "b"]),
            failed: TestIds::new(["c"]),
            skipped: TestIds::new(["d"]),
        }),
        lacks: Some("l".into()),
        is_unshielded: true,
        installs: true,
        ..Measurements::default()
    };
    let report = CommandReport {
        measured,
        ..CommandReport::declined()
    };
    let roles = [FileRole::Product, FileRole::Test, FileRole::Protected];
    let files = roles.map(|role| DiffFile {
        change: change(),
        role,
    });
    let diff = Diff::new(TreeId::new("t"), files.into(), true);
    let commit = CommitId::new("c");
    vec![
        (
            "requested/trial",
            requested(ApplierRequest::Run(trial.into())),
        ),
        (
            "completed/trial",
            completed(ApplierOutcome::Ran(report.into())),
        ),
        (
            "requested/compare",
            requested(ApplierRequest::Compare { commit }),
        ),
        (
            "completed/compared",
            completed(ApplierOutcome::Compared(diff.into())),
        ),
    ]
}

fn side_samples() -> Vec<(&'static str, Event)> {
    let path = RawPath::new(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    let kinds = [SwapKind::Generated, SwapKind::ByProduct, SwapKind::Work];
    let swaps = Vec::from(kinds.map(|kind| Swap {
        path: path.clone(),
        before: Some(ItemId::File(Digest::of("f"))),
        after: Some(ItemId::Folder(Digest::of("d"))),
        kind,
    }));
    let permissions = vec![Permissions {
        path: path.clone(),
        is_folder: true,
        before: Some(0o555),
        after: None,
    }];
    let side = SideChanges {
        swaps: swaps.clone(),
        permissions,
        times: Vec::new(),
    };
    let times = vec![Modified {
        path: RelPath::new("p"),
        at: (1, 2),
    }];
    let timed = Transition {
        side: SideChanges {
            times,
            ..SideChanges::default()
        },
        changes: Vec::new(),
    };
    let changes = vec![change()];
    let mut report = CommandReport {
        side: side.clone(),
        is_in_view: true,
        ..CommandReport::declined()
    };
    report.measured.changes_dependencies = true;
    let transition = Transition {
        changes: changes.clone(),
        side: side.clone(),
    };
    let revert = CommitterRequest::Revert {
        commits: Vec::new(),
        changes: Vec::new(),
        side: side.clone(),
    };
    let left = vec![path];
    let reverted = CommitterOutcome::Reverted {
        kept_as: None,
        update: BranchUpdate::default(),
        left: left.clone(),
    };
    let snapshot = Snapshot {
        has_view: true,
        ..Snapshot::default()
    };
    let failed =
        |bill| CallOutcome::CallFailed(Failure::new(FailureKind::EmptyReply, "m").billed(bill));
    let edit = FileEdit::Move { to: "t".into() };
    let actions = vec![FileAction {
        path: "p".into(),
        edit,
    }];
    let file = Some(FileVersion {
        path: RelPath::new("p"),
        digest: Digest::of("p"),
        is_partial: true,
    });
    let cut = Prompt {
        cut: vec![RelPath::new("p")],
        ..prompt()
    };
    vec![
        (
            "completed/ran_in_view",
            completed(ApplierOutcome::Ran(report.into())),
        ),
        (
            "requested/apply",
            requested(ApplierRequest::Apply(transition.into())),
        ),
        (
            "completed/applied",
            completed(ApplierOutcome::Applied { left }),
        ),
        (
            "completed/planned_with_side",
            completed(ApplierOutcome::PlannedWithSide { changes, side }),
        ),
        (
            "completed/cut_off_with_swaps",
            completed(ApplierOutcome::CutOff {
                kept_as: None,
                swaps,
            }),
        ),
        (
            "completed/snapshot_with_view",
            completed(ApplierOutcome::Snapshotted(snapshot)),
        ),
        ("requested/revert_with_side", requested(revert)),
        ("completed/reverted_in_part", completed(reverted)),
        (
            "completed/failed_with_bill",
            completed(failed(Bill::Reported(Usage::default()))),
        ),
        (
            "completed/failed_with_unknown_bill",
            completed(failed(Bill::Unknown)),
        ),
        (
            "requested/move",
            requested(ApplierRequest::Plan { actions }),
        ),
        (
            "completed/saw_a_part",
            completed(ApplierOutcome::Saw {
                text: "t".into(),
                file,
            }),
        ),
        ("completed/composed_with_cut", completed(cut)),
        (
            "requested/apply_with_times",
            requested(ApplierRequest::Apply(timed.into())),
        ),
    ]
}

fn tool_samples() -> Vec<(&'static str, Event)> {
    let image = Image {
        media_type: "image/png".into(),
        data: b"AAAA".as_slice().into(),
    };
    let call = ToolCall {
        id: "i".into(),
        name: "n".into(),
        arguments: "{}".into(),
        blocks: 1,
    };
    let reply = Reply {
        text: "t".into(),
        finish: Finish::Complete,
        usage: Usage::default(),
        blocks: vec![Block::Action(Action::Start {
            command: "c".into(),
        })],
        prose: "p".into(),
        faults: Vec::new(),
        tool_use: Some(ToolUse {
            said: "s".into(),
            calls: vec![call],
            verbatim: Some("[]".into()),
        }),
    };
    let message = Message {
        verbatim: Some("[]".into()),
        results: vec![ToolResult {
            id: "i".into(),
            name: "n".into(),
            text: "t".into(),
            is_error: true,
        }],
        images: vec![image.clone()],
        ..Message::new(Speaker::User, "c")
    };
    let composed = |acting, effort| {
        let mut prompt = Prompt {
            messages: vec![message.clone()],
            ..prompt()
        };
        prompt.model = Model {
            acting,
            effort: Some(effort),
            sees_images: true,
            ..prompt.model
        };
        completed(prompt)
    };
    let command = Command {
        kind: CommandKind::Work,
        line: "c".into(),
        timeout_s: 1,
        before: Snapshot::default(),
        trial: None,
        is_background: true,
    };
    let plan = Box::new(ReplyPlan {
        steps: vec![Step::Start("c".into())],
        ..ReplyPlan::default()
    });
    vec![
        (
            "completed/replied_with_calls",
            completed(CallOutcome::Replied(reply.into())),
        ),
        (
            "completed/composed_for_an_api",
            composed(Acting::ApiCalls, Effort::Xhigh),
        ),
        (
            "completed/composed_for_a_program",
            composed(Acting::ProgramCalls, Effort::Off),
        ),
        (
            "completed/saw_image",
            completed(ApplierOutcome::SawImage {
                text: "t".into(),
                image,
            }),
        ),
        (
            "requested/background",
            requested(ApplierRequest::Run(command.into())),
        ),
        (
            "steps_planned/start",
            Event::StepsPlanned { task: task(), plan },
        ),
    ]
}

fn screenshot_sample() -> (&'static str, Event) {
    let image = Image {
        media_type: "image/png".into(),
        data: b"AAAA".as_slice().into(),
    };
    let path = RelPath::new("p");
    let report = CommandReport {
        screenshots: vec![Screenshot { path, image }],
        ..CommandReport::new(Exit::Code(0), "")
    };
    (
        "completed/screenshots",
        completed(ApplierOutcome::Ran(Box::new(report))),
    )
}

/// The envelope holds a party by its position, so the samples go through all of them.
fn envelope(position: usize, event: Event) -> Envelope {
    let parties = [
        Party::Owner,
        Party::Supervisor,
        Party::Journal,
        Party::Conductor,
        Party::Watchdog,
        Party::Prompter,
        Party::Agent(AgentName::qa()),
        Party::Applier,
        Party::Committer,
        Party::Projector,
        Party::Notifier,
    ];
    let from = parties[position % parties.len()].clone();
    let draft = Draft::new(from, event).caused_by(Seq(6));
    let mut envelope = draft.seal(Seq(7), Time(300), Party::Conductor);
    if position == 0 {
        envelope.implied.push(Event::DeadlineReached);
    }
    envelope
}

pub(super) fn from_hex(hex: &str) -> Vec<u8> {
    let pairs = (0..hex.len()).step_by(2).map(|at| &hex[at..at + 2]);
    pairs
        .map(|pair| u8::from_str_radix(pair, 16).unwrap())
        .collect()
}

#[test]
fn every_stored_record_reads_as_it_did() {
    let lines = include_str!("golden.txt").lines();
    let stored: BTreeMap<_, _> = lines.map(|line| line.split_once(' ').unwrap()).collect();
    let redact: Redact = Arc::new(|text| text.into());
    let mut missing = String::new();
    for (position, (name, event)) in samples().into_iter().enumerate() {
        let expected = envelope(position, event);
        let today = codec::encode(&expected, &redact).unwrap();
        let decode =
            |bytes: &[u8]| blobs::with_lookup(today.blobs.clone(), || codec::decode(bytes));
        assert_eq!(decode(&today.envelope).unwrap(), expected, "{name}");
        if let Some(hex) = stored.get(name) {
            assert_eq!(decode(&from_hex(hex)).unwrap(), expected, "{name}");
        } else {
            let hex: String = today
                .envelope
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            missing += &format!("{name} {hex}\n");
        }
    }
    assert!(missing.is_empty(), "add these to golden.txt:\n{missing}");
    assert_eq!(stored.len(), samples().len(), "a sample was taken away");
}

#[test]
fn every_kind_of_event_that_format_1_lacked_has_a_sample() {
    const KINDS_IN_FORMAT_1: usize = 27;
    let mut new_kinds = vec![
        "halted",
        "undo_ordered",
        "steps_planned",
        "retry_ordered",
        "task_aborted",
    ];
    new_kinds.extend(proof_samples().into_iter().map(|(kind, _)| kind));
    assert_eq!(Event::VARIANTS.len(), KINDS_IN_FORMAT_1 + new_kinds.len());
    for kind in new_kinds {
        assert!(
            samples().iter().any(|(_, event)| event.name() == kind),
            "{kind}"
        );
    }
}
