//! Settings, providers and secrets, gathered from flags, variables and files.
//!
//! [`Config::load`] reads every source into layers, checks each value, and adds them up.
//! docs/configuration.md gives the order of the sources.

mod files;
mod json;
mod key;
mod layers;
mod loaded;
mod near_misses;
mod original;
mod provider;
mod ray;
mod resolve;
mod secrets;
mod source;
mod suggest;
#[cfg(test)]
mod tests;
mod trust;
mod value;
mod value_type;
mod variables;
mod write;

pub use self::loaded::{Config, overridden};
pub use self::provider::{Mode, OpenAiApi, ProviderConfig, ProviderKind, Tools, unknown_provider};
pub use self::secrets::SHORTEST_SECRET;
pub use self::source::{Env, Override, Scope};
pub use self::trust::trust;
pub use self::variables::provider_variable;
pub use self::write::{set, starter_files};
