//! How a failed command is told to the owner.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::UsageError;
use crate::trace;

/// The exit code of an error that is the owner's to mend.
const USAGE: u8 = 2;

/// An error as plain data, so that it can come back from another process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommandError {
    /// With all its causes.
    pub message: String,
    /// What to do next.
    pub hint: Option<String>,
    pub exit_code: u8,
}

impl CommandError {
    pub fn is_usage(&self) -> bool {
        self.exit_code == USAGE
    }
}

impl std::error::Error for CommandError {}

impl From<&anyhow::Error> for CommandError {
    fn from(error: &anyhow::Error) -> Self {
        if let Some(from_another_process) = error.downcast_ref::<Self>() {
            return from_another_process.clone();
        }
        let usage = error.downcast_ref::<UsageError>();
        Self {
            message: format!("{error:#}"),
            hint: usage.map(|usage| usage.hint.clone()),
            exit_code: if usage.is_some() { USAGE } else { 1 },
        }
    }
}

/// The message and the hint, as one sentence.
impl fmt::Display for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(f, "{}; {hint}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// Runs a process's whole command. A panic, or an error that is not the owner's to mend, is traced.
pub fn catching_panics<T>(command: impl FnOnce() -> Result<T>) -> Result<T, CommandError> {
    trace::install();
    match catch_unwind(AssertUnwindSafe(command)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => {
            if !error.is::<UsageError>() {
                trace::report(&error);
            }
            Err(CommandError::from(&error))
        }
        Err(panic) => {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let message = formatted.or(panic.downcast_ref::<&str>().copied());
            Err(CommandError {
                message: format!("clk has a bug: {}", message.unwrap_or_default()),
                hint: Some(".clk/logs/errors.log has the backtrace".to_owned()),
                exit_code: 1,
            })
        }
    }
}
