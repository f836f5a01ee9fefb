//! `clk stop`

use anyhow::Result;

use crate::app::lookup::locate_latest;
use crate::app::runs::stop::{StopRequest, stop, stop_all};
use crate::app::{LAST_RUN, Project};
use crate::cli::output::{Warnings, print};
use crate::events::StopWhen;

/// Stop all that is at work, from any shell. A run stays stopped until `clk resume`
///
/// Calls are cancelled, and every process that the run started is ended before this returns.
#[derive(clap::Args)]
pub struct Args {
    /// Only this run, or this item of the backlog
    run: Option<String>,
    /// Let the running stages, iteration or items finish first, and return at once
    #[arg(long)]
    after_iteration: bool,
    /// Where to stop the Ray jobs of a run that was killed, if not at its own address
    #[arg(long, value_name = "URL")]
    ray_address: Option<String>,
}

pub fn run(project: &Project, args: Args) -> Result<()> {
    let request = StopRequest {
        when: if args.after_iteration {
            StopWhen::AfterStep
        } else {
            StopWhen::Now
        },
        ray_address: args.ray_address,
    };
    let Some(name) = args.run.filter(|name| name != LAST_RUN) else {
        stop_all(project, &request, &mut Warnings)?
            .iter()
            .for_each(print);
        return Ok(());
    };
    print(stop(
        &locate_latest(project, &name)?,
        request,
        &mut Warnings,
    )?);
    Ok(())
}
