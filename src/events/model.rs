//! A model call: what goes in, what comes out and what it costs.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::blocks::Block;
use super::files::FileVersion;
use super::ids::{ProviderName, RelPath, Time};
use super::text::Text;
use super::tools::{Acting, Image, ToolResult, ToolUse};

/// Whose words a [`Message`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    System,
    User,
    Assistant,
}

/// One message of a conversation with a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Speaker,
    pub content: Text,
    /// An assistant's turn as its API gave it, which is sent in place of `content`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verbatim: Option<Text>,
    /// The answers to the calls of the turn before. They come before `content`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<ToolResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Message {
    pub fn new(role: Speaker, content: impl Into<Text>) -> Self {
        Self {
            role,
            content: content.into(),
            verbatim: None,
            results: Vec::new(),
            images: Vec::new(),
        }
    }

    /// Its results and its content.
    pub fn as_text(&self) -> String {
        let results = self.results.iter().map(|result| &*result.text);
        let parts = results
            .chain([&*self.content])
            .filter(|part| !part.is_empty());
        Vec::from_iter(parts).join("\n\n")
    }

    pub fn estimated_tokens(&self) -> u64 {
        const TOKENS_PER_MESSAGE: u64 = 4;
        let sent = self.verbatim.as_ref().unwrap_or(&self.content);
        let texts = self.results.iter().map(|result| &result.text).chain([sent]);
        let of_texts: u64 = texts.map(|text| estimate_tokens(text)).sum();
        of_texts + self.images.len() as u64 * Image::TOKENS + TOKENS_PER_MESSAGE
    }
}

/// All that a model is sent in one call. The prompter builds it, and the budget then weighs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub messages: Vec<Message>,
    /// The task and its context. Later turns repeat it unchanged, so that provider caches hit.
    pub opening: Text,
    /// The files that this prompt shows for the first time.
    pub shown: Vec<FileVersion>,
    /// The files that earlier turns quoted, and that this prompt has no room for in full.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cut: Vec<RelPath>,
    pub model: Model,
    /// It leaves out replies that the model kept repeating, and another answer is wanted.
    pub afresh: bool,
    /// What changes from turn to turn, such as the time. It follows the last message, and no later
    /// prompt repeats it, so it must lie outside what a provider caches.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub closing: Text,
}

impl Prompt {
    /// Errs on the high side: code and non-Latin text take about three bytes a token.
    pub const BYTES_PER_TOKEN: u64 = 3;

    pub fn estimated_tokens(&self) -> u64 {
        /// For the definitions of the tools, and what the service says of them.
        const TOKENS_OF_TOOLS: u64 = 1200;
        let of_tools = if self.model.acting.is_text() {
            0
        } else {
            TOKENS_OF_TOOLS
        };
        let of_messages: u64 = self.messages.iter().map(Message::estimated_tokens).sum();
        of_tools + of_messages + estimate_tokens(&self.closing)
    }
}

pub fn estimate_tokens(text: &str) -> u64 {
    (text.len() as u64).div_ceil(Prompt::BYTES_PER_TOKEN)
}

/// The model that a call goes to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub provider: ProviderName,
    pub name: Text,
    pub context_tokens: u64,
    pub max_output_tokens: u64,
    /// `None` is unknown, which is not free.
    pub price: Option<Price>,
    /// The provider edits files by itself, so the call needs the tree.
    pub native_tools: bool,
    #[serde(default, skip_serializing_if = "Acting::is_text")]
    pub acting: Acting,
    /// `None` leaves it to the provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sees_images: bool,
}

/// How hard a model is to think before it answers. No model takes every level.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effort {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Effort {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// OpenAI has another word for none at all.
    pub fn openai_name(self) -> &'static str {
        if self == Self::Off {
            "none"
        } else {
            self.name()
        }
    }
}

impl Model {
    /// A small model follows examples rather than rules, and copies what it sees. Its context stands for its size.
    pub fn is_small(&self) -> bool {
        self.context_tokens <= 16_384
    }
}

