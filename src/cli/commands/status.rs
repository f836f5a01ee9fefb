//! `clk status`

use anyhow::Result;

use crate::app::queries::status::status;
use crate::app::{LAST_RUN, Project};
use crate::cli::output::Format;

/// Show how a run stands, whether it is live, crashed or finished, and how the backlog does
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, an item's, or a log file
    #[arg(default_value = LAST_RUN)]
    pub run: String,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(project: &Project, args: Args) -> Result<()> {
    let view = status(project, &args.run)?;
    Format::from_flag(args.json).print(&view.text, &view.json);
    Ok(())
}
