//! The ways to reach a model: [`models`] for APIs and stand-ins, [`programs`] for coding agents.
//!
//! The rest of clk sees only [`Providers`]. A call is one attempt: the kernel does all retrying.

mod catalogue;
mod failure;
mod lenient;
mod models;
mod prices;
mod programs;
mod provider;
mod registry;
mod reset;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod usage;

pub use self::programs::relay_if_asked;
pub use self::provider::{Completion, Request};
pub use self::registry::{Description, Providers};
