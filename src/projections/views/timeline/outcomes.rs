//! The words for what came of a request, by who performed it.

use super::line::Level::{Alert, Detail, Info, Notice};
use super::line::Message;
use super::proof;
use crate::events::{
    ApplierOutcome, ApplierRequest, Authorship, BranchUpdate, CallOutcome, Change, Command,
    CommandKind, CommandReport, CommitterOutcome, Effect, Failure, FailureKind, Finish, Merge,
    MetricReading, Outcome, OwnerOutcome, Purpose, RawPath, RefName, Reply, Swap, Transition,
};
use crate::kernel::{Number, State};
use crate::projections::tracker::TaskRecord;
use crate::projections::words::{self, first_line, with_commas};
use crate::text::{count, duration, headline};

/// `record` is that of the task that made the request.
pub fn describe(outcome: &Outcome, state: &State, record: Option<&TaskRecord>) -> Message {
    match outcome {
        Outcome::Composed(prompt) => {
            let tokens = with_commas(prompt.estimated_tokens());
            Detail.says(format!("composed a prompt of about {tokens} tokens"))
        }
        Outcome::Agent(CallOutcome::Replied(reply)) => replied(reply, &time_taken(state, record)),
        Outcome::Agent(CallOutcome::CallFailed(failure)) => call_failed(failure),
        Outcome::Applier(outcome) => from_applier(outcome, state, record),
        Outcome::Committer(outcome) => from_committer(outcome, state, record),
        Outcome::Owner(OwnerOutcome::Approved) => Info.says("the owner approved it"),
        Outcome::Owner(OwnerOutcome::Declined) => Notice.says("the owner declined to run it"),
        Outcome::Broke { reason } => {
            Alert.says(format!("clk broke on this step: {}", first_line(reason)))
        }
    }
}

fn time_taken(state: &State, record: Option<&TaskRecord>) -> String {
    let now_ms = state.spending.active_ms;
    let began_ms = record.map_or(now_ms, |record| record.working_from_ms);
    duration(now_ms.saturating_sub(began_ms))
}

fn replied(reply: &Reply, took: &str) -> Message {
    let usage = &reply.usage;
    let about = if usage.estimated { "about " } else { "" };
    let input = with_commas(usage.input_tokens);
    let output = with_commas(usage.output_tokens);
    let mut text = format!("replied in {took}: {about}{input} tokens in, {output} out");
    if reply.finish == Finish::Truncated {
        text += ", cut off";
    }
    Info.says(text)
}

fn call_failed(failure: &Failure) -> Message {
    let text = format!("the call failed: {}", first_line(&failure.message));
    match failure.kind {
        FailureKind::Setup => Alert.says(text),
        FailureKind::Lost => Notice.says("the call was lost in a restart"),
        _ => Notice.says(text),
    }
}

fn from_applier(outcome: &ApplierOutcome, state: &State, record: Option<&TaskRecord>) -> Message {
    let request = match record.and_then(TaskRecord::effect) {
        Some(Effect::Applier(request)) => Some(request),
        _ => None,
    };
    match outcome {
        ApplierOutcome::TestCommand(Some(command)) => {
            Detail.says(format!("found `{}`", first_line(command)))
        }
        ApplierOutcome::TestCommand(None) => Detail.says("found no test command"),
        ApplierOutcome::Saw { .. } | ApplierOutcome::SawImage { .. } => match request {
            Some(ApplierRequest::Search { pattern, .. }) => {
                Info.says(format!("searched for `{}`", first_line(pattern)))
            }
            Some(ApplierRequest::Read { path, .. }) => {
                Info.says(format!("read {}", first_line(path)))
            }
            _ => Detail.says("completed"),
        },
        ApplierOutcome::Applied { left } => match request {
            Some(ApplierRequest::Apply(step)) => applied(step, left, state),
            _ => Detail.says("completed"),
        },
        ApplierOutcome::Planned(changes) | ApplierOutcome::PlannedWithSide { changes, .. } => {
            Detail.says(format!("{} would change", count(changes.len(), "file")))
        }
        ApplierOutcome::Written => match request {
            Some(ApplierRequest::Write { changes, .. }) => {
                Detail.says(format!("wrote {}", words::paths(changes)))
            }
            _ => Detail.says("completed"),
        },
        ApplierOutcome::Rejected { reason, .. } => rejected(reason),
        ApplierOutcome::Compared(diff) => Detail.says(format!(
            "{} changed since the base",
            count(diff.files.len(), "file")
        )),
        ApplierOutcome::Snapshotted(_) => Detail.says("noted the state of the tree"),
        ApplierOutcome::Ran(report) => match request {
            Some(ApplierRequest::Run(command)) => {
                let mut message = ran(command, report, state, record);
                if !report.is_in_view {
                    message.text += &shelved(&report.side.swaps, state);
                }
                message
            }
            Some(ApplierRequest::Collect(_)) if let Some(remark) = report.remarks.first() => {
                Notice.says(first_line(remark))
            }
            _ => Detail.says("completed"),
        },
        ApplierOutcome::CutOff { kept_as, swaps } => {
            let kept = where_kept(kept_as.as_ref()) + &shelved(swaps, state);
            if matches!(request, Some(ApplierRequest::Collect(_))) {
                let level = if kept_as.is_some() { Notice } else { Detail };
                level.says(format!("the call's edits were set aside{kept}"))
            } else {
                Notice.says(format!("the command was cut off{kept}"))
            }
        }
    }
}

