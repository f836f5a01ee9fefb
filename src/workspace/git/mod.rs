//! The project's repository. Every operation here is safe to redo after a crash.
//!
//! [`Repo`] is defined in `repo`, and the other files each add the methods for one job.

mod commit;
mod contention;
pub mod diff;
mod export;
pub mod generated;
mod history;
mod index;
mod objects;
mod precious;
mod preflight;
mod program;
pub mod rebuild;
mod refs;
mod repair;
mod repo;
mod revert;
mod stamp;
mod status;
pub mod survey;
mod tree_changes;
mod worktree;

pub use self::commit::STAND_IN_AUTHOR;
pub use self::export::{Export, clear_copy};
pub use self::generated::list_files;
pub use self::history::{Conflict, Pick};
pub use self::precious::precious_files;
pub use self::preflight::{preflight, second_repository};
pub use self::program::GitProgram;
pub use self::refs::{is_run_branch, run_branch};
pub use self::repo::Repo;
pub use self::stamp::Stamp;
pub use self::status::MAX_SCAN_BYTES;
pub use self::worktree::Worktree;
