//! `clk verify`

use std::process::ExitCode;

use anyhow::Result;

use crate::app::verify::verify;
use crate::app::{LAST_RUN, Project};
use crate::cli::output::{Format, Warnings};
use crate::events::Status;

/// Run a receipt's checks again, on its base and its commit, and exit 0 only if it is true
///
/// It needs only the repository and the receipt. It calls no model, and leaves the checkout alone.
#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or a receipt's file
    #[arg(default_value = LAST_RUN, value_name = "RUN|FILE")]
    receipt: String,
    /// Also exit 1 if the receipt is true, and its run was not done
    #[arg(long)]
    done: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(project: &Project, args: Args) -> Result<ExitCode> {
    let found = verify(project, &args.receipt, &mut Warnings)?;
    Format::from_flag(args.json).print(&found, &serde_json::json!(found));
    let is_done = found.status == Some(Status::Done);
    let passes = found.is_true && (is_done || !args.done);
    Ok(if passes {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
