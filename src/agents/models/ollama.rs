//! Ollama, through its own API: the one under `/v1` cuts a long prompt without saying so.

use serde::Serialize;
use serde_json::{Value, json};

use super::http::{Api, ApiSpec, Auth, Body, ReplyText, Server};
use super::openai;
use crate::agents::lenient::lenient_structs;
use crate::agents::provider::{Completion, Defaults, Request, messages_with_closing, verbatim};
use crate::config::ProviderConfig;
use crate::events::{Call, Effort, Failure, Finish, Image, Message, Model, Usage};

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
        let (mut thinking, mut calls) = (String::new(), Vec::new());
        while let Some(chunk) = body.next::<Chunk>().await? {
            text.push(&chunk.message.content)?;
            thinking += &chunk.message.thinking;
            calls.extend(chunk.message.tool_calls);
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
            if calls.is_empty() && !request.call.prompt.model.acting.is_text() {
                calls = untagged_calls(text.so_far());
                if !calls.is_empty() {
                    text = ReplyText::new(server, request);
                }
            }
            let turn = json!({ "role": "assistant", "content": text.so_far(), "thinking": thinking, "tool_calls": calls });
            return Ok(text.complete(
                finish,
                usage,
                calls.iter().map(openai::read_call).collect(),
                turn,
            ));
        }
        Err(server.unfinished())
    }
}

#[derive(Serialize)]
struct ChatRequest<'a> {
    model: &'a str,
    messages: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Value>,
    stream: bool,
    truncate: bool,
    shift: bool,
    /// Left out, it is on for every model that can think, which then fills a small cap.
    think: Value,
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
            messages: messages_with_closing(&call.prompt)
                .iter()
                .flat_map(messages_of)
                .collect(),
            tools: openai::tools(&call.prompt.model),
            stream: true,
            // With either of these two, a full context silently loses its beginning.
            truncate: false,
            shift: false,
            think: think(&call.prompt.model),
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

/// A small model may leave out the tags by which Ollama knows a call. Empty unless the reply
/// begins with one.
fn untagged_calls(reply: &str) -> Vec<Value> {
    let json = reply.trim_start().trim_start_matches("```json");
    let values = serde_json::Deserializer::from_str(json)
        .into_iter::<Value>()
        .map_while(Result::ok);
    let calls = values.take_while(|call| call["name"].is_string() && call["arguments"].is_object());
    calls.map(|call| json!({ "function": call })).collect()
}

/// Only gpt-oss takes a level.
fn think(model: &Model) -> Value {
    match model.effort {
        None | Some(Effort::Off) => json!(false),
        Some(effort) if model.name.starts_with("gpt-oss") => {
            json!(effort.clamp(Effort::Low, Effort::High))
        }
        Some(_) => json!(true),
    }
}

fn messages_of(message: &Message) -> Vec<Value> {
    if let Some(turn) = verbatim(message) {
        return vec![turn];
    }
    let results = message.results.iter();
    let mut messages =
        Vec::from_iter(results.map(
            |result| json!({ "role": "tool", "tool_name": result.name, "content": result.text }),
        ));
    let mut own = json!({ "role": message.role, "content": message.content });
    if !message.images.is_empty() {
        own["images"] = message.images.iter().map(Image::base64).collect();
    }
    if !message.content.is_empty() || !message.images.is_empty() {
        messages.push(own);
    }
    messages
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
        thinking: String,
        tool_calls: Vec<Value>,
    }

    struct ModelList {
        models: Vec<ListedModel>,
    }

    struct ListedModel {
        name: Option<String>,
    }
}
