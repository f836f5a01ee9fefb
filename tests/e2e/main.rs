//! The real binary and real git, against a scripted model on loopback.
//!
//! The crash tests need the fault points, which a `--release` build does not have.

#![expect(
    clippy::unwrap_used,
    reason = "a helper that fails is a test that fails"
)]

mod accepting;
mod background;
mod backlog;
mod budgets;
mod caching;
mod commands;
mod context;
mod control;
mod crash;
mod damage;
mod forges;
mod gate;
mod history;
mod inputs;
mod keep;
mod loops;
mod own_worktree;
mod owner_at_work;
mod proof;
mod providers;
mod receipt;
mod recordings;
mod released;
mod repository;
mod rig;
mod runners;
mod safety;
mod setup;
mod story;
mod toolchains;
mod tools;
mod watchdog;
mod web;
mod worktrees;
