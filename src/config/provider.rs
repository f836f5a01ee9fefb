//! What can be set for a provider: a block of providers.json.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::suggest::{LIKELY, nearest};
use crate::error::usage;
use crate::events::{Effort, ProviderName};

/// The `type` of a provider. Each kind is also a provider of that name, which needs no block.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProviderKind {
    #[default]
    Shell,
    Openai,
    Ollama,
    Openwebui,
    Claude,
    Codex,
    Gemini,
    Pi,
    Replay,
}

impl ProviderKind {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The vendor's own variables for a key, the strongest first. They serve only the provider
    /// that has the kind's name.
    pub fn key_variables(self) -> &'static [&'static str] {
        match self {
            Self::Openai => &["OPENAI_API_KEY"],
            Self::Claude => &["ANTHROPIC_API_KEY"],
            Self::Codex => &["CODEX_API_KEY"],
            Self::Gemini => &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            Self::Shell | Self::Ollama | Self::Openwebui | Self::Pi | Self::Replay => &[],
        }
    }

    /// A coding agent's program, which has a login of its own.
    pub fn is_program(self) -> bool {
        matches!(self, Self::Claude | Self::Codex | Self::Gemini | Self::Pi)
    }
}

/// Whether `claude`, `codex` and `gemini` run the vendor's program or call its API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Cli,
    #[serde(alias = "apikey")]
    Api,
}

/// Which tools a model is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tools {
    /// clk's actions, as tools that it can call.
    Clk,
    /// None: it writes ACTION blocks.
    Off,
    /// A program's own tools for editing. An API has none, and gets clk's.
    Native,
}

/// Which of OpenAI's two APIs a server is spoken to in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpenAiApi {
    Chat,
    Responses,
}

/// One provider's settings, added up from all sources. What is `None` is left to the defaults of
/// its kind. It holds a key, so it has no `Debug`, and it is never logged.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderConfig {
    #[serde(rename = "type")]
    pub kind: ProviderKind,
    pub description: Option<String>,
    pub endpoint: Option<String>,
    pub api_key: Option<String>,
    pub model: Option<String>,
    pub context_tokens: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub temperature: Option<f64>,
    pub effort: Option<Effort>,
    /// Whether its models can be shown pictures.
    pub vision: Option<bool>,
    pub api: Option<OpenAiApi>,
    /// The longest time for which the provider may send nothing.
    pub timeout_s: Option<u64>,
    pub pricing: Option<Pricing>,
    pub pricing_by_model: Option<BTreeMap<String, Pricing>>,
    /// For a kind that runs a program.
    pub command: Option<String>,
    pub args: Option<Vec<String>>,
    pub mode: Option<Mode>,
    pub tools: Option<Tools>,
    /// Which of pi's own providers `api_key` is for.
    pub key_type: Option<String>,
    /// The recording that `replay` serves.
    pub log: Option<PathBuf>,
}

/// The price that the user set for a thousand tokens.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = r#"{"input_per_1k": DOLLARS, "output_per_1k": DOLLARS}"#
)]
pub struct Pricing {
    pub input_per_1k: Dollars,
    pub cached_input_per_1k: Option<Dollars>,
    pub output_per_1k: Dollars,
}

/// An amount of US dollars, given as any JSON number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "Number")]
pub struct Dollars(pub f64);

impl From<Number> for Dollars {
    fn from(number: Number) -> Self {
        Self(number.as_f64().unwrap_or_default())
    }
}

/// The error for a name that no provider has. `context` follows the name in the message.
pub fn unknown_provider<'a>(
    name: &str,
    context: &str,
    known: impl Iterator<Item = &'a ProviderName>,
) -> anyhow::Error {
    let known: Vec<&str> = known.map(|name| &**name).collect();
    let mut hint = format!("`clk providers` describes {}", known.join(", "));
    if let Some(meant) = nearest(name, known.into_iter(), LIKELY) {
        hint = format!("did you mean `{meant}`? {hint}");
    }
    let message = format!("unknown provider `{}`{context}", name.escape_debug());
    usage(message, hint)
}
