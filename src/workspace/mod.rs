//! The project's folder, its files and its repository.
//!
//! Nothing here knows which files are protected. [`crate::checks`] decides that, and calls down.

pub mod batch;
pub mod browse;
pub mod differences;
mod excerpt;
pub mod files;
pub mod git;
pub mod guides;
pub mod in_use;
pub mod items;
pub mod lock;
pub mod merge;
pub mod paths;
pub mod picture;
mod rejection;
mod resolve;
pub mod run_worktree;
pub mod secrets;
mod sharing;
pub mod shelf;
pub mod spare;
pub mod state_backup;
pub mod transition;
mod vault;

pub use self::rejection::Rejection;
pub use self::vault::Vault;
