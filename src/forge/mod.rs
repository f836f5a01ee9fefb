//! Issues and pull requests on GitHub, GitLab and Gitea.

mod api;
mod client;
mod github;
mod gitlab;
mod remote;
mod service;

pub use api::{Draft, RequestState};
pub use client::Patience;
pub use service::Forge;
