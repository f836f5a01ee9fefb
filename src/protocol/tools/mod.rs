//! clk's actions as tools: how they are offered to a model, and what its calls mean.

mod calls;
mod offers;
mod patch;
mod render;
#[cfg(test)]
mod tests;

pub use self::calls::actions_of;
pub use self::offers::{Dialect, Tool};
pub use self::render::as_blocks;
