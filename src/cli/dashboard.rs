//! Opening the dashboard from the command line, and what is printed once it has closed.

use std::io;
use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;

use super::flags::RunFlags;
use super::output::{Format, fail, print, warn};
use super::screen::conclude;
use crate::app::background::BackgroundCommand;
use crate::app::queries::status;
use crate::app::{Project, runs};
use crate::config::{Config, Override};
use crate::error::usage;
use crate::projections::reports;
use crate::tui;
use crate::tui::{Board, FlagParser, Inputs, Lifetime, TuiController};
use crate::workspace::secrets::Secrets;

fn has_terminal(project: &Project) -> bool {
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && project.env.get("TERM").is_none_or(|term| term != "dumb")
}

pub fn require_terminal(project: &Project, hint: &str) -> Result<()> {
    if !has_terminal(project) {
        return Err(usage("the dashboard needs a terminal", hint));
    }
    Ok(())
}

/// Whether there is a terminal, and nothing asks for plain lines.
pub fn is_wanted(project: &Project, flags: &RunFlags) -> bool {
    if flags.no_tui || flags.json || !has_terminal(project) {
        return false;
    }
    // Bad settings are reported without it.
    let Ok(config) = Config::load(project.dir.owners_root(), &project.env, &flags.overrides())
    else {
        return false;
    };
    let no_tui = config.var("CLK_NO_TUI").unwrap_or_default();
    !matches!(&*no_tui.trim().to_lowercase(), "true" | "1" | "yes" | "on")
}

/// Shows the project's last run. The overrides go to every run that the owner starts there.
/// `parse` reads the commands that they type.
pub fn open(
    project: &Project,
    overrides: Vec<Override>,
    lifetime: Lifetime,
    parse: FlagParser,
) -> Result<ExitCode> {
    let controller = TuiController::new(project, parse, overrides, lifetime);
    show(project, controller, &mut Inputs::new()?)
}

/// Shows a run that this process has started, until it ends.
pub fn watch_started(
    project: &Project,
    overrides: Vec<Override>,
    run: BackgroundCommand,
    inputs: &mut Inputs,
    parse: FlagParser,
) -> Result<ExitCode> {
    let mut controller = TuiController::new(project, parse, overrides, Lifetime::UntilRunEnds);
    controller.adopt(run);
    show(project, controller, inputs)
}

fn show(project: &Project, mut controller: TuiController, inputs: &mut Inputs) -> Result<ExitCode> {
    // So that a panic of the dashboard's own leaves its backtrace.
    project.trace_to_file(Secrets::new(Vec::new()));
    let mut ui = controller.first_screen();
    tui::show(&mut controller, &mut ui, inputs, &project.env)?;
    if controller.wants_backlog() {
        return show_backlog(&project.owners(), inputs, controller.parse_flags);
    }
    if controller.is_running() {
        return leave_running(project);
    }
    let mut failure = None;
    if let Some(ended) = controller.last_ended() {
        warn(&ended.warnings);
        failure = ended.error.as_ref().map(fail);
    }
    let Some(run) = controller.followed_run() else {
        return Ok(ExitCode::SUCCESS);
    };
    let logged = conclude(&runs::summarize(run)?, Format::Text);
    Ok(failure.unwrap_or(logged))
}

/// Shows the backlog, and from there any item's run.
pub fn open_backlog(project: &Project, parse: FlagParser) -> Result<ExitCode> {
    show_backlog(project, &mut Inputs::new()?, parse)
}

fn show_backlog(project: &Project, inputs: &mut Inputs, parse: FlagParser) -> Result<ExitCode> {
    let mut board = Board::new(project, parse);
    while let Some(opened) = board.show(inputs)? {
        let mut controller = TuiController::new(&opened, parse, Vec::new(), Lifetime::UntilQuit);
        let mut ui = controller.first_screen();
        tui::show(&mut controller, &mut ui, inputs, &project.env)?;
    }
    print(reports::backlog::morning(&status::backlog(project)?));
    Ok(ExitCode::SUCCESS)
}

pub fn leave_running(project: &Project) -> Result<ExitCode> {
    let run = match project.last_run()? {
        Some(run) => format!("Run {}", run.id()),
        None => "The run".to_owned(),
    };
    print(format!(
        "{run} goes on in the background. `clk attach` shows it, and `clk stop` ends it."
    ));
    Ok(ExitCode::SUCCESS)
}
