//! From what a reply says to what is done about it.

use std::collections::BTreeSet;

use super::state::Powers;
use crate::events::{Action, Block, Claim, QaVerdict, Reply, ReplyPlan, Signal, Step};
use crate::protocol::reply::shows_a_patch;

/// How the agent's changes reach its files.
#[derive(Clone, Copy, PartialEq)]
pub enum EditedBy {
    Actions,
    OwnTools,
}

/// A reply that is malformed, or that changes more than `max_files`, gets no steps at all.
pub fn plan(reply: &Reply, powers: Powers, edits: EditedBy, max_files: u32) -> ReplyPlan {
    let mut plan = ReplyPlan {
        faults: reply.faults.clone(),
        ..ReplyPlan::default()
    };
    let files = count_files(reply);
    if files > max_files as usize {
        let fault = format!(
            "The reply changes {files} files, and the limit is {max_files}. \
             Split the work over several replies."
        );
        plan.faults.push(fault.into());
    }
    let acts = |block: &Block| matches!(block, Block::Action(action) if !matches!(action, Action::Done { .. }));
    let only_shows = !reply
        .blocks
        .iter()
        .any(|block| acts(block) || matches!(block, Block::Verdict(_)));
    if powers == Powers::Build
        && edits == EditedBy::Actions
        && only_shows
        && shows_a_patch(&reply.prose)
    {
        let fault = "A diff outside an ACTION block changes nothing. Send it as ACTION: edit.";
        plan.faults.push(fault.into());
    }
    if !plan.faults.is_empty() {
        return plan;
    }
    if reply.blocks.iter().any(needs_ruling) {
        plan.steps.push(Step::Rule);
    }
    for block in &reply.blocks {
        match block {
            Block::Action(action) => add_action(&mut plan, action.clone(), powers),
            Block::Verdict(verdict) => {
                // A reply that says both has not accepted.
                if plan.verdict != Some(QaVerdict::Revise) {
                    plan.verdict = Some(*verdict);
                }
            }
            Block::Signal(signal, text) => plan.signals.push((*signal, text.clone())),
            Block::Role(_) | Block::Workflow { .. } | Block::Brief(_) | Block::Post(_) => {}
        }
    }
    plan
}

/// For each of the reply's blocks, the step of its [`plan`] that carries it out, if it is an action
/// and has one.
pub fn steps_of_blocks(reply: &Reply, powers: Powers) -> Vec<Option<usize>> {
    let mut plan = ReplyPlan::default();
    if reply.blocks.iter().any(needs_ruling) {
        plan.steps.push(Step::Rule);
    }
    let mut steps = Vec::new();
    for block in &reply.blocks {
        let before = plan.steps.last().cloned();
        let count = plan.steps.len();
        if let Block::Action(action) = block {
            add_action(&mut plan, action.clone(), powers);
        }
        let is_planned = plan.steps.len() > count || plan.steps.last() != before.as_ref();
        steps.push(is_planned.then(|| plan.steps.len() - 1));
    }
    steps
}

fn add_action(plan: &mut ReplyPlan, action: Action, powers: Powers) {
    if matches!(plan.claim, Some(Claim::Blocked(_))) {
        return;
    }
    match action {
        Action::File(action) if !matches!(powers, Powers::Build | Powers::Draft) => {
            let path = action.path;
            let refusal = format!("{path} was not changed: this task does not change files.");
            plan.refusals.push(refusal.into());
        }
        Action::File(action) => match plan.steps.last_mut() {
            Some(Step::Files(actions)) => actions.push(action),
            _ => plan.steps.push(Step::Files(vec![action])),
        },
        Action::Run { .. } if powers < Powers::Inspect => {
            plan.refusals.push("An answer cannot run commands.".into());
        }
        Action::Run { command } => plan.steps.push(Step::Run(command)),
        Action::Start { .. } if powers < Powers::Inspect || powers == Powers::Draft => {
            let refusal = "This task has no background. Start it in the command that needs it.";
            plan.refusals.push(refusal.into());
        }
        Action::Start { command } => plan.steps.push(Step::Start(command)),
        Action::Read { path, lines } => plan.steps.push(Step::Read { path, lines }),
        Action::Search { pattern, path } => plan.steps.push(Step::Search { pattern, path }),
        Action::Done { .. } => plan.claim = Some(Claim::Done),
        Action::Blocked { reason } => plan.claim = Some(Claim::Blocked(reason)),
    }
}

fn needs_ruling(block: &Block) -> bool {
    match block {
        Block::Role(_) | Block::Workflow { .. } | Block::Brief(_) | Block::Post(_) => true,
        Block::Signal(signal, _) => matches!(
            signal,
            Signal::Decision
                | Signal::Allow
                | Signal::Requirement
                | Signal::Dispute
                | Signal::Release
                | Signal::RunIt
                | Signal::Unmet
        ),
        Block::Action(_) | Block::Verdict(_) => false,
    }
}

fn count_files(reply: &Reply) -> usize {
    let mut paths = BTreeSet::new();
    for block in &reply.blocks {
        if let Block::Action(Action::File(action)) = block {
            paths.insert(&action.path);
        }
    }
    paths.len()
}
