//! What every provider takes, gives and implements.

use std::path::Path;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::catalogue::Listing;
use crate::config::Tools;
use crate::events::settings::ProofMode;
use crate::events::{Call, Failure, Finish, Message, Prompt, RequestId, TaskId, ToolCall, Usage};
use crate::workspace::paths::RunDir;

/// One attempt at a logged call, as an agent's actor hands it to a provider.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub id: &'a RequestId,
    pub call: &'a Call,
    /// Where a program's own tools work, if not in the owner's checkout.
    pub worktree: Option<&'a Path>,
    /// `None` for a call that belongs to no run.
    pub run: Option<&'a RunDir>,
    /// Gets the reply piece by piece, as it arrives.
    pub on_text: &'a (dyn Fn(&str) + Send + Sync),
}

/// The whole prompt as messages: its closing is added to the last of them.
pub fn messages_with_closing(prompt: &Prompt) -> Vec<Message> {
    let mut messages = prompt.messages.clone();
    if let Some(last) = messages.last_mut() {
        last.content = format!("{}{}", last.content, prompt.closing).into();
    }
    messages
}

/// An assistant's turn as its API gave it.
pub fn verbatim(message: &Message) -> Option<Value> {
    serde_json::from_str(message.verbatim.as_ref()?).ok()
}

/// A model's reply as its provider delivered it, before it is parsed.
#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    pub text: String,
    pub finish: Finish,
    pub usage: Usage,
    pub calls: Vec<ToolCall>,
    /// What to send back as this turn, if the model has tools.
    pub verbatim: Option<Value>,
    /// Whether `usage` is this call's share of a program's running total, which may be nothing.
    pub is_share: bool,
}

impl Completion {
    pub fn new(text: impl Into<String>, finish: Finish, usage: Usage) -> Self {
        Self {
            text: text.into(),
            finish,
            usage,
            calls: Vec::new(),
            verbatim: None,
            is_share: false,
        }
    }

    /// All that the model has written.
    pub fn output(&self) -> String {
        let arguments = self.calls.iter().map(|call| &*call.arguments);
        [self.text.as_str()].into_iter().chain(arguments).collect()
    }
}

/// One configured way to reach a model. It is made once, and serves many calls at a time.
pub trait Provider: Send + Sync {
    fn defaults(&self) -> Defaults;

    /// Where its replies come from, for `clk providers`.
    fn endpoint(&self) -> Option<String> {
        None
    }

    /// The error says what is missing, apart from a model's name, and how to supply it.
    fn check_ready(&self) -> Result<(), String> {
        Ok(())
    }

    /// Set if its replies were given in a run of this mode, and so fit no other.
    fn proof_mode(&self) -> Option<ProofMode> {
        None
    }

    /// What its models are given, by the user's choice or else by default.
    fn tools(&self) -> Tools {
        Tools::Off
    }

    /// Whether its models can be shown pictures, unless the user says otherwise.
    fn sees_images(&self) -> bool {
        false
    }

    /// Ends whatever it keeps between the calls of a task.
    fn release(&self, _task: &TaskId) {}

    fn list_models(&self) -> BoxFuture<'_, Result<Vec<String>, Failure>> {
        let own_model = self.defaults().model.map(str::to_owned);
        Box::pin(async { Ok(Vec::from_iter(own_model)) })
    }

    /// The counts in `usage` are left at zero if the provider reports none.
    fn complete<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Completion, Failure>>;
}

/// What holds for a kind of provider unless the user says otherwise.
#[derive(Clone, Copy)]
pub struct Defaults {
    pub model: Option<&'static str>,
    pub context_tokens: u64,
    pub max_output_tokens: u64,
    /// Calls cost nothing, whatever the model's name.
    pub free: bool,
}

impl Defaults {
    pub(super) fn for_listed(self, listing: &Listing) -> Self {
        let wanted = if listing.reasons {
            Self::REASONING
        } else {
            Self::HOSTED
        };
        Self {
            context_tokens: listing.context_tokens,
            max_output_tokens: wanted.max_output_tokens.min(listing.max_output_tokens),
            ..self
        }
    }
    pub const HOSTED: Self = Self {
        model: None,
        context_tokens: 128_000,
        max_output_tokens: 8192,
        free: false,
    };

    /// Thinking counts against the output cap, so the cap is higher.
    pub const REASONING: Self = Self {
        context_tokens: 200_000,
        max_output_tokens: 32_000,
        ..Self::HOSTED
    };
}
