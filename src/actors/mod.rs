//! The supervised actors of a live run. They speak only through the journal.

mod agent;
mod applier;
mod checkpoint;
mod chief;
mod clock;
mod committer;
mod conductor;
pub mod edits;
pub mod executor;
mod journal;
mod journal_handle;
mod log_writer;
mod mail;
mod model_call;
mod notifier;
pub mod projector;
mod prompter;
mod repo_handle;
mod resources;
mod restoration;
mod routes;
mod supervisor;
mod watchdog;
mod webhook;
mod worker;
mod workload;

pub use clock::now;
pub use journal_handle::JournalHandle;
pub use log_writer::{Admission, LogWriter};
pub use mail::Batch;
pub use notifier::notify;
pub use resources::Resources;
pub use supervisor::run;
