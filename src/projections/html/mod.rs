//! The views that `clk web` and `clk replay --html` share, and the second's whole page.
//!
//! `maud` escapes whatever is spliced into markup. Recorded text also goes through [`clean`],
//! which removes control characters.

mod activity;
pub mod attachments;
mod chart;
pub mod code;
pub mod diff;
pub mod evidence;
pub mod graph;
mod highlight;
mod markup;
pub mod metric;
pub mod notes;
mod page;
pub mod summary;
mod targets;
mod timeline;

pub use activity::Activity;
pub use markup::{Colour, clean, panel, pill, prose};
pub use page::Page;
pub use targets::Links;

/// The style sheet of those views.
pub const STYLE: &str = include_str!("views.css");
