//! Builds each prompt from the run's state, the project's files and the texts under `texts/`.
//!
//! A prompt is a system message, worked examples, the task's opening, its earlier turns and a
//! closing, in that order. The more stable a part, the earlier it comes, so that providers' caches
//! hit. All that depends on the kind of work is in `kinds`.

mod closing;
mod compose;
mod conversation;
mod feedback;
mod history;
mod index;
mod iterations;
mod kinds;
mod opening;
mod project_files;
mod proof;
mod ranking;
mod sections;
mod system;
mod texts;

pub use self::compose::compose;
pub use self::index::Index;
pub use self::texts::baseline_roles;
