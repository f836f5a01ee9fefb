//! Builds each prompt, so that the budget can weigh it before any call is made.

use anyhow::Result;

use super::mail::Request;
use super::resources::Resources;
use super::routes::Compose;
use super::worker::{Context, Performer, Worker};
use super::workload::Performance;
use crate::events::{CommitterRequest, Effect, Envelope, Event, Model, Prompt, RelPath};
use crate::kernel::Task;
use crate::prompts::{self, Index};

/// The actor that reads the project for prompts, and keeps an index of its definitions.
pub(super) struct Prompter {
    index: Index,
    /// Files that the run has changed, or is changing, since the index last looked.
    changed: Vec<RelPath>,
}

impl Prompter {
    pub fn new(resources: &Resources) -> Self {
        Self {
            index: Index::new(resources.checkout.root()),
            changed: Vec::new(),
        }
    }
}

impl Worker for Prompter {
    fn observe(&mut self, _: &Context, envelope: &Envelope) -> Result<()> {
        if let Event::Requested {
            effect: Effect::Committer(request),
            ..
        } = &envelope.event
            && let CommitterRequest::Commit { changes, .. }
            | CommitterRequest::Revert { changes, .. }
            | CommitterRequest::Land { changes, .. } = request
        {
            self.changed
                .extend(changes.iter().map(|change| change.path.clone()));
        }
        if envelope.event.branch_update().is_some() {
            for path in self.changed.drain(..) {
                self.index.update(&path);
            }
        }
        Ok(())
    }
}

impl Performer for Prompter {
    type Request = Compose;
    type Outcome = Prompt;

    fn perform(&mut self, cx: &Context, request: &Request<Compose>) -> Result<Performance<Prompt>> {
        let task = request.task(&cx.state)?;
        let (provider, model_name) = cx.state.provider_of(&task.assignment);
        let mut model = cx.resources.providers.model(provider, model_name)?;
        model.native_tools &= task.builds();
        let role = cx.state.roster.get(&task.agent());
        model.effort = role.and_then(|role| role.effort).or(model.effort);
        model.max_output_tokens =
            output_cap(&model, task, cx.resources.providers.may_raise_cap(provider));
        // The project's index serves a worktree too, since the two differ in few files.
        let worktree = cx.resources.worktree(task);
        let checkout = match &worktree {
            Some(worktree) => &worktree.checkout,
            None => &cx.resources.checkout,
        };
        let (root, instructions) = (checkout.root(), cx.resources.project.instructions());
        let prompt =
            prompts::compose(&cx.state, task, model, root, &instructions, &mut self.index)?;
        Ok(Performance::Done(prompt))
    }
}

/// Some servers count the cap against a request's size, so an overflow halves it. A model that has
/// thought until its cap gets twice as much.
fn output_cap(model: &Model, task: &Task, may_raise: bool) -> u64 {
    const LEAST: u64 = 1024;
    const MOST_DOUBLINGS: u32 = 2;
    let usual = model.max_output_tokens;
    let prompting = &task.prompting;
    if prompting.shrinks > 0 {
        (usual >> prompting.shrinks).max(usual.min(LEAST))
    } else if may_raise {
        let raised = usual << prompting.outgrown_caps.min(MOST_DOUBLINGS);
        raised.min(usual.max(model.context_tokens / 2))
    } else {
        usual
    }
}
