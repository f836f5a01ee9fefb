//! What the kernel makes of a reply, or of a call that gave none.
//!
//! These are logged, so that a log means the same whatever a later clk would have decided.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::blocks::{FileAction, QaVerdict, Signal};
use super::ids::{ProviderName, Time};
use super::text::Text;

/// What is to be done about a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyPlan {
    /// In order. A step that fails skips the rest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Why nothing of the reply is applied. A plan with faults holds nothing else.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Text>,
    /// Why some of its actions were left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Claim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<QaVerdict>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<(Signal, Text)>,
}

/// One part of carrying out a reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    /// Rule on its posts and proposals.
    Rule,
    /// File actions that came one after another. All of them happen, or none.
    Files(Vec<FileAction>),
    Read {
        path: Text,
        lines: Option<(u32, u32)>,
    },
    Search {
        pattern: Text,
        path: Option<Text>,
    },
    Run(Text),
    Start(Text),
}

/// What an agent says of its own task. It ends the turn, and proves nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Claim {
    Done,
    Blocked(Text),
}

/// How a failed call is tried again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Retry {
    /// The failure was clk's own, and does not count against the provider.
    AtOnce,
    /// After a back-off. The failure counts towards giving up.
    NotBefore(Time),
    /// The prompt did not fit the model's context.
    WithSmallerPrompt,
    /// The provider is at its usage limit. Until it resets, every task turns to a fallback or waits.
    AfterReset { provider: ProviderName, until: Time },
}