/// What a million tokens cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub input: Money,
    pub cached_input: Money,
    pub output: Money,
}

impl Price {
    pub fn of(&self, usage: &Usage) -> Money {
        let fresh = usage.input_tokens.saturating_sub(usage.cached_tokens);
        let parts = [
            (fresh, self.input),
            (usage.cached_tokens, self.cached_input),
            (usage.output_tokens, self.output),
        ];
        let total: u128 = parts
            .iter()
            .map(|(tokens, rate)| u128::from(*tokens) * u128::from(rate.0))
            .sum();
        Money(u64::try_from(total.div_ceil(1_000_000)).unwrap_or(u64::MAX))
    }
}

/// Millionths of a US dollar, so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Money(pub u64);

impl Money {
    pub fn from_dollars(dollars: f64) -> Self {
        Self((dollars * 1e6).round() as u64)
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        if let Some(cost) = other.cost {
            *self.cost.get_or_insert_default() += cost;
        }
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.saturating_add(other.0);
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if self.0.is_multiple_of(10_000) || self.0 >= 1_000_000 {
            2
        } else {
            4
        };
        f.pad(&format!("${:.digits$}", self.dollars()))
    }
}

/// The tokens that one call used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Cached tokens included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    /// Only when the provider knows better than the price table.
    pub cost: Option<Money>,
    /// The provider reported no counts, so these are clk's.
    pub estimated: bool,
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

/// Whether a reply is all that the model meant to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    Complete,
    /// Cut off by the output cap.
    Truncated,
    /// The provider cannot tell the two apart, so every block must be closed.
    Unknown,
}

/// A model's answer, logged with what the parser found in it. It is paid for exactly once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: Text,
    pub finish: Finish,
    pub usage: Usage,
    pub blocks: Vec<Block>,
    /// What the reply says outside its blocks and its reasoning.
    pub prose: Text,
    /// Why the reply is malformed, in words for its author. Nothing of such a reply is applied.
    pub faults: Vec<Text>,
    /// Set if the model had tools. `text` shows the calls as ACTION blocks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_use: Option<ToolUse>,
}

impl Reply {
    pub fn has_calls(&self) -> bool {
        self.tool_use
            .as_ref()
            .is_some_and(|used| !used.calls.is_empty())
    }
}

/// Why a call gave no reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// The provider's words and, where the owner must act, the fix.
    pub message: Text,
    /// When the provider asked to be tried again.
    pub retry_at: Option<Time>,
    /// Set if the model had worked on the call, whatever its kind says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bill: Option<Bill>,
}

/// What a call that gave no reply has cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bill {
    Reported(Usage),
    /// As much as was reserved for it.
    Unknown,
}

/// The ways in which a call can fail. The kernel retries each in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// A bad key, a missing program, an unknown model, no credit: only the owner can mend it.
    Setup,
    /// The provider will not take this request, but may take another.
    Refused,
    RateLimit,
    /// A subscription's window is used up until `retry_at`.
    UsageWindow,
    /// A server error, or no connection.
    Overload,
    ContextOverflow,
    EmptyReply,
    CutStream,
    Silence,
    /// In flight when clk or the agent's actor died.
    Lost,
}

impl FailureKind {
    /// Whether the provider may have billed the call.
    pub fn may_be_billed(self) -> bool {
        matches!(
            self,
            Self::EmptyReply | Self::CutStream | Self::Silence | Self::Lost
        )
    }
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<Text>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_at: None,
            bill: None,
        }
    }

    /// Whether the model used up an output cap of this size without answering.
    pub fn has_filled(&self, cap: u64) -> bool {
        matches!(self.bill, Some(Bill::Reported(usage)) if usage.output_tokens >= cap)
    }

    pub fn billed(self, bill: Bill) -> Self {
        let bill = Some(bill);
        Self { bill, ..self }
    }
}
