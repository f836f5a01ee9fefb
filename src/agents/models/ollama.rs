//! Ollama, through its own API: the one under `/v1` cuts a long prompt without saying so.

use serde::Serialize;

use super::http::{Api, ApiSpec, Auth, Body, ReplyText, Server};
use crate::agents::lenient::lenient_structs;
use crate::agents::provider::{Completion, Defaults, Request, messages_with_closing};
use crate::config::ProviderConfig;
use crate::events::{Call, Failure, Finish, Message, Usage};

const TEMPERATURE: f64 = 0.2;
/// For when the likeliest answer has already failed.
const TEMPERATURE_AFRESH: f64 = 0.9;

/// The API of `ollama`.
pub struct Ollama;

impl Api for Ollama {
    const SPEC: ApiSpec = ApiSpec {
        endpoint: "http://localhost:11434",
        suffixes: &["/chat", "/v1", "/api"],
        auth: Auth::Bearer,
        // On a CPU, reading the prompt can take many minutes before the first token.
        silence_s: 1800,
    };
    const DEFAULTS: Defaults = Defaults {
        model: None,
        context_tokens: 8192,
        max_output_tokens: 2048,
        free: true,
    };

    async fn list_models(server: &Server) -> Result<Vec<String>, Failure> {
        let response = server.get("/api/tags").await?;
        let list: ModelList = Body::new(server, response).whole().await?;
        let names = list.models.into_iter().filter_map(|model| model.name);
        Ok(names.collect())
    }

    async fn chat(server: &Server, request: Request<'_>) -> Result<Completion, Failure> {
        let chat = ChatRequest::new(request.call, &server.config);
        let mut body = Body::new(server, server.post("/api/chat", &chat, request).await?);
        let mut text = ReplyText::new(server, request);
        while let Some(chunk) = body.next::<Chunk>().await? {
            text.push(&chunk.message.content)?;
            if !chunk.done {
                continue;
            }
            let finish = match chunk.done_reason.as_str() {
                "stop" => Finish::Complete,
                "length" => Finish::Truncated,
                _ => Finish::Unknown,
            };
            let usage = Usage {
                input_tokens: chunk.prompt_eval_count,
                output_tokens: chunk.eval_count,
                ..Usage::default()
            };
            return Ok(text.complete(finish, usage));
        }
        Err(server.unfinished())
    }
}

#[derive(Serialize)]
struct ChatRequest<'a> {
    model: &'a str,
    messages: Vec<Message>,
    stream: bool,
    truncate: bool,
    shift: bool,
    /// Left out, it is on for every model that can think, which then fills a small cap.
    think: bool,
    options: Options,
}

#[derive(Serialize)]
struct Options {
    /// The same for every call, because Ollama reloads the model when it changes.
    num_ctx: u64,
    num_predict: u64,
    temperature: f64,
}

impl<'a> ChatRequest<'a> {
    fn new(call: &'a Call, config: &ProviderConfig) -> Self {
        let usual_temperature = if call.prompt.afresh {
            TEMPERATURE_AFRESH
        } else {
            TEMPERATURE
        };
        Self {
            model: &call.prompt.model.name,
            messages: messages_with_closing(&call.prompt),
            stream: true,
            // With either of these two, a full context silently loses its beginning.
            truncate: false,
            shift: false,
            think: false,
            options: Options {
                num_ctx: config
                    .context_tokens
                    .unwrap_or(Ollama::DEFAULTS.context_tokens),
                num_predict: call.max_output_tokens,
                temperature: config.temperature.unwrap_or(usual_temperature),
            },
        }
    }
}

lenient_structs! {
    struct Chunk {
        message: Delta,
        done: bool,
        done_reason: String,
        prompt_eval_count: u64,
        eval_count: u64,
    }

    struct Delta {
        content: String,
    }

    struct ModelList {
        models: Vec<ListedModel>,
    }

    struct ListedModel {
        name: Option<String>,
    }
}
