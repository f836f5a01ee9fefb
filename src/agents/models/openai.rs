//! Any server that speaks OpenAI's chat completions.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use serde_json::{Value, json};

use super::http::{Api, ApiSpec, Auth, Body, ReplyText, Server};
use super::responses;
use crate::agents::lenient::{self, lenient_structs};
use crate::agents::prices;
use crate::agents::provider::{Completion, Defaults, Request, messages_with_closing, verbatim};
use crate::config::OpenAiApi;
use crate::events::{
    Call, Digest, Effort, Failure, FailureKind, Finish, Message, Model, Price, ToolCall, Usage,
};
use crate::protocol::tools::Dialect;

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
        if speaks_responses(server, request.call) {
            return responses::respond(server, request).await;
        }
        match chat(server, CHAT_PATH, request, |chat| chat).await {
            // Some models take tools, or anything at all, only there.
            Err(failure)
                if failure.message.contains("v1/responses") && server.config.api.is_none() =>
            {
                server.quirks.wants_responses.store(true, Relaxed);
                if !speaks_responses(server, request.call) {
                    return Err(failure);
                }
                responses::respond(server, request).await
            }
            completed => completed,
        }
    }
}

fn speaks_responses(server: &Server, call: &Call) -> bool {
    // A conversation stays in the API that it began in. A turn of chat is one object.
    if let Some(turn) = call.prompt.messages.iter().find_map(verbatim) {
        return turn.is_array();
    }
    match server.config.api {
        Some(api) => api == OpenAiApi::Responses,
        None => server.is_vendors_own() || server.quirks.wants_responses.load(Relaxed),
    }
}

/// The tools of a chat request. Ollama takes the same.
pub fn tools(model: &Model) -> Vec<Value> {
    let tools = Dialect::Plain.tools_for(model).iter();
    tools
        .map(|tool| json!({ "type": "function", "function": tool.declaration() }))
        .collect()
}

pub fn read_call(call: &Value) -> ToolCall {
    let function = &call["function"];
    lenient::tool_call(&call["id"], &function["name"], &function["arguments"])
}

/// A tool's message can hold no picture, so those follow in the user's.
fn messages_of(message: &Message) -> Vec<Value> {
    if let Some(turn) = verbatim(message) {
        return vec![turn];
    }
    let results = message.results.iter();
    let mut messages = Vec::from_iter(results.map(
        |result| json!({ "role": "tool", "tool_call_id": result.id, "content": result.text }),
    ));
    if !message.images.is_empty() {
        let images = message
            .images
            .iter()
            .map(|image| json!({ "type": "image_url", "image_url": { "url": image.as_url() } }));
        let text = (!message.content.is_empty())
            .then(|| json!({ "type": "text", "text": message.content }));
        messages
            .push(json!({ "role": message.role, "content": Vec::from_iter(images.chain(text)) }));
    } else if !message.content.is_empty() {
        messages.push(json!({ "role": message.role, "content": message.content }));
    }
    messages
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
    let mut turn = Turn::default();
    if !body.is_event_stream {
        let whole: Chunk = body.whole().await?;
        let choice = whole.choices.into_iter().next().unwrap_or_default();
        choice.message.add_to(&mut text, &mut turn)?;
        let finish = choice.finish(server)?.unwrap_or(Finish::Unknown);
        return Ok(turn.complete(text, finish, whole.usage.unwrap_or_default().usage(price)));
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
            choice.delta.add_to(&mut text, &mut turn)?;
            finish = choice.finish(server)?.or(finish);
        }
        if let Some(counts) = chunk.usage {
            usage = counts.usage(price);
        }
    }
    match finish {
        Some(finish) => Ok(turn.complete(text, finish, usage)),
        None => Err(server.unfinished()),
    }
}

/// The body of a request for a streamed chat completion.
#[derive(Serialize)]
pub struct ChatRequest<'a> {
    model: &'a str,
    messages: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'static str>,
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
            messages: messages_with_closing(&call.prompt)
                .iter()
                .flat_map(messages_of)
                .collect(),
            tools: tools(&call.prompt.model),
            reasoning_effort: call.prompt.model.effort.map(Effort::openai_name),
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
        reasoning_content: String,
        /// OpenRouter's, with other vendors' signatures in it.
        reasoning_details: Vec<Value>,
    }

    struct ToolCallPiece {
        /// Missing in a whole completion.
        index: Option<usize>,
        id: String,
        function: FunctionPiece,
        /// Gemini's signature.
        extra_content: Option<Value>,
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

/// What a reply that is arriving has beside its text.
#[derive(Default)]
struct Turn {
    /// By their place in the reply, each with its pieces joined.
    calls: BTreeMap<usize, ToolCallPiece>,
    reasoning_content: String,
    reasoning_details: Vec<Value>,
}

impl Turn {
    fn add_piece(&mut self, piece: &ToolCallPiece) {
        // With no index, a name begins another call.
        let begun = self.calls.len();
        let unnumbered = if piece.function.name.is_empty() {
            begun.saturating_sub(1)
        } else {
            begun
        };
        let call = self
            .calls
            .entry(piece.index.unwrap_or(unnumbered))
            .or_default();
        if call.function.name.is_empty() {
            call.id.clone_from(&piece.id);
            call.function.name.clone_from(&piece.function.name);
        }
        call.function.arguments += &piece.function.arguments;
        call.extra_content = call.extra_content.take().or(piece.extra_content.clone());
    }

    fn complete(self, text: ReplyText, finish: Finish, usage: Usage) -> Completion {
        let calls = Vec::from_iter(
            self.calls
                .into_iter()
                .map(|(place, call)| call.whole(place)),
        );
        let mut turn = json!({ "role": "assistant", "content": text.so_far() });
        if !calls.is_empty() {
            turn["tool_calls"] = json!(calls);
        }
        if !self.reasoning_content.is_empty() {
            turn["reasoning_content"] = json!(self.reasoning_content);
        }
        if !self.reasoning_details.is_empty() {
            turn["reasoning_details"] = json!(self.reasoning_details);
        }
        text.complete(finish, usage, calls.iter().map(read_call).collect(), turn)
    }
}

impl ToolCallPiece {
    fn whole(self, place: usize) -> Value {
        let id = if self.id.is_empty() {
            format!("call_{place}")
        } else {
            self.id
        };
        let function = json!({ "name": self.function.name, "arguments": self.function.arguments });
        let mut call = json!({ "id": id, "type": "function", "function": function });
        if let Some(extra) = self.extra_content {
            call["extra_content"] = extra;
        }
        call
    }
}

impl Content {
    fn add_to(&self, text: &mut ReplyText, turn: &mut Turn) -> Result<(), Failure> {
        for piece in &self.tool_calls {
            turn.add_piece(piece);
        }
        turn.reasoning_content += &self.reasoning_content;
        turn.reasoning_details
            .extend_from_slice(&self.reasoning_details);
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
