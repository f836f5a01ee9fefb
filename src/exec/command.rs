//! What a command is given and what comes of it, on this machine or on a cluster.

use super::matches::Matches;
use crate::events::{Exit, RunId};

/// The committer of commits that a command makes, which tells them from the owner's.
pub const AGENT_COMMITTER: &str = "clk agent";

/// The variables that every command gets, since nobody is there to page, edit or type.
pub const UNATTENDED_ENV: [(&str, &str); 11] = [
    // Without it, some test runners wait for files to change.
    ("CI", "true"),
    ("NO_COLOR", "1"),
    ("TERM", "dumb"),
    ("CARGO_TERM_COLOR", "never"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_COMMITTER_NAME", AGENT_COMMITTER),
    ("GIT_COMMITTER_EMAIL", "agent@clk.invalid"),
    // A .pyc is dated to the second, so a stale one can mask a quick edit.
    ("PYTHONDONTWRITEBYTECODE", "1"),
];

/// Names the request that a command runs for, so that its processes or jobs can be found again.
#[derive(Clone, Copy)]
pub struct RequestKey<'a> {
    pub run: &'a RunId,
    pub request: &'a str,
}

/// Whether a command was left to finish.
pub enum CommandEnd {
    Finished(CommandOutput),
    Cancelled,
}

impl CommandEnd {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Finished(output) if output.exit.is_success())
    }

    /// A cancelled command has neither succeeded nor failed.
    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Finished(output) if !output.exit.is_success())
    }
}

/// How a command exited, and what it printed.
#[derive(Debug, PartialEq)]
pub struct CommandOutput {
    pub exit: Exit,
    /// Both streams as they interleaved. Only the head and the tail, if there was too much.
    pub text: String,
    /// What the caller's patterns matched, in the whole output.
    pub matches: Matches,
}

/// On Linux this is the running image, even after the file has been replaced.
pub fn own_binary() -> std::path::PathBuf {
    if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe().unwrap_or("clk".into())
    }
}

/// The same, by a path that means it to any process, for as long as this one lives.
pub fn own_binary_for_others() -> std::path::PathBuf {
    if cfg!(target_os = "linux") {
        format!("/proc/{}/exe", std::process::id()).into()
    } else {
        own_binary()
    }
}
