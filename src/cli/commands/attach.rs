//! `clk attach`

use std::process::ExitCode;

use anyhow::Result;

use crate::app::lookup::locate;
use crate::app::queries::{follow, status};
use crate::app::{LAST_RUN, Project};
use crate::cli::dashboard;
use crate::cli::flags::RunFlags;
use crate::cli::output::print;
use crate::cli::screen::{PlainScreen, conclude};
use crate::projections::reports;
use crate::tui::{FlagParser, Lifetime};

/// Watch the live run until it ends, and exit with its code. Leaving early does not stop it
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or an item's; by default, the backlog if it is at work, or else the last run
    run: Option<String>,
    /// Print progress lines, even on a terminal
    #[arg(long)]
    no_tui: bool,
    /// Print each event as a line of JSON
    #[arg(long)]
    json: bool,
}

pub fn run(project: &Project, args: Args, parse: FlagParser) -> Result<ExitCode> {
    let mut flags = RunFlags::default();
    flags.no_tui = args.no_tui;
    flags.json = args.json;
    if args.run.is_none() && !project.is_busy() && status::is_night_at_work(project) {
        return watch_night(project, &flags, parse);
    }
    let (place, name) = locate(project, args.run.as_deref().unwrap_or(LAST_RUN))?;
    let (project, run) = (&place, place.run(&name)?);
    if project.is_live(&run) && dashboard::is_wanted(project, &flags) {
        return dashboard::open(project, Vec::new(), Lifetime::UntilRunEnds, parse);
    }
    let finished = follow::to_the_end(project, run, &mut PlainScreen::new(flags.format()))?;
    Ok(conclude(&finished, flags.format()))
}

fn watch_night(project: &Project, flags: &RunFlags, parse: FlagParser) -> Result<ExitCode> {
    if dashboard::is_wanted(project, flags) {
        return dashboard::open_backlog(project, parse);
    }
    let format = flags.format();
    let view = follow::night_to_the_end(project, |item| {
        format.print(item.in_a_line(), &serde_json::json!(item))
    })?;
    if !flags.json {
        print(reports::backlog::morning(&view));
    }
    Ok(view.exit_code().into())
}
