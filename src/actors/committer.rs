//! The one actor that moves the run's branch.

use anyhow::{Context as _, Result};

use super::{
    member::{Context, Delivery, Member},
    stamp,
};
use crate::{
    events::{Effect, Outcome},
    kernel::Open,
    workspace::{
        git::{Repo, survey},
        test_command,
    },
};

#[derive(Default)]
pub(super) struct Committer {
    repo: Option<Repo>,
}

impl Member for Committer {
    fn perform(&mut self, cx: &mut Context, request: &Open, _: Delivery) -> Result<Option<Outcome>> {
        let (resources, state) = (&cx.resources, &cx.state);
        let repo = match &mut self.repo {
            Some(repo) => repo,
            none => none.insert(survey::init(&resources.layout)?),
        };
        let stamp = stamp(state, request);
        if request.effect != Effect::Survey {
            repo.require_branch(&state.branch)?;
        }
        Ok(Some(match &request.effect {
            Effect::Survey => {
                let usual = || {
                    repo.root()
                        .join("Makefile")
                        .exists()
                        .then(|| test_command::find(repo.root(), &resources.path_var))?
                };
                let gate = state.settings.gate.command.as_deref().map(str::to_owned).or_else(usual);
                let survey = survey::survey(repo, &state.settings, gate.as_deref(), &resources.secrets, &stamp);
                Outcome::Surveyed(Box::new(survey.context("cannot get the repository ready")?))
            }
            Effect::Commit { message, changes } => {
                Outcome::Committed(repo.commit(message, changes, &stamp, &state.head).context("cannot commit")?)
            }
            Effect::Revert { commits, changes } => {
                repo.revert(commits, changes, &stamp, &state.head).context("cannot revert")?
            }
            _ => return Ok(None),
        }))
    }
}
