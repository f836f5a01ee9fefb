//! Texts about a run, for a terminal. All of them are safe to print.

pub mod backlog;
pub mod experiments;
pub mod inspect;
pub mod postmortem;
pub mod pull_request;
pub mod requirements;
pub mod status;
pub mod what_if;
