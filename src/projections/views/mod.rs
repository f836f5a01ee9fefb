//! What front ends show of a run, as plain serialisable data.

pub mod backlog;
pub mod changelog;
pub mod dashboard;
pub mod experiments;
pub mod memo;
pub mod notifications;
pub mod receipt;
pub mod run_report;
pub mod status;
pub mod timeline;
