//! What every provider takes, gives and implements.

use std::path::Path;

use futures_util::future::BoxFuture;

use super::catalogue::Listing;
use crate::events::settings::ProofMode;
use crate::events::{Call, Failure, Finish, Message, Prompt, RequestId, Usage};

/// One attempt at a logged call, as an agent's actor hands it to a provider.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub id: &'a RequestId,
    pub call: &'a Call,
    /// Where a program's own tools work, if not in the project.
    pub worktree: Option<&'a Path>,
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

/// A model's reply as its provider delivered it, before it is parsed.
#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    pub text: String,
    pub finish: Finish,
    pub usage: Usage,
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

    /// Whether it edits files by itself during a call.
    fn has_native_tools(&self) -> bool {
        false
    }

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
