//! How events are stored: one redb file for each run. docs/log.md describes the format.

pub mod backlog;
mod codec;
mod compression;
#[cfg(test)]
mod golden;
mod read_ahead;
pub mod store;
mod tables;
#[cfg(test)]
mod tests;
mod v1;

pub use codec::Redact;
