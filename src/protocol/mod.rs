//! Text in, typed values out: replies, workflows, file edits and command output.
//!
//! All of it is pure: it reads no file and no clock, so the kernel may call it.

pub mod checklist;
pub mod commit_message;
pub mod edit;
pub mod fingerprint;
pub mod globs;
pub mod inline_tests;
pub mod limit;
mod lines;
mod names;
pub mod notes;
pub mod orders;
pub mod reply;
mod selector;
pub mod source;
pub mod tools;
pub mod workflow;

pub use self::names::agent_name;
