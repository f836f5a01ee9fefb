//! What passes between clk and a model that calls tools, beside text.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::{Bytes, Text};

/// How a model says what it wants done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Acting {
    /// It writes ACTION blocks.
    #[default]
    Text,
    /// It calls tools through its API, and is sent the whole conversation each time.
    ApiCalls,
    /// A program keeps the conversation, calls clk's tools, and waits for each result.
    ProgramCalls,
}

impl Acting {
    pub fn is_text(&self) -> bool {
        *self == Self::Text
    }
}

/// The parts of a reply from a model that has tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    /// The reply's text, less its calls.
    pub said: Text,
    pub calls: Vec<ToolCall>,
    /// The whole turn as JSON in its API's own form, reasoning included. `None` if it cannot be
    /// sent back as it came.
    pub verbatim: Option<Text>,
}

/// One call of a tool, as the model made it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Empty if the API gives its calls none.
    pub id: Text,
    pub name: Text,
    /// JSON, unless the model got that wrong.
    pub arguments: Text,
    /// How many of the reply's blocks it became. The calls' blocks come last, in order.
    pub blocks: usize,
}

/// The answer to a [`ToolCall`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub id: Text,
    pub name: Text,
    pub text: Text,
    pub is_error: bool,
}

/// A picture that an agent has read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    pub media_type: Text,
    /// In Base64. As a [`Text`], it could be spoilt by redaction.
    pub data: Bytes,
}

impl Image {
    /// About the most that a service counts for one, since each scales large ones down.
    pub const TOKENS: u64 = 1600;

    pub fn base64(&self) -> &str {
        str::from_utf8(&self.data).unwrap_or_default()
    }

    pub fn as_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64())
    }
}
