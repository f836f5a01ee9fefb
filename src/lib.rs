//! clk, the Cognitive Loop Kernel. Its interface is the `clk` command; see docs/architecture.md.

pub mod config;
pub mod error;
pub mod events;
pub mod kernel;
pub mod protocol;
pub mod providers;
pub mod workspace;
