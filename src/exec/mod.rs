//! Where commands run: child processes, their sandbox, and a Ray cluster.

mod command;
mod matches;
mod output;
pub mod process;
pub mod ray;
pub mod sandbox;

pub use self::command::{
    AGENT_COMMITTER, CommandEnd, CommandOutput, RequestKey, own_binary, own_binary_for_others,
};
#[cfg(test)]
pub use self::matches::find_matches;
pub use self::matches::{Match, Matcher, Matches};
