//! `clk web`

use anyhow::Result;
use serde_json::json;

use crate::app::Project;
use crate::cli::output::{Format, warn};
use crate::web::Server;

/// Review the backlog and the runs in a browser, and steer them from there
///
/// It listens on this machine only, and admits only those who have the link that it prints. Runs go
/// on without it.
#[derive(clap::Args)]
pub struct Args {
    /// Listen on this port, and not on any free one
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    /// Print the address and the token as JSON, for a script, and open no browser
    #[arg(long)]
    json: bool,
}

pub fn run(project: &Project, args: Args) -> Result<()> {
    let server = Server::bind(project, args.port)?;
    let link = server.link();
    Format::from_flag(args.json).print(
        format!(
            "clk is at {link}\nKeep that link to yourself. Ctrl-C ends the server, and no run."
        ),
        &json!({ "url": server.address(), "token": server.token(), "link": link }),
    );
    if !args.no_open
        && !args.json
        && let Err(error) = open::that_detached(server.link_for_one_use()?)
    {
        warn(format!(
            "note: no browser opens ({error}), so open that link yourself"
        ));
    }
    server.serve()
}
