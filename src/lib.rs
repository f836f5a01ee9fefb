//! clk, the Cognitive Loop Kernel. Its interface is the `clk` command; see docs/architecture.md.

pub mod error;
pub mod events;
pub mod protocol;
pub mod config;
pub mod providers;
pub mod workspace;
