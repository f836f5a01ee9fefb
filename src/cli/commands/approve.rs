//! `clk approve`

use anyhow::Result;

use crate::app::lookup::locate_latest;
use crate::app::runs::approval;
use crate::app::{LAST_RUN, Project};
use crate::cli::output::print;
use crate::events::OwnerOutcome;

/// Let the command run that a run under --approve is waiting with. `clk status` shows it
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or an item's
    #[arg(default_value = LAST_RUN)]
    run: String,
    /// Refuse it instead. Its agent is told so
    #[arg(long)]
    decline: bool,
}

pub fn run(project: &Project, args: Args) -> Result<()> {
    let project = &locate_latest(project, &args.run)?;
    let pending = approval::pending(project)?;
    let (outcome, word) = if args.decline {
        (OwnerOutcome::Declined, "Declined")
    } else {
        (OwnerOutcome::Approved, "Approved")
    };
    approval::answer(project, pending.request.clone(), outcome)?;
    print(format!("{word}:\n{pending}"));
    Ok(())
}
