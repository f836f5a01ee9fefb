//! Where a run goes: behind the dashboard, into the background, or into this process.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::dashboard;
use super::flags::RunFlags;
use super::output::{Format, fail, print, warn};
use super::screen::{conclude, run_here};
use crate::app::background::{BackgroundCommand, CommandResult};
use crate::app::backlog::BacklogCommand;
use crate::app::runs::{self, RunAction};
use crate::app::{Command, Project, Reply};
use crate::tui::{FlagParser, Input, Inputs};

/// Carries out the action as its flags and the terminal allow, and returns the run's exit code.
pub fn launch(
    project: &Project,
    mut action: RunAction,
    flags: &RunFlags,
    parse: FlagParser,
) -> Result<ExitCode> {
    let project = &runs::place(project, &mut action)?;
    if !flags.detach && !dashboard::is_wanted(project, flags) {
        return Ok(run_here(project, action, flags)?.exit_code.into());
    }
    let mut inputs = Inputs::new()?;
    let command = Command::Run(flags.command(action));
    let mut run = BackgroundCommand::start(project, &command)?;
    if let Some(result) = await_start(&mut run, &mut inputs)? {
        warn(run.warnings());
        return Ok(match result {
            Ok(Reply::Finished(finished)) => conclude(&finished, Format::Text),
            Ok(_) => ExitCode::SUCCESS,
            Err(error) => fail(&error),
        });
    }
    if flags.detach {
        warn(run.warnings());
        return dashboard::leave_running(project);
    }
    dashboard::watch_started(project, flags.overrides(), run, &mut inputs, parse)
}

/// Leaves a backlog's night going in the background.
pub fn detach_night(project: &Project, night: BacklogCommand) -> Result<ExitCode> {
    let mut inputs = Inputs::new()?;
    let mut night = BackgroundCommand::start(project, &Command::Backlog(night))?;
    let result = await_start(&mut night, &mut inputs)?;
    warn(night.warnings());
    Ok(match result {
        Some(Err(error)) => fail(&error),
        Some(Ok(Reply::Backlog(reply))) => {
            print(reply.text);
            reply.exit_code.into()
        }
        Some(Ok(_)) | None => {
            print(
                "The backlog goes on in the background. `clk attach` shows it, and `clk stop` ends it.",
            );
            ExitCode::SUCCESS
        }
    })
}

/// Stands in for the command until its run is under way, and passes Ctrl-C on to it. Returns its
/// result if it does not get that far, or was interrupted.
fn await_start(run: &mut BackgroundCommand, inputs: &mut Inputs) -> Result<Option<CommandResult>> {
    let mut is_interrupted = false;
    loop {
        if let Some(result) = run.poll()? {
            return Ok(Some(result));
        }
        if run.is_under_way() && !is_interrupted {
            return Ok(None);
        }
        if inputs
            .wait(Duration::from_millis(5))
            .contains(&Input::Interrupt)
        {
            is_interrupted = true;
            run.stop();
        }
    }
}
