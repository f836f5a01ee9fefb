//! A record for each call, post, experiment and overwritten file.

use serde_json::json;

use super::update::{FileOp, Update};
use crate::events::{
    Action, ApplierOutcome, ApplierRequest, Block, Call, CallOutcome, Change, CommitterRequest,
    Effect, Event, Outcome, RulesVersion,
};
use crate::kernel::{Experiment, OpenRequest, Posting, State};
use crate::projections::tracker::TaskRecord;
use crate::projections::words;
use crate::text::headline;

/// The log has every version of a larger file, in far less room.
const MAX_BACKUP_BYTES: usize = 256 << 10;

/// The records that the event gives rise to. `record` is that of its task.
pub fn of(event: &Event, state: &State, record: Option<&TaskRecord>) -> Vec<Update> {
    let Some(record) = record else {
        return Vec::new();
    };
    if let Some(open) = &record.request
        && let Some(call) = open.effect.call()
    {
        match event {
            Event::Requested { .. } => return vec![prompt(open, call, state)],
            Event::Completed { outcome, .. } => {
                return response(open, call, Some(outcome), record, state);
            }
            Event::Cancelled { .. } => return response(open, call, None, record, state),
            _ => {}
        }
    }
    match event {
        Event::Posted(_) if let Some(posting) = state.blackboard.postings.last() => {
            vec![post(posting, state)]
        }
        Event::TaskEnded { task, .. } => {
            let mut experiments = state.refinement.experiments.iter();
            let ended = experiments.rfind(|ended| ended.task == *task);
            Vec::from_iter(ended.map(|ended| experiment(ended, state)))
        }
        _ => backups(overwritten_by(event), record, state),
    }
}

fn overwritten_by(event: &Event) -> &[Change] {
    match event {
        Event::Requested { effect, .. } => match effect {
            Effect::Applier(ApplierRequest::Write { changes, .. }) => changes,
            Effect::Committer(CommitterRequest::Land { changes, .. }) => changes,
            _ => &[],
        },
        Event::Completed {
            outcome: Outcome::Applier(ApplierOutcome::Ran(report)),
            ..
        } => &report.changes,
        _ => &[],
    }
}

fn prompt(open: &OpenRequest, call: &Call, state: &State) -> Update {
    let path = format!("{}/prompt.txt", folder(open, call, state));
    Update::put(path, &words::transcript(&call.prompt))
}

fn folder(open: &OpenRequest, call: &Call, state: &State) -> String {
    format!(
        "runs/{}/dispatches/{:06}-{}",
        state.run, open.seq, call.agent
    )
}

/// With no `outcome`, the call was cancelled.
fn response(
    open: &OpenRequest,
    call: &Call,
    outcome: Option<&Outcome>,
    record: &TaskRecord,
    state: &State,
) -> Vec<Update> {
    let (reply, error) = match outcome {
        Some(Outcome::Agent(CallOutcome::Replied(reply))) => (Some(reply), None),
        Some(Outcome::Agent(CallOutcome::CallFailed(failure))) => (None, Some(&*failure.message)),
        Some(Outcome::Broke { reason }) => (None, Some(&**reason)),
        _ => (None, Some("the call was cancelled")),
    };
    let text = reply.map_or("", |reply| &reply.text);
    let files = reply
        .iter()
        .flat_map(|reply| &reply.blocks)
        .filter_map(|block| match block {
            Block::Action(Action::File(action)) => Some(&action.path),
            _ => None,
        });
    let usage = reply.map(|reply| {
        let usage = &reply.usage;
        let cost = usage
            .cost
            .or(call.prompt.model.price.map(|price| price.of(usage)));
        json!({
            "input_tokens": usage.input_tokens,
            "cached_tokens": usage.cached_tokens,
            "output_tokens": usage.output_tokens,
            "estimated": usage.estimated,
            "cost": cost.map(|cost| cost.dollars()),
        })
    });
    let meta = json!({
        "agent": call.agent,
        "run_id": state.run,
        "request": open.id.to_string(),
        "stage_id": open.id.task.stage,
        "objective": record.assignment.objective,
        "ok": reply.is_some(),
        "error": error,
        "files_proposed": files.collect::<Vec<_>>(),
        "started_at": open.at.to_string(),
        "finished_at": state.now.to_string(),
        "provider": call.prompt.model.provider,
        "model": call.prompt.model.name,
        "usage": usage,
        "text_preview": headline(text, 200),
    });
    let folder = folder(open, call, state);
    vec![
        Update::put(format!("{folder}/response.txt"), text),
        Update::put(format!("{folder}/meta.json"), &format!("{meta:#}\n")),
    ]
}

fn backups(changes: &[Change], record: &TaskRecord, state: &State) -> Vec<Update> {
    let agent = record.agent().map_or("harness", |agent| agent);
    let backup = |change: &Change| {
        let before = change.before.as_ref()?;
        // With the file's own ending, a test runner would collect it.
        let ending = match state.rules {
            RulesVersion::FIRST => "",
            _ if before.content.len() > MAX_BACKUP_BYTES => return None,
            _ => ".bak",
        };
        let path = format!(
            "backups/{}-{:06}-{agent}/{}{ending}",
            state.run, state.seq, change.path
        );
        Some(Update {
            path,
            action: FileOp::Put(before.content.clone()),
        })
    };
    changes.iter().filter_map(backup).collect()
}

fn post(posting: &Posting, state: &State) -> Update {
    let post = &posting.post;
    let draft = &post.draft;
    let record = json!({
        "id": posting.id(),
        "author": post.author,
        "post_type": draft.kind,
        "stage_id": post.task.stage,
        "workflow": state.stages.workflow.as_ref().map(|workflow| &workflow.name),
        "consumes": draft.consumes,
        "produces": draft.produces,
        "body": draft.body,
        "ts": state.now.to_string(),
        "target_agent": draft.to,
        "urgency": null,
        "title": draft.title,
        "tree": post.tree,
        "sources": if post.sources.is_empty() { json!("unsourced") } else { json!(post.sources) },
    });
    Update::put(
        format!("blackboard/{}-{}.json", state.run, posting.id()),
        &format!("{record:#}\n"),
    )
}

fn experiment(experiment: &Experiment, state: &State) -> Update {
    let record = json!({
        "index": experiment.index,
        "candidate": experiment.candidate.map(|candidate| candidate.to_string()),
        "run": state.run,
        "mode": experiment.mode,
        "started_at": experiment.started.to_string(),
        "finished_at": experiment.finished.to_string(),
        "objective": state.idea.statement,
        "improved": experiment.is_kept(),
        "committed": experiment.is_kept(),
        "eval_summary": experiment.result,
        "sha_before": experiment.before,
        "sha_after": experiment.after,
        "metric": experiment.metric,
        "hypothesis": experiment.hypothesis,
        "question": experiment.question,
        "finding": experiment.finding,
        "kept": experiment.is_kept(),
        "ref": experiment.kept_as,
    });
    Update::append("state/experiments.jsonl", format!("{record}\n"))
}
