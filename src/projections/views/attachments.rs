//! The parts of an event that are too long for its line: its prompt, reply, output or diff.

use schemars::JsonSchema;
use serde::Serialize;

use crate::events::{
    ApplierOutcome, ApplierRequest, BranchUpdate, CallOutcome, Change, Command, CommandReport,
    CommitterOutcome, CommitterRequest, Effect, Event, Outcome, Text,
};
use crate::projections::{unified, words};
use crate::protocol::workflow;

/// One such part.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Attachment {
    Text { name: &'static str, text: String },
    Diff(String),
}

/// `request` is what the event answers.
pub fn attachments(event: &Event, request: Option<&Effect>) -> Vec<Attachment> {
    match event {
        Event::Requested { effect, .. } => of_request(effect),
        Event::Completed { outcome, .. } => of_outcome(outcome, request),
        Event::Undone { update, .. } => commits(update),
        Event::OwnerSaid { text: said } | Event::Decided { decision: said, .. } => {
            text("text", said)
        }
        Event::BriefWritten { brief } => text("brief", brief),
        Event::RoleCast { role, .. } if !role.prompt.is_empty() => text("prompt", &role.prompt),
        Event::WorkflowAdopted { workflow, .. } => text("workflow", &workflow::render(workflow)),
        Event::Posted(post) => text("post", &post.draft.body),
        Event::Ruled { refusals, .. } if !refusals.is_empty() => text("reason", &lines(refusals)),
        Event::TaskEnded { ending, .. } => text("reason", ending.reason()),
        Event::RunEnded(end) => text("cause", &end.cause),
        Event::ErrorTraced {
            location,
            message,
            details,
        } => text("details", &format!("[{location}] {message}\n{details}")),
        _ => Vec::new(),
    }
}

fn of_request(effect: &Effect) -> Vec<Attachment> {
    match effect {
        Effect::Call(call) => text("prompt", &words::transcript(&call.prompt)),
        Effect::Applier(ApplierRequest::Write { changes, .. }) => changed(changes),
        Effect::Applier(ApplierRequest::Apply(step)) => changed(&step.changes),
        Effect::Committer(request) => match request {
            CommitterRequest::Commit { changes, .. } | CommitterRequest::Land { changes, .. } => {
                changed(changes)
            }
            CommitterRequest::Revert { changes, .. } => {
                let reversed: Vec<_> = changes.iter().map(Change::reversed).collect();
                changed(&reversed)
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn of_outcome(outcome: &Outcome, request: Option<&Effect>) -> Vec<Attachment> {
    match outcome {
        Outcome::Composed(prompt) => text("prompt", &words::transcript(prompt)),
        Outcome::Agent(CallOutcome::Replied(reply)) => text("reply", &reply.text),
        Outcome::Agent(CallOutcome::CallFailed(failure)) => text("error", &failure.message),
        Outcome::Applier(outcome) => from_applier(outcome, request),
        Outcome::Committer(outcome) => from_committer(outcome, request),
        Outcome::Owner(_) => Vec::new(),
        Outcome::Broke { reason } => text("reason", reason),
    }
}

fn from_applier(outcome: &ApplierOutcome, request: Option<&Effect>) -> Vec<Attachment> {
    match outcome {
        ApplierOutcome::Saw { text: seen, .. } | ApplierOutcome::SawImage { text: seen, .. } => {
            text("result", seen)
        }
        ApplierOutcome::Rejected { reason, .. } => text("reason", reason),
        ApplierOutcome::Planned(changes) | ApplierOutcome::PlannedWithSide { changes, .. } => {
            changed(changes)
        }
        ApplierOutcome::Written => request.map(of_request).unwrap_or_default(),
        ApplierOutcome::Ran(report) if let Some(command) = request.and_then(Effect::command) => {
            command_run(command, report)
        }
        _ => Vec::new(),
    }
}

fn from_committer(outcome: &CommitterOutcome, request: Option<&Effect>) -> Vec<Attachment> {
    match outcome {
        CommitterOutcome::Rejected { reason, .. } => text("reason", reason),
        CommitterOutcome::Committed(update) | CommitterOutcome::CommittedInWorktree(update) => {
            commits(update)
        }
        CommitterOutcome::CaughtUp(merge) => {
            let mut attachments = Vec::new();
            for conflict in &merge.conflicts {
                attachments.extend(text("conflict", &conflict.reason));
            }
            attachments.extend(commits(&merge.project));
            attachments.extend(commits(&merge.worktree));
            attachments
        }
        CommitterOutcome::Reverted { .. } => request.map(of_request).unwrap_or_default(),
        _ => Vec::new(),
    }
}

fn command_run(command: &Command, report: &CommandReport) -> Vec<Attachment> {
    let output = lines([&report.output]);
    let remarks = lines(&report.remarks);
    let session = format!("$ {}\n{output}[{}]\n{remarks}", command.line, report.exit);
    let mut attachments = text("output", &session);
    attachments.extend(changed(&report.changes));
    attachments
}

fn text(name: &'static str, text: &str) -> Vec<Attachment> {
    let text = text.to_owned();
    vec![Attachment::Text { name, text }]
}

fn changed(changes: &[Change]) -> Vec<Attachment> {
    if changes.is_empty() {
        return Vec::new();
    }
    vec![Attachment::Diff(unified::diff(changes))]
}

fn commits(update: &BranchUpdate) -> Vec<Attachment> {
    let shown = update.commits.iter().map(|commit| {
        let message = words::hanging_indent(&commit.message, 4);
        let diff = unified::diff(&commit.changes);
        Attachment::Diff(format!("commit {}\n    {message}\n\n{diff}", commit.id))
    });
    shown.collect()
}

fn lines<'a>(texts: impl IntoIterator<Item = &'a Text>) -> String {
    texts
        .into_iter()
        .filter(|text| !text.is_empty())
        .map(|text| format!("{}\n", text.trim_end()))
        .collect()
}
