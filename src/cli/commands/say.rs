//! `clk say`

use anyhow::Result;

use crate::app::lookup::{item_named, locate_latest};
use crate::app::runs::steer::{say, say_to_item};
use crate::app::{LAST_RUN, Project};
use crate::cli::output::{Warnings, print};
use crate::error::usage;

/// Tell the agents something. It leads their next prompts, ahead of their own talk
///
/// A line `REQUIREMENT: text` adds a requirement, `WITHDRAW: R2` takes one away, and
/// `CHECK: R2 command` gives one a check of your own.
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    /// A run's id, or an item's; by default, the last run
    run: Option<String>,
    /// An instruction, a correction, or the answer to an agent's question
    text: String,
}

pub fn run(project: &Project, args: Args) -> Result<()> {
    let name = args.run.as_deref().unwrap_or(LAST_RUN);
    print(match item_named(project, name)? {
        Some(item) => say_to_item(project, item, &args.text, &mut Warnings)?,
        None => say(
            &unless_of_item(locate_latest(project, name)?, name)?,
            &args.text,
            &mut Warnings,
        )?,
    });
    Ok(())
}

/// Which item's run is the last is a matter of chance.
fn unless_of_item(place: Project, name: &str) -> Result<Project> {
    if name == LAST_RUN
        && place
            .dir
            .worktree_run()
            .is_some_and(|run| run.id().item().is_some())
    {
        return Err(usage(
            "the backlog's items hear only what is meant for them",
            "name one, as in `clk say 1 \"TEXT\"`",
        ));
    }
    Ok(place)
}
