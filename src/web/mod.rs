//! `clk web`: a front end in the browser, and an HTTP API under it.
//!
//! Like the others, it shows what [`crate::app`] reads and hands it commands. The page is an empty
//! shell, whose script sends the token with each request: for a screen as HTML, or to the API.

mod api;
mod assets;
mod failure;
mod guard;
mod keys;
mod screens;
mod server;
mod shared;

pub use server::Server;
