//! The vocabulary of a run: every message that its log can hold.
//!
//! These types are stored by the names of their fields and variants, and `--json` shows the same
//! names. So a name never changes without `#[serde(rename)]`, and a new field needs a default.

mod assessment;
pub mod backlog;
pub mod blobs;
mod blocks;
mod commands;
mod decisions;
mod digest;
mod effects;
mod endings;
mod event;
mod files;
mod ids;
mod model;
mod plan;
mod requirements;
pub mod settings;
mod side;
mod text;
mod tools;
mod trials;

pub use assessment::*;
pub use backlog::Resource;
pub use blocks::*;
pub use commands::*;
pub use decisions::*;
pub use digest::Digest;
pub use effects::*;
pub use endings::*;
pub use event::*;
pub use files::*;
pub use ids::*;
pub use model::*;
pub use plan::*;
pub use requirements::*;
pub use settings::{Isolation, Settings};
pub use side::*;
pub use text::*;
pub use tools::*;
pub use trials::*;
