//! Any server that speaks OpenAI's chat completions.

use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use serde_json::Value;

use super::tool_calls::ToolCalls;
use crate::agents::prices;

use super::http::{Api, ApiSpec, Auth, Body, ReplyText, Server};
use crate::agents::lenient::{self, lenient_structs};
use crate::agents::provider::{Completion, Defaults, Request, messages_with_closing};
use crate::events::{Call, Digest, Failure, FailureKind, Finish, Message, Price, Usage};

pub const CHAT_PATH: &str = "/chat/completions";

/// The API of `openai`, and of `codex` with `mode: api`.
pub struct OpenAi;

impl Api for OpenAi {
    const SPEC: ApiSpec = ApiSpec {
        endpoint: "https://api.openai.com/v1",
        suffixes: &[CHAT_PATH],
        auth: Auth::Bearer,
        // A reasoning model sends nothing while it thinks.
        silence_s: 600,
    };
    const DEFAULTS: Defaults = Defaults::HOSTED;

    async fn list_models(server: &Server) -> Result<Vec<String>, Failure> {
        list_models(server, "/models").await
    }

    async fn chat(server: &Server, request: Request<'_>) -> Result<Completion, Failure> {
        chat(server, CHAT_PATH, request, |chat| chat).await
    }
}

/// Posts what `body` makes of the request. A server that refuses the name of a field is asked again
/// at once in its own way, which costs nothing.
pub async fn chat<'a, B: Serialize + Sync>(
    server: &Server,
    path: &str,
    request: Request<'a>,
    body: impl Fn(ChatRequest<'a>) -> B,
) -> Result<Completion, Failure> {
    loop {
        let chat = ChatRequest::new(server, request.call);
        let (has_old_cap, has_options) = (
            matches!(chat.cap, OutputCap::MaxTokens(_)),
            chat.stream_options.is_some(),
        );
        let failure = match server.post(path, &body(chat), request).await {
            Ok(response) => return read_reply(server, Body::new(server, response), request).await,
            Err(failure) => failure,
        };
        let names =
            |field: &str| failure.kind == FailureKind::Refused && failure.message.contains(field);
        if has_old_cap && names("max_completion_tokens") {
            server
                .quirks
                .wants_max_completion_tokens
                .store(true, Relaxed);
        } else if has_options && names("stream_options") {
            server.quirks.refuses_stream_options.store(true, Relaxed);
        } else {
            return Err(failure);
        }
    }
}

/// Reads a list of models in OpenAI's shape, which other APIs have copied.
pub async fn list_models(server: &Server, path: &str) -> Result<Vec<String>, Failure> {
    let list: ModelList = Body::new(server, server.get(path).await?).whole().await?;
    Ok(list.data.into_iter().filter_map(|model| model.id).collect())
}

/// Reads a stream of chunks, or the one completion that a server which cannot stream sends.
async fn read_reply(
    server: &Server,
    mut body: Body<'_>,
    request: Request<'_>,
) -> Result<Completion, Failure> {
    let mut text = ReplyText::new(server, request);
    let price = request.call.prompt.model.price;
    let mut calls = ToolCalls::default();
    if !body.is_event_stream {
        let whole: Chunk = body.whole().await?;
        let choice = whole.choices.into_iter().next().unwrap_or_default();
        choice.message.add_to(&mut text, &mut calls)?;
        text.push(&calls.as_actions())?;
        let finish = choice.finish(server)?.unwrap_or(Finish::Unknown);
        return Ok(text.complete(finish, whole.usage.unwrap_or_default().usage(price)));
    }

    let mut finish = None;
    let mut usage = Usage::default();
    loop {
        let chunk: Chunk = match body.next().await {
            Ok(Some(chunk)) => chunk,
            Ok(None) => break,
            // After the finish only the usage can be lost, and the reply is paid for.
            Err(_) if finish.is_some() => break,
            Err(failure) => return Err(failure),
        };
        if let Some(choice) = chunk.choices.first() {
            choice.delta.add_to(&mut text, &mut calls)?;
            finish = choice.finish(server)?.or(finish);
        }
        if let Some(counts) = chunk.usage {
            usage = counts.usage(price);
        }
    }
    text.push(&calls.as_actions())?;
    match finish {
        Some(finish) => Ok(text.complete(finish, usage)),
        None => Err(server.unfinished()),
    }
}

