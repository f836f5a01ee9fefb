//! The commands that a front end can hand to another process, and their replies.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::backlog::{self, BacklogCommand, BacklogReply};
use super::feedback::Feedback;
use super::observer::Observer;
use super::project::Project;
use super::queries::providers::ProviderList;
use super::queries::status::StatusView;
use super::roles::{RolesCommand, Roster};
use super::runs::steer::Said;
use super::runs::stop::{StopRequest, Stopped};
use super::runs::undo::Undone;
use super::runs::{FinishedRun, Redone, RunCommand};
use super::verify::{Verification, verify};
use super::{idea, queries, roles, runs};
use crate::config::Override;
use crate::events::{Idea, OwnerOutcome, RequestId, RunId};

/// A call of one of this module's functions, as data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Run(RunCommand),
    Say(String),
    Stop(StopRequest),
    /// Cancels these calls of the last run.
    Abort(Vec<RequestId>),
    /// To the last run's request for approval.
    Answer {
        request: RequestId,
        outcome: OwnerOutcome,
    },
    Undo,
    SaveIdea(Idea),
    Roles(RolesCommand),
    /// Of the run or the log with this name.
    Status(String),
    Providers,
    Backlog(BacklogCommand),
    /// Has a run that is no item's go on from its work, with the feedback as new requirements.
    Redo {
        run: RunId,
        feedback: Feedback,
        overrides: Vec<Override>,
    },
    /// Of the run with this name.
    Verify(String),
}

/// What each [`Command`] returns.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Finished(FinishedRun),
    Said(Said),
    Stopped(Stopped),
    Aborted,
    Answered,
    Undone(Undone),
    IdeaSaved,
    Roster(Roster),
    Status(StatusView),
    Providers(ProviderList),
    Backlog(BacklogReply),
    Verified(Verification),
}

impl Command {
    pub fn execute(self, project: &Project, observer: &mut dyn Observer) -> Result<Reply> {
        Ok(match self {
            Self::Run(command) => Reply::Finished(runs::execute(project, command, observer)?),
            Self::Say(text) => Reply::Said(runs::steer::say(project, &text, observer)?),
            Self::Stop(request) => Reply::Stopped(runs::stop::stop(project, request, observer)?),
            Self::Abort(calls) => {
                runs::steer::abort(project, calls)?;
                Reply::Aborted
            }
            Self::Answer { request, outcome } => {
                runs::approval::answer(project, request, outcome)?;
                Reply::Answered
            }
            Self::Undo => Reply::Undone(runs::undo::undo(project)?),
            Self::SaveIdea(saved) => {
                idea::save(project, &saved, &project.config(&[], observer)?)?;
                Reply::IdeaSaved
            }
            Self::Roles(command) => Reply::Roster(roles::execute(project, command, observer)?),
            Self::Status(name) => Reply::Status(queries::status::status(project, &name)?),
            Self::Backlog(command) => Reply::Backlog(backlog::execute(project, command, observer)?),
            Self::Redo {
                run,
                feedback,
                overrides,
            } => match runs::redo(project, &run, &feedback, overrides, observer)? {
                Redone::Told(said) => Reply::Said(said),
                Redone::Worked(finished) => Reply::Finished(finished),
            },
            Self::Verify(name) => Reply::Verified(verify(project, &name, observer)?),
            Self::Providers => Reply::Providers(queries::providers::list(project, observer)?),
        })
    }
}
