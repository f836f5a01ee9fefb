//! The commands that a front end can hand to another process, and their replies.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::backlog::{self, BacklogCommand, BacklogReply};
use super::observer::Observer;
use super::project::Project;
use super::queries::providers::ProviderList;
use super::queries::status::StatusView;
use super::roles::{RolesCommand, Roster};
use super::runs::steer::Said;
use super::runs::stop::{StopRequest, Stopped};
use super::runs::undo::Undone;
use super::runs::{FinishedRun, RunCommand};
use super::{idea, queries, roles, runs};
use crate::events::{Idea, OwnerOutcome, RequestId};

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
            Self::Providers => Reply::Providers(queries::providers::list(project, observer)?),
        })
    }
}
