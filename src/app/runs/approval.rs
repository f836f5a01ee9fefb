//! The owner's yes or no to a command, under `--approve`.

use std::fmt;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::steer::{PATIENCE, silent};
use crate::app::control::ControlMessage;
use crate::app::control::client::{Connection, Receipt};
use crate::app::logs::state_of;
use crate::app::project::{LAST_RUN, Project};
use crate::error::usage;
use crate::events::{Effect, OwnerOutcome, RequestId, Text};
use crate::kernel::State;

/// A command that a run waits to have approved. It displays as indented lines, with all that a
/// terminal would hide escaped rather than removed: the owner must see exactly what would run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PendingApproval {
    pub request: RequestId,
    pub command: Text,
}

impl PendingApproval {
    /// The kernel asks about one command at a time.
    pub fn of(state: &State) -> Option<Self> {
        if !state.settings.commands.approve || state.ended().is_some() {
            return None;
        }
        state.open_requests().find_map(|open| match &open.effect {
            Effect::Approve(asked) => Some(Self {
                request: open.id.clone(),
                command: asked.line.clone(),
            }),
            _ => None,
        })
    }
}

impl fmt::Display for PendingApproval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.command.split('\n') {
            write!(f, "    ")?;
            for c in line.chars() {
                if c.is_ascii_graphic() {
                    write!(f, "{c}")?;
                } else {
                    write!(f, "{}", c.escape_debug())?;
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// What the last run is waiting for. An error says why there is nothing.
pub fn pending(project: &Project) -> Result<PendingApproval> {
    let run = project.run(LAST_RUN)?;
    let id = run.id();
    match PendingApproval::of(&state_of(&run.log())?) {
        Some(pending) if project.is_live(&run) => Ok(pending),
        Some(_) => Err(usage(
            format!("run {id} is not live"),
            "`clk resume` goes on, and asks again",
        )),
        None => Err(usage(
            format!("run {id} is not waiting for approval"),
            "`clk status` shows how it stands",
        )),
    }
}

/// Answers that request of the last run, and never one that has taken its place.
pub fn answer(project: &Project, request: RequestId, outcome: OwnerOutcome) -> Result<()> {
    let run = project.run(LAST_RUN)?;
    let connection = Connection::open(&run.socket()).ok_or_else(|| silent(&run))?;
    match connection.send(ControlMessage::Answer { request, outcome }, PATIENCE)? {
        Receipt::Logged => Ok(()),
        Receipt::Refused => Err(usage(
            "that command is no longer waiting",
            "`clk status` shows how the run stands",
        )),
        Receipt::Unanswered => Err(silent(&run)),
    }
}
