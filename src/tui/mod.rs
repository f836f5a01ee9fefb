//! The terminal dashboard. It hosts no run: a source feeds it a log and carries out what is typed.
//! [`TuiController`] is the source for a project, and [`Player`] for a recording.

mod board;
mod controller;
mod editor;
mod event_loop;
mod order;
mod player;
mod state;
mod terminal;
#[cfg(test)]
mod tests;
mod view;

pub use board::Board;
pub use controller::{Lifetime, TuiController};
pub use event_loop::show;
pub use player::Player;
pub use state::UiState;
pub use terminal::{Input, Inputs};

pub use self::order::FlagParser;
