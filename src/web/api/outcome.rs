//! Carrying a command out in another process, and saying what came of it.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::app::background::BackgroundCommand;
use crate::app::verify::Verification;
use crate::app::{Command, Notice, Project, Reply};
use crate::events::RunId;
use crate::text::printable;

/// What a command has done. One that sets agents to work answers as soon as they are under way.
#[derive(Default, Serialize, JsonSchema)]
pub struct Outcome {
    /// What the command line would have printed.
    text: String,
    /// Also the command line's. It is not 0 if an item stays out, say, or a receipt is false.
    exit_code: u8,
    warnings: Vec<String>,
    /// The run that it has begun or taken up.
    run: Option<RunId>,
    verification: Option<Verification>,
}

pub fn carry_out(project: &Project, command: &Command) -> Result<Outcome> {
    let mut process = BackgroundCommand::start(project, command)?;
    let mut outcome = match process.await_start()? {
        Some(result) => Outcome::of(result?),
        None => Outcome::under_way(process.run()),
    };
    outcome.text = printable(outcome.text.trim_end()).into_owned();
    let notices = process.notices();
    // What was running is over by now.
    let lasting = notices
        .iter()
        .filter(|notice| !matches!(notice, Notice::Running(_)));
    outcome.warnings = lasting.map(ToString::to_string).collect();
    process.detach();
    Ok(outcome)
}

impl Outcome {
    fn saying(text: impl ToString) -> Self {
        Self {
            text: text.to_string(),
            ..Self::default()
        }
    }

    fn under_way(run: Option<&RunId>) -> Self {
        let what = run.map_or("The night".to_owned(), |run| format!("Run {run}"));
        Self {
            run: run.cloned(),
            ..Self::saying(format!("{what} is under way."))
        }
    }

    fn of(reply: Reply) -> Self {
        match reply {
            Reply::Backlog(reply) => Self {
                exit_code: reply.exit_code,
                ..Self::saying(reply.text)
            },
            Reply::Finished(finished) => Self {
                exit_code: finished.exit_code,
                run: Some(finished.run.clone()),
                ..Self::saying(
                    finished
                        .refusal()
                        .as_deref()
                        .or(finished.summary())
                        .unwrap_or_default(),
                )
            },
            Reply::Verified(verification) => Self {
                exit_code: u8::from(!verification.is_true),
                verification: Some(verification.clone()),
                ..Self::saying(verification)
            },
            Reply::Said(said) => Self::saying(said),
            Reply::Stopped(stopped) => Self::saying(stopped),
            Reply::Answered => Self::saying("The run has your answer."),
            // No route asks for these.
            Reply::Aborted
            | Reply::Undone(_)
            | Reply::IdeaSaved
            | Reply::Roster(_)
            | Reply::Status(_)
            | Reply::Providers(_) => Self::default(),
        }
    }
}
