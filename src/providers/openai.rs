//! Any server that speaks OpenAI's chat completions.

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{
    Completion, Defaults, Provider, Request,
    http::{Answer, Server},
};
use crate::{
    config::{Env, ProviderConfig, provider_variable},
    events::{Failure, FailureKind, Finish, Money, ProviderName, Usage},
};

const ENDPOINT: &str = "https://api.openai.com/v1";
/// A reasoning model sends nothing while it thinks.
const SILENCE_S: u64 = 600;

pub struct OpenAi {
    server: Server,
    temperature: Option<f64>,
}

/// What the chunks have said so far, beside text.
#[derive(Default)]
struct Progress {
    finish: Option<Finish>,
    usage: Usage,
}

impl OpenAi {
    pub fn new(name: &ProviderName, block: &ProviderConfig, env: &Env) -> anyhow::Result<Self> {
        Ok(Self { server: Server::new(name, block, env, ENDPOINT, SILENCE_S)?, temperature: block.temperature })
    }

    fn is_openai_itself(&self) -> bool {
        self.server.base.host_str() == Some("api.openai.com")
    }

    pub(super) fn body(&self, Request { call, .. }: Request<'_>) -> Value {
        let mut body = json!({
            "model": call.prompt.model.name,
            "messages": call.prompt.messages,
            "stream": true,
            "stream_options": { "include_usage": true },
        });
        // OpenAI's newer models refuse the old name, and other servers ignore the new one.
        let cap = if self.is_openai_itself() { "max_completion_tokens" } else { "max_tokens" };
        body[cap] = json!(call.max_output_tokens);
        if let Some(temperature) = self.temperature {
            body["temperature"] = json!(temperature);
        }
        body
    }

    async fn chat(&self, request: Request<'_>) -> Result<Completion, Failure> {
        let mut answer = self.server.post("/chat/completions", &self.body(request), request).await?;
        let mut progress = Progress::default();
        if !answer.is_event_stream {
            let whole = answer.whole().await?;
            self.take_in(&whole, "message", &mut answer, &mut progress, request)?;
            progress.finish.get_or_insert(Finish::Unknown);
        }
        while answer.is_event_stream {
            match answer.next().await {
                Ok(Some(chunk)) => self.take_in(&chunk, "delta", &mut answer, &mut progress, request)?,
                Err(failure) if progress.finish.is_none() => return Err(failure),
                // After the finish only the usage can be lost, and the reply is paid for.
                Ok(None) | Err(_) => break,
            }
        }
        let finish = progress.finish.ok_or_else(|| answer.unfinished())?;
        Ok(Completion { text: answer.text, finish, usage: progress.usage })
    }

    fn take_in(
        &self,
        chunk: &Value,
        part: &str,
        answer: &mut Answer<'_>,
        progress: &mut Progress,
        request: Request<'_>,
    ) -> Result<(), Failure> {
        let choice = &chunk["choices"][0];
        answer.append(choice[part]["content"].as_str().unwrap_or_default(), request)?;
        if chunk["usage"].is_object() {
            progress.usage = usage(&chunk["usage"]);
        }
        progress.finish = match choice["finish_reason"].as_str() {
            None | Some("") => progress.finish,
            Some("stop") => Some(Finish::Complete),
            Some("length") => Some(Finish::Truncated),
            Some("content_filter") => return Err(self.server.failure(FailureKind::Refused, "filtered the reply")),
            Some("error") => return Err(answer.unfinished()),
            Some(_) => Some(Finish::Unknown),
        };
        Ok(())
    }
}

fn usage(reported: &Value) -> Usage {
    let count = |value: &Value| value.as_u64().unwrap_or_default();
    let input_tokens = count(&reported["prompt_tokens"]);
    // Some servers count reasoning in the total only.
    let beyond_input = count(&reported["total_tokens"]).saturating_sub(input_tokens);
    Usage {
        input_tokens,
        cached_tokens: count(&reported["prompt_tokens_details"]["cached_tokens"]).min(input_tokens),
        output_tokens: count(&reported["completion_tokens"]).max(beyond_input),
        cost: reported["cost"].as_f64().filter(|cost| *cost >= 0.0).map(Money::from_dollars),
        estimated: false,
    }
}

impl Provider for OpenAi {
    fn defaults(&self) -> Defaults {
        Defaults::HOSTED
    }

    fn endpoint(&self) -> Option<String> {
        Some(self.server.base.to_string())
    }

    fn ready(&self) -> Result<(), String> {
        if self.server.key.is_some() || !self.is_openai_itself() {
            return Ok(());
        }
        let name = &self.server.name;
        let [key, endpoint] = ["api_key", "endpoint"].map(|field| provider_variable(name, field));
        Err(format!("provider `{name}` has no key: set {key}, or {endpoint} for a server of your own"))
    }

    fn complete<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(self.chat(request))
    }
}