fn applied(step: &Transition, left: &[RawPath], state: &State) -> Message {
    let news = shelved(&step.side.swaps, state) + &left_alone(left);
    let level = if news.is_empty() { Detail } else { Notice };
    let items = step.changes.len() + step.side.swaps.len();
    level.says(format!("applied {}{news}", count(items, "change")))
}

/// A further line, if the swaps have put items on the shelf that the owner must hear of.
fn shelved(swaps: &[Swap], state: &State) -> String {
    let is_kept = |swap: &&Swap| {
        swap.before
            .is_some_and(|id| state.keepsakes.kept.contains_key(&id))
    };
    let paths = words::short_list(swaps.iter().filter(is_kept).map(|swap| &swap.path));
    if paths.is_empty() {
        return paths;
    }
    format!("\nkept the old {}", first_line(&paths))
}

fn left_alone(paths: &[RawPath]) -> String {
    if paths.is_empty() {
        return String::new();
    }
    format!(
        "\nleft alone, since changed meanwhile: {}",
        first_line(&words::short_list(paths))
    )
}

fn ran(
    command: &Command,
    report: &CommandReport,
    state: &State,
    record: Option<&TaskRecord>,
) -> Message {
    if let Some(tree) = command.trial.as_ref().filter(|_| command.is_repeat()) {
        let result = command_result(command.kind, report).unwrap_or(report.exit.to_string());
        let commit = tree.commit.short();
        return Detail.says(format!(
            "`{}` on {commit}: {result}",
            first_line(&command.line)
        ));
    }
    if let Some(tree) = command
        .trial
        .as_ref()
        .filter(|_| command.kind != CommandKind::Work)
    {
        return proof::tried(
            command,
            tree,
            report,
            state,
            record.map(TaskRecord::purpose),
        );
    }
    let exit = &report.exit;
    let is_casting = record.is_some_and(|record| *record.purpose() == Purpose::Cast);
    if is_casting && command.kind == CommandKind::Gate && !exit.is_success() {
        return Info.says(format!(
            "the proposed gate fails before the work ({exit}), as it should"
        ));
    }
    let verdict = match command.kind {
        _ if !exit.is_success() => format!("failed ({exit})"),
        CommandKind::Work | CommandKind::Metric | CommandKind::Setup => "finished".to_owned(),
        CommandKind::Validation | CommandKind::Gate => "passed".to_owned(),
    };
    let kind = words::command_kind(command.kind);
    let mut text = format!("the {kind} {verdict} after {}", time_taken(state, record));
    if let Some(result) = command_result(command.kind, report) {
        text += &format!(": {result}");
    }
    for remark in &report.remarks {
        text += &format!("\n{}", first_line(remark));
    }
    if exit.is_success() && report.remarks.is_empty() {
        Info.says(text)
    } else {
        Notice.says(text)
    }
}

