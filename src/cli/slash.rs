//! The dashboard's commands that take the flags of the `clk` command of the same name.

use anyhow::{Result, anyhow, bail};
use clap::Parser;

use super::commands::{backlog, loops, plan, resume, roles, run, status, undo};
use super::flags::RunFlags;
use crate::app::Command;
use crate::app::runs::{RunAction, RunRequest};

#[derive(Parser)]
#[command(multicall = true)]
enum Slash {
    Run(run::Args),
    Cast(plan::Args),
    /// Run a loop, as a new run
    Loop {
        #[arg(ignore_case = true)]
        mode: loops::Mode,
        /// A number of iterations, a goal, or both
        #[arg(num_args = ..=2, allow_negative_numbers = true)]
        words: Vec<String>,
        #[command(flatten)]
        flags: RunFlags,
    },
    Resume(resume::Args),
    Undo(undo::Args),
    Roles(roles::Args),
    Status(status::Args),
    /// Work on the backlog
    Night(backlog::NightArgs),
}

/// `words` are what the owner typed, the command's name first and without its slash.
pub fn parse(words: &[String]) -> Result<Command> {
    let slash = Slash::try_parse_from(words).map_err(|error| anyhow!("{}", error.render()))?;
    Ok(match slash {
        Slash::Run(args) => Command::Run(args.flags.command(args.to_action()?)),
        Slash::Cast(args) => Command::Run(args.flags.command(as_new_run(args.to_request()?))),
        Slash::Loop { mode, words, flags } => parse_loop(mode, &words, flags)?,
        Slash::Resume(args) => Command::Run(args.flags.command(args.to_action())),
        Slash::Night(args) => Command::Backlog(args.to_command()),
        Slash::Undo(_) => Command::Undo,
        Slash::Roles(args) => Command::Roles(args.into_command()),
        Slash::Status(args) => Command::Status(args.run),
    })
}

fn parse_loop(mode: loops::Mode, words: &[String], mut flags: RunFlags) -> Result<Command> {
    let goal = match words {
        [count, rest @ ..] if count.parse::<u32>().is_ok() => {
            flags.max_iterations = Some(count.clone());
            rest.first()
        }
        [] => None,
        [goal] if goal.parse::<f64>().is_err() => Some(goal),
        [count, ..] => bail!("{count} is no number of iterations; type, say, /loop ralph 5"),
    };
    let request = mode.request(goal.map(String::as_str))?;
    Ok(Command::Run(flags.command(as_new_run(request))))
}

fn as_new_run(request: RunRequest) -> RunAction {
    RunAction::Start(RunRequest {
        new: true,
        ..request
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::app::runs::{RunCommand, Work};
    use crate::events::LoopMode;

    fn typed(line: &str) -> Result<Command> {
        parse(&shlex::split(line).unwrap())
    }

    #[test]
    fn a_loop_takes_a_count_and_flags() {
        let overrides = ["max_iterations=3", "metric.command=cat score"];
        let expected = RunCommand {
            action: RunAction::Start(RunRequest {
                idea: None,
                work: Some(Work::Loop(LoopMode::Autoresearch)),
                new: true,
            }),
            overrides: overrides.map(|text| text.parse().unwrap()).into(),
        };
        let command = typed("loop Autoresearch 3 --metric 'cat score'").unwrap();
        assert_eq!(command, Command::Run(expected));
    }

    #[test]
    fn a_mistake_is_named() {
        for (line, expected) in [
            ("loop ralph -3", "no number of iterations"),
            ("loop ralph 2.5", "no number of iterations"),
            ("loop sideways", "ralph, autoresearch"),
            ("resume --max-kost 3", "--max-cost"),
        ] {
            let error = typed(line).unwrap_err().to_string();
            assert!(error.contains(expected), "{line}: {error}");
        }
    }
}
