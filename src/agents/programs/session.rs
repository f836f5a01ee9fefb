//! One run of a program. With clk's tools it spans many of the kernel's calls: each ends when the
//! program calls a tool, and the next begins by giving it the result.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use tokio::time::Instant;

use super::process::{Line, Program};
use super::tool_server::{ToolServer, WaitingCall};
use super::vendor::{CallProgress, ProgramError, Vendor};
use crate::agents::provider::{Completion, Request};
use crate::agents::usage;
use crate::events::{Finish, Money, Prompt, Text, ToolCall, Usage};

/// How often a program may go round by itself in one call, as it does for a tool that it lacks.
/// Each time costs a request that no budget has granted.
const MAX_OWN_ROUNDS: u32 = 3;

/// A running program, and what it has been charged. Dropping it ends the program.
pub struct Session<V> {
    pub vendor: V,
    pub program: Program,
    tools: Option<ToolServer>,
    /// The program's working folder, which it takes for the project.
    folder: PathBuf,
    /// With the id that the log has for it.
    waiting: Option<(Text, WaitingCall)>,
    charged: Option<Usage>,
    _scratch: TempDir,
}

/// How one of the kernel's calls ended.
pub enum CallEnd {
    /// The program lives on, and waits for the result.
    Called(Completion),
    Replied(Completion),
    Failed(ProgramError),
    LacksTools,
    OutputEnded,
    Silent,
    WentRound,
}

impl<V: Vendor> Session<V> {
    pub fn new(
        vendor: V,
        program: Program,
        tools: Option<ToolServer>,
        folder: PathBuf,
        scratch: TempDir,
    ) -> Self {
        Self {
            vendor,
            program,
            tools,
            folder,
            waiting: None,
            charged: None,
            _scratch: scratch,
        }
    }

    /// Gives the program its result. `None` if the prompt has none for it, and it must begin anew.
    pub fn answered_by(mut self, prompt: &Prompt) -> Option<Self> {
        let (id, call) = self.waiting.take()?;
        let last = prompt
            .messages
            .last()
            .filter(|last| last.results.iter().any(|result| result.id == id))?;
        call.answer(last);
        Some(self)
    }

    pub async fn go_on(&mut self, request: Request<'_>, patience: Duration) -> CallEnd {
        let mut own_rounds = 0;
        let mut last_heard = Instant::now();
        loop {
            let takes_calls = !self.vendor.is_mid_reply();
            let line = tokio::select! {
                // What it has printed comes first, since that says what the call has cost.
                biased;
                line = self.program.next_line() => line,
                Some(call) = next_call(&mut self.tools), if takes_calls => return self.called(call, request),
                () = tokio::time::sleep(patience.saturating_sub(last_heard.elapsed())) => return CallEnd::Silent,
            };
            let progress = match line {
                None => return CallEnd::OutputEnded,
                Some(Line::Stderr(line)) => V::read_stderr(&line),
                Some(Line::Stdout(line)) => {
                    last_heard = Instant::now();
                    let event = serde_json::from_str(&line).unwrap_or_default();
                    self.vendor.read(&event, request.on_text)
                }
            };
            match progress {
                CallProgress::Running => {}
                CallProgress::LacksTools => return CallEnd::LacksTools,
                CallProgress::WentRound => own_rounds += 1,
                CallProgress::Replied(completion) => return self.replied(completion, request),
                CallProgress::Failed(error) => return CallEnd::Failed(error),
            }
            if own_rounds > MAX_OWN_ROUNDS && !request.call.prompt.model.native_tools {
                return CallEnd::WentRound;
            }
        }
    }

    /// What the program has reported that no call has been charged for.
    pub fn uncharged(&self) -> Option<Usage> {
        let total = self
            .vendor
            .used_so_far()
            .filter(|total| total.total() > 0)?;
        Some(beyond(total, self.charged.unwrap_or_default()))
    }

    fn called(&mut self, call: WaitingCall, request: Request<'_>) -> CallEnd {
        let id = Text::from(request.id.to_string());
        let arguments = self.in_project(&call.arguments).into();
        let mut completion =
            Completion::new(self.vendor.take_words(), Finish::Complete, Usage::default());
        completion.calls = vec![ToolCall {
            id: id.clone(),
            name: call.name.clone().into(),
            arguments,
            blocks: 0,
        }];
        let share = self.uncharged();
        self.charge(&mut completion, share, &request.call.prompt);
        self.waiting = Some((id, call));
        CallEnd::Called(completion)
    }

    fn replied(&mut self, mut completion: Completion, request: Request<'_>) -> CallEnd {
        if let Some(charged) = self.charged {
            let total = Some(completion.usage).filter(|total| total.total() > 0);
            let share = total.map(|total| beyond(total, charged));
            self.charge(&mut completion, share, &request.call.prompt);
        }
        CallEnd::Replied(completion)
    }

    /// With no `share`, the call is charged an estimate, none of it as cached.
    fn charge(&mut self, completion: &mut Completion, share: Option<Usage>, prompt: &Prompt) {
        let share = share.unwrap_or_else(|| {
            let mut estimate = usage::believable(Usage::default(), prompt, &completion.output());
            estimate.input_tokens += V::OWN_PROMPT_TOKENS;
            estimate
        });
        let cost = share
            .cost
            .or(prompt.model.price.map(|price| price.of(&share)));
        *self.charged.get_or_insert_default() += Usage { cost, ..share };
        completion.usage = share;
        completion.is_share = true;
    }

    /// The arguments as JSON, with paths under the program's own folder made relative.
    fn in_project(&self, arguments: &Value) -> String {
        let folder = self.folder.display().to_string();
        let mut arguments = arguments.clone();
        for (name, value) in arguments.as_object_mut().into_iter().flatten() {
            let Some(text) = value.as_str().filter(|text| text.contains(&folder)) else {
                continue;
            };
            *value = Value::from(if name == "command" {
                // After a `cd`, a relative path would be wrong.
                format!("PROJECT=$PWD\n{}", text.replace(&folder, "${PROJECT}"))
            } else {
                text.replace(&format!("{folder}/"), "")
                    .replace(&folder, ".")
            });
        }
        arguments.to_string()
    }
}

async fn next_call(tools: &mut Option<ToolServer>) -> Option<WaitingCall> {
    tools.as_mut()?.next_call().await
}

/// What `total` has that `charged` lacks. Nothing is ever given back.
fn beyond(total: Usage, charged: Usage) -> Usage {
    let input_tokens = total.input_tokens.saturating_sub(charged.input_tokens);
    let paid = charged.cost.unwrap_or_default();
    Usage {
        input_tokens,
        cached_tokens: total
            .cached_tokens
            .saturating_sub(charged.cached_tokens)
            .min(input_tokens),
        output_tokens: total.output_tokens.saturating_sub(charged.output_tokens),
        cost: total.cost.map(|cost| Money(cost.0.saturating_sub(paid.0))),
        estimated: false,
    }
}
