//! What front ends show of a run, as plain serialisable data.

pub mod attachments;
pub mod backlog;
pub mod changelog;
pub mod dashboard;
pub mod diff;
pub mod event;
pub mod experiments;
pub mod file_trail;
pub mod memo;
pub mod notifications;
pub mod receipt;
pub mod run_report;
pub mod status;
pub mod timeline;
