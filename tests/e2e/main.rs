//! The real binary and real git, against a scripted model on loopback.

#![expect(clippy::unwrap_used, reason = "a helper that fails is a test that fails")]

mod control;
mod crash;
mod damage;
mod gate;
mod history;
mod recordings;
mod repository;
mod rig;
mod safety;
mod setup;
mod story;
mod worktrees;
