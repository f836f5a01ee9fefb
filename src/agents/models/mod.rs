//! Providers that only answer: HTTP APIs, and the two stand-ins for a model, `shell` and `replay`.

pub mod anthropic;
pub mod google;
mod http;
mod ollama;
pub mod openai;
mod openwebui;
mod replay;
mod responses;
mod shell;
#[cfg(test)]
mod tests;

pub use self::anthropic::Anthropic;
pub use self::google::Google;
pub use self::http::{HttpProvider, without_suffixes};
pub use self::ollama::Ollama;
pub use self::openai::OpenAi;
pub use self::openwebui::OpenWebUi;
pub use self::replay::Replay;
pub use self::shell::Shell;
