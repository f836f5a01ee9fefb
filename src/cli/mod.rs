//! The command line. Each command parses its arguments, calls [`crate::app`], and prints.

mod approval_prompt;
mod commands;
mod dashboard;
mod flags;
mod help;
mod launch;
mod output;
mod screen;
mod slash;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::commands::{
    approve, attach, backlog, completions, configure, doctor, experiments, fork, gc, idea, init,
    kickoff, loops, plan, providers, replay, resume, roles, run, runs, say, setup, status, stop,
    tui, undo, verify, web,
};
use crate::app::{Project, catching_panics};
use crate::error::usage;

/// The Cognitive Loop Kernel: hand it a backlog in the evening, and review proven results in the morning.
#[derive(Parser)]
#[command(
    name = "clk",
    version,
    after_help = "\
Start with:  clk run \"A command-line tool that splits a bill\"
With no provider set up, that is a dry run; `clk setup` adds one.

Exit codes: 0 done; 1 failed, blocked or unverified; 2 usage or settings;
3 halted by the watchdog or a budget; 130 stopped by the owner."
)]
struct Cli {
    /// Work in this folder instead of the current one
    #[arg(short = 'C', long, global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// In a subfolder of a monorepo: work on that folder, in the repository that encloses it
    #[arg(long, global = true)]
    in_repo: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Backlog(backlog::Args),
    Loop(loops::Args),
    Kickoff(kickoff::Args),
    Resume(resume::Args),
    Tui(tui::Args),
    Web(web::Args),
    Attach(attach::Args),
    Stop(stop::Args),
    Say(say::Args),
    Approve(approve::Args),
    Status(status::Args),
    Runs(runs::Args),
    Replay(replay::Args),
    Verify(verify::Args),
    Experiments(experiments::Args),
    Fork(fork::Args),
    Undo(undo::Args),
    Init(init::Args),
    Idea(idea::Args),
    /// Have the chief cast a team and plan its work, and show the team.
    /// `clk run` goes on from there
    Cast(plan::Args),
    /// Have the chief cast a team and plan its work, and show the brief and the workflow.
    /// `clk run` goes on from there
    Plan(plan::Args),
    Roles(roles::Args),
    Providers(providers::Args),
    Configure(configure::Args),
    /// Find a provider, try it, and save it for all your projects
    Setup,
    /// Check the settings, providers, git and the sandbox, and say how to mend them
    Doctor,
    Gc(gc::Args),
    /// Print a shell's completion script
    Completions {
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man,
}

pub fn main() -> ExitCode {
    let arguments = help::grouped(Cli::command()).get_matches();
    let Cli {
        directory,
        in_repo,
        command,
    } = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit());
    let result = catching_panics(|| {
        if let Some(directory) = directory {
            env::set_current_dir(&directory).map_err(|error| {
                let message = format!("cannot work in {}: {error}", directory.display());
                usage(message, "give -C an existing folder")
            })?;
        }
        let project = if in_repo {
            Project::enclosing()
        } else {
            Project::find()
        };
        dispatch(&project?, command)
    });
    result.unwrap_or_else(|error| output::fail(&error))
}

fn dispatch(project: &Project, command: Command) -> Result<ExitCode> {
    let done = |result: Result<()>| result.map(|()| ExitCode::SUCCESS);
    match command {
        Command::Run(args) => launch::launch(project, args.to_action()?, &args.flags, slash::parse),
        Command::Loop(args) => {
            launch::launch(project, args.to_action()?, &args.flags, slash::parse)
        }
        Command::Resume(args) => {
            launch::launch(project, args.to_action(), &args.flags, slash::parse)
        }
        Command::Backlog(args) => backlog::run(project, args),
        Command::Kickoff(args) => kickoff::run(project, args, slash::parse),
        Command::Tui(args) => done(tui::run(project, args, slash::parse)),
        Command::Web(args) => done(web::run(project, args)),
        Command::Attach(args) => attach::run(project, args, slash::parse),
        Command::Stop(args) => done(stop::run(project, args)),
        Command::Say(args) => done(say::run(project, args)),
        Command::Approve(args) => done(approve::run(project, args)),
        Command::Status(args) => done(status::run(project, args)),
        Command::Runs(args) => done(runs::run(project, args)),
        Command::Replay(args) => done(replay::run(project, args)),
        Command::Experiments(args) => done(experiments::run(project, args)),
        Command::Verify(args) => verify::run(project, args),
        Command::Fork(args) => fork::run(project, args),
        Command::Undo(args) => done(undo::run(project, args)),
        Command::Init(args) => done(init::run(project, args)),
        Command::Idea(args) => idea::run(project, args),
        Command::Cast(args) => plan::run(project, args, plan::Show::Team),
        Command::Plan(args) => plan::run(project, args, plan::Show::Plan),
        Command::Roles(args) => done(roles::run(project, args)),
        Command::Providers(args) => done(providers::run(project, args)),
        Command::Configure(args) => done(configure::run(project, args)),
        Command::Setup => done(setup::run(&project.env)),
        Command::Doctor => doctor::run(project),
        Command::Gc(args) => done(gc::run(project, args)),
        Command::Completions { shell } => done(completions::completions(Cli::command(), shell)),
        Command::Man => done(completions::man(Cli::command())),
    }
}
