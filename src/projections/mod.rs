//! Everything that a person or a program reads about a run, as folds over its log.
//!
//! [`views`] are plain data that any front end can show, [`reports`] are texts for a terminal,
//! [`html`] has what the web pages are made of, and [`files`] are those under `.clk/`.
//!
//! Nothing here touches a file or a clock, so one log always gives the same bytes. Wherever a fold
//! takes an envelope and a state, the state is the one just after
//! [`State::apply`](crate::kernel::State::apply).

pub mod files;
pub mod html;
pub mod json;
pub mod reports;
#[cfg(test)]
mod tests;
mod tracker;
mod unified;
pub mod verify;
pub mod views;
pub mod words;
