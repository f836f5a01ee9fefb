//! Every decision of a backlog, as pure functions of its log.
//!
//! [`Backlog::apply`] folds, [`Backlog::stand_of`] says how an item stands, and [`next_move`] what a
//! night does next.

mod fold;
mod item;
mod night;
mod purse;
mod stand;
#[cfg(test)]
mod tests;

pub use fold::{Backlog, Night};
pub use item::{Fate, Item};
pub use night::{NightMove, next_move};
pub use stand::{ItemStatus, Stand};
