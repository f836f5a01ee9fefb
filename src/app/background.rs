//! A [`Command`] in another clk process, which outlives this one and its terminal.

use std::process::ExitCode;

use anyhow::Result;

use super::backlog;
use super::command::{Command, Reply};
use super::error::CommandError;
use super::project::Project;
use super::subprocess::{Role, Subprocess, serve_as};

/// How a command in the background ended.
pub type CommandResult = Result<Reply, CommandError>;

/// The parent's handle on the child. Dropping it leaves the child running.
pub type BackgroundCommand = Subprocess<Reply>;

impl BackgroundCommand {
    pub fn start(project: &Project, command: &Command) -> Result<Self> {
        Self::spawn(Role::Command, project, command)
    }
}

/// Acts as the child if this process was started as one.
pub fn serve_if_asked() -> Option<ExitCode> {
    serve_as(Role::Command, |project, command: Command, parent| {
        command.execute(project, parent)
    })
    .or_else(|| serve_as(Role::Item, backlog::work_on_item))
}