/// What a command measured, or else the last line that it printed before it failed.
fn command_result(kind: CommandKind, report: &CommandReport) -> Option<String> {
    let passed = report.exit.is_success();
    if passed && kind == CommandKind::Metric {
        return match report.measured.metric {
            Some(MetricReading::Value(value)) => Some(Number(value).to_string()),
            _ => None,
        };
    }
    if let Some(tests) = report.measured.tests {
        return Some(format!("{} passed, {} failed", tests.passed, tests.failed));
    }
    if passed {
        return None;
    }
    let last_line = first_line(report.output.trim_end().lines().last()?);
    (!last_line.is_empty()).then_some(last_line)
}

fn from_committer(
    outcome: &CommitterOutcome,
    state: &State,
    record: Option<&TaskRecord>,
) -> Message {
    match outcome {
        CommitterOutcome::Surveyed(baseline) => {
            let mut text = format!("working on branch {}", words::branch(&baseline.branch));
            if let Some(base) = &baseline.base_branch {
                text += &format!(", cut from {}", words::branch(base));
            }
            Info.says(text)
        }
        CommitterOutcome::Committed(update) if record.is_some_and(TaskRecord::is_landing) => {
            committed(update, "landed", state)
        }
        CommitterOutcome::Committed(update) | CommitterOutcome::CommittedInWorktree(update) => {
            committed(update, "committed", state)
        }
        CommitterOutcome::WorktreeCut(update) => {
            let head = update.head.short();
            Info.says(format!("working in a worktree cut from {head}"))
        }
        CommitterOutcome::CaughtUp(merge) => caught_up(merge, state),
        CommitterOutcome::WorktreeRemoved { kept_as } => {
            let level = if kept_as.is_some() { Info } else { Detail };
            let kept = where_kept(kept_as.as_ref());
            level.says(format!("removed its worktree{kept}"))
        }
        CommitterOutcome::Reverted {
            kept_as,
            update,
            left,
        } => {
            let kept = where_kept(kept_as.as_ref()) + &left_alone(left);
            Notice.says(format!("reverted to {}{kept}", update.head.short()))
        }
        CommitterOutcome::Rejected { reason, .. } => rejected(reason),
    }
}

fn caught_up(merge: &Merge, state: &State) -> Message {
    let mut notices = Vec::new();
    if !merge.project.commits.is_empty() {
        notices.push(committed(&merge.project, "committed", state).text);
    }
    for conflict in &merge.conflicts {
        notices.push(format!("sent back: {}", headline(&conflict.reason, 160)));
    }
    if !notices.is_empty() {
        Notice.says(notices.join("\n"))
    } else if merge.worktree.commits.is_empty() {
        Detail.says("nothing has landed meanwhile")
    } else {
        let head = merge.project.head.short();
        Info.says(format!("merged with {head}, to be checked again"))
    }
}

fn committed(update: &BranchUpdate, verb: &str, state: &State) -> Message {
    if update.commits.is_empty() {
        return Detail.says("there was nothing to commit");
    }
    let usual = state.settings.validation.warn_files_per_batch as usize;
    let mut level = Info;
    let mut lines = Vec::new();
    for commit in &update.commits {
        let id = commit.id.short();
        let paths = words::paths(&commit.changes);
        if commit.work_of == Authorship::Owner {
            level = Notice;
            lines.push(format!("saved your uncommitted {paths} first, as {id}"));
            continue;
        }
        lines.push(format!("{verb} {paths} as {id}"));
        let files = commit.changes.len();
        let is_pinned = |change: &Change| state.proof.files.contains_key(&change.path);
        if files > usual && !commit.changes.iter().all(is_pinned) {
            level = Notice;
            lines.push(format!(
                "warning: {files} files in one batch; more than {usual} are hard to review"
            ));
        }
    }
    level.says(lines.join("\n"))
}

fn rejected(reason: &str) -> Message {
    Notice.says(format!("rejected: {}", first_line(reason)))
}

fn where_kept(kept_as: Option<&RefName>) -> String {
    match kept_as {
        Some(name) => format!("; the work is kept as {name}"),
        None => String::new(),
    }
}