/// The body of a request for a streamed chat completion.
#[derive(Serialize)]
pub struct ChatRequest<'a> {
    model: &'a str,
    messages: Vec<Message>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(flatten)]
    cap: OutputCap,
    /// Caching is automatic. The key sends a task's turns to the machine that holds their prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

/// OpenAI's newer models refuse the old name, and other servers ignore the new one.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum OutputCap {
    MaxTokens(u64),
    MaxCompletionTokens(u64),
}

impl<'a> ChatRequest<'a> {
    pub fn new(server: &Server, call: &'a Call) -> Self {
        let mut request = Self {
            model: &call.prompt.model.name,
            messages: messages_with_closing(&call.prompt),
            stream: true,
            stream_options: Some(StreamOptions {
                include_usage: true,
            })
            .filter(|_| !server.quirks.refuses_stream_options.load(Relaxed)),
            cap: OutputCap::MaxTokens(call.max_output_tokens),
            prompt_cache_key: None,
            temperature: server.config.temperature,
        };
        if server.is_vendors_own() || server.quirks.wants_max_completion_tokens.load(Relaxed) {
            request.cap = OutputCap::MaxCompletionTokens(call.max_output_tokens);
        }
        if server.is_vendors_own() {
            request.prompt_cache_key = Some(Digest::of(&*call.prompt.opening));
        }
        request
    }
}

lenient_structs! {
    /// A piece of a stream, or a whole completion.
    struct Chunk {
        choices: Vec<Choice>,
        usage: Option<TokenCounts>,
    }

    struct Choice {
        /// In a stream.
        delta: Content,
        /// In a whole completion.
        message: Content,
        finish_reason: String,
    }

    struct Content {
        /// A text, or a list of parts.
        content: Value,
        tool_calls: Vec<ToolCallPiece>,
    }

    struct ToolCallPiece {
        /// Missing in a whole completion.
        index: Option<usize>,
        function: FunctionPiece,
    }

    struct FunctionPiece {
        name: String,
        arguments: String,
    }

    struct TokenCounts {
        prompt_tokens: u64,
        prompt_tokens_details: PromptDetails,
        completion_tokens: u64,
        total_tokens: u64,
        /// In US dollars. Gateways add it.
        cost: Option<f64>,
    }

    struct PromptDetails {
        cached_tokens: u64,
        cache_write_tokens: u64,
    }

    struct ModelList {
        data: Vec<ListedModel>,
    }

    struct ListedModel {
        id: Option<String>,
    }
}

impl Content {
    fn add_to(&self, text: &mut ReplyText, calls: &mut ToolCalls) -> Result<(), Failure> {
        for (position, piece) in self.tool_calls.iter().enumerate() {
            let FunctionPiece { name, arguments } = &piece.function;
            calls.add(piece.index.unwrap_or(position), name, arguments);
        }
        text.push(lenient::text(&self.content))?;
        let parts = lenient::items(&self.content).iter();
        parts
            .filter(|part| part["type"] == "text")
            .try_for_each(|part| text.push(lenient::text(&part["text"])))
    }
}

impl Choice {
    /// How the reply ended, if this choice says so.
    fn finish(&self, server: &Server) -> Result<Option<Finish>, Failure> {
        match self.finish_reason.as_str() {
            "" => Ok(None),
            "stop" | "tool_calls" => Ok(Some(Finish::Complete)),
            "length" => Ok(Some(Finish::Truncated)),
            "content_filter" => Err(server.withheld("filtered the reply")),
            "error" => Err(server.unfinished()),
            _ => Ok(Some(Finish::Unknown)),
        }
    }
}

impl TokenCounts {
    fn usage(&self, price: Option<Price>) -> Usage {
        let input_tokens = self.prompt_tokens;
        // Some servers count reasoning in the total only.
        let beyond_input = self.total_tokens.saturating_sub(input_tokens);
        let mut usage = Usage {
            input_tokens,
            cached_tokens: self.prompt_tokens_details.cached_tokens.min(input_tokens),
            output_tokens: self.completion_tokens.max(beyond_input),
            cost: lenient::cost(self.cost),
            estimated: false,
        };
        let written = self.prompt_tokens_details.cache_write_tokens;
        if usage.cost.is_none() && written > 0 {
            usage.cost = price.map(|price| prices::with_cache_writes(&price, &usage, written));
        }
        usage
    }
}
