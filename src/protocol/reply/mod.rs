//! A model's reply as typed blocks. docs/replies.md gives the grammar.
//!
//! `parser` goes through the lines once. At a block's header, `reader` finds the block's end and
//! sorts its lines into fields, and `meaning` turns those into a [`Block`](crate::events::Block).

mod body;
mod cursor;
mod fence;
mod grammar;
mod marker;
mod meaning;
mod one_line;
mod parser;
mod patches;
mod raw;
mod reader;
mod reasoning;
#[cfg(test)]
mod tests;

pub use self::one_line::{split_check, split_id, split_path};
pub use self::parser::{Parsed, parse};
pub use self::patches::is_shown_in as shows_a_patch;
