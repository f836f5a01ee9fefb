//! `clk tui`

use anyhow::Result;

use crate::app::Project;
use crate::app::queries::status;
use crate::cli::dashboard;
use crate::cli::flags::RunFlags;
use crate::cli::output::Warnings;
use crate::tui::{FlagParser, Lifetime};

/// Open the dashboard: type an idea, watch the team, steer it
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(project: &Project, args: Args, parse: FlagParser) -> Result<()> {
    dashboard::require_terminal(project, "`clk run \"IDEA\"` prints plain lines")?;
    let overrides = args.flags.overrides();
    project.config(&overrides, &mut Warnings)?;
    let has_open_items = status::backlog(project)?
        .items
        .iter()
        .any(|item| item.status.is_open());
    if has_open_items && !project.is_busy() {
        dashboard::open_backlog(project, parse)?;
    } else {
        dashboard::open(project, overrides, Lifetime::UntilQuit, parse)?;
    }
    Ok(())
}
