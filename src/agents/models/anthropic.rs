//! Anthropic's Messages API.
//!
//! Its cache stores a prefix only where a request marks one, with at most four marks. It reads the
//! longest stored prefix that ends within twenty blocks before a mark. So a mark is worth its
//! surcharge only on a block that a later request repeats exactly.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::http::{Api, ApiSpec, Auth, Body, ReplyText, Server};
use super::openai;
use crate::agents::lenient::{self, lenient_structs};
use crate::agents::prices;
use crate::agents::provider::{Completion, Defaults, Request, verbatim};
use crate::events::{Call, Effort, Failure, Finish, Message, Speaker, ToolCall, Usage};
use crate::protocol::tools::{Dialect, Tool};

/// An endpoint may be given with or without these.
pub const SUFFIXES: &[&str] = &["/messages", "/v1"];

/// The API of `claude` with `mode: api`.
pub struct Anthropic;

impl Api for Anthropic {
    const SPEC: ApiSpec = ApiSpec {
        endpoint: "https://api.anthropic.com",
        suffixes: SUFFIXES,
        auth: Auth::Header {
            name: "x-api-key",
            others: &[("anthropic-version", "2023-06-01")],
        },
        silence_s: 600,
    };
    const DEFAULTS: Defaults = Defaults::REASONING;
    const SEES_IMAGES: bool = true;

    async fn list_models(server: &Server) -> Result<Vec<String>, Failure> {
        openai::list_models(server, "/v1/models?limit=1000").await
    }

    async fn chat(server: &Server, request: Request<'_>) -> Result<Completion, Failure> {
        let messages = MessagesRequest::new(request.call, server.config.temperature);
        let response = server.post("/v1/messages", &messages, request).await?;
        let mut body = Body::new(server, response);
        let mut text = ReplyText::new(server, request);
        let mut counts = TokenCounts::default();
        let mut turn = Turn::default();
        while let Some(event) = body.next::<StreamEvent>().await? {
            text.push(&event.delta.text)?;
            counts.update(&event);
            turn.add(&event);
            let finish = match event.delta.stop_reason.as_deref() {
                None => continue,
                Some("refusal") => {
                    return Err(server.withheld("declined the request"));
                }
                Some(reason) => finish(reason),
            };
            let mut usage = counts.usage();
            let price = request.call.prompt.model.price;
            let written = counts.cache_creation_input_tokens;
            usage.cost = price.map(|price| prices::with_cache_writes(&price, &usage, written));
            return Ok(text.complete(finish, usage, turn.calls(), turn.into_content()));
        }
        Err(server.unfinished())
    }
}

#[derive(Serialize)]
struct MessagesRequest<'a> {
    model: &'a str,
    max_tokens: u64,
    system: Vec<Value>,
    messages: Vec<BlockMessage>,
    stream: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
}

#[derive(Serialize)]
struct BlockMessage {
    role: Speaker,
    content: Vec<Value>,
}

impl<'a> MessagesRequest<'a> {
    fn new(call: &'a Call, temperature: Option<f64>) -> Self {
        let prompt = &call.prompt;
        let mut system = Vec::new();
        let mut messages = Vec::new();
        for (place, message) in prompt.messages.iter().enumerate() {
            let mut content = blocks_of(message);
            // Later turns repeat the opening, even once the turns after it have been shortened.
            let is_opening = message.role == Speaker::User && message.content == prompt.opening;
            // The next turn repeats all messages. The last request ended two before, which many
            // calls at once would put out of the last mark's reach.
            let from_end = prompt.messages.len() - place;
            let is_an_end = from_end == 1 || (from_end == 3 && !prompt.model.acting.is_text());
            if is_opening || is_an_end {
                mark_last(&mut content);
            }
            match message.role {
                Speaker::System => system.extend(content),
                role => messages.push(BlockMessage { role, content }),
            }
        }
        // The agent's other tasks repeat the system prompt.
        mark_last(&mut system);
        if let Some(last) = messages.last_mut() {
            last.content.extend(text_block(&prompt.closing));
        }

        let effort = prompt.model.effort;
        let level = effort
            .filter(|effort| *effort != Effort::Off)
            .map(|effort| effort.max(Effort::Low).name());
        let thinking = if level.is_some() {
            "adaptive"
        } else {
            "disabled"
        };
        Self {
            model: &prompt.model.name,
            max_tokens: call.max_output_tokens,
            system,
            messages,
            stream: true,
            tools: Dialect::Claude
                .tools_for(&prompt.model)
                .iter()
                .map(declaration)
                .collect(),
            temperature,
            thinking: effort.map(|_| json!({ "type": thinking })),
            output_config: level.map(|level| json!({ "effort": level })),
        }
    }
}

fn declaration(tool: &Tool) -> Value {
    json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters() })
}

fn blocks_of(message: &Message) -> Vec<Value> {
    if let Some(Value::Array(blocks)) = verbatim(message) {
        return blocks;
    }
    let results = message.results.iter().map(|result| {
        json!({ "type": "tool_result", "tool_use_id": result.id, "content": result.text, "is_error": result.is_error })
    });
    let images = message.images.iter().map(|image| {
        let source =
            json!({ "type": "base64", "media_type": image.media_type, "data": image.base64() });
        json!({ "type": "image", "source": source })
    });
    results
        .chain(images)
        .chain(text_block(&message.content))
        .collect()
}

/// The API refuses a blank one.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({ "type": "text", "text": text }))
}

/// Marks the end of a prefix to cache.
fn mark_last(blocks: &mut [Value]) {
    if let Some(Value::Object(last)) = blocks.last_mut() {
        last.insert("cache_control".to_owned(), json!({ "type": "ephemeral" }));
    }
}

/// The blocks of a reply that is arriving, by their index.
#[derive(Default)]
struct Turn(BTreeMap<u64, ArrivingBlock>);

#[derive(Default)]
struct ArrivingBlock {
    fields: serde_json::Map<String, Value>,
    /// The JSON of a call's arguments.
    input: String,
}

impl Turn {
    fn add(&mut self, event: &StreamEvent) {
        let block = self.0.entry(event.index).or_default();
        block.fields.extend(event.content_block.clone());
        let delta = &event.delta;
        block.input += &delta.partial_json;
        for (name, piece) in [
            ("text", &delta.text),
            ("thinking", &delta.thinking),
            ("signature", &delta.signature),
        ] {
            if !piece.is_empty()
                && let Value::String(text) = block.fields.entry(name).or_insert(json!(""))
            {
                *text += piece;
            }
        }
    }

    fn calls(&self) -> Vec<ToolCall> {
        let blocks = self.0.values().map(ArrivingBlock::whole);
        let calls = blocks.filter(|block| block["type"] == "tool_use");
        calls
            .map(|call| lenient::tool_call(&call["id"], &call["name"], &call["input"]))
            .collect()
    }

    fn into_content(self) -> Value {
        let is_blank = |block: &Value| match block["type"].as_str() {
            Some("text") => lenient::text(&block["text"]).trim().is_empty(),
            kind => kind.is_none(),
        };
        self.0
            .values()
            .map(ArrivingBlock::whole)
            .filter(|block| !is_blank(block))
            .collect()
    }
}

impl ArrivingBlock {
    fn whole(&self) -> Value {
        let mut fields = self.fields.clone();
        if let Ok(input) = serde_json::from_str(&self.input) {
            fields.insert("input".to_owned(), input);
        }
        fields.into()
    }
}

lenient_structs! {
    /// An event of any type in a streamed answer. Claude Code passes these on too.
    pub struct StreamEvent {
        index: u64,
        content_block: serde_json::Map<String, Value>,
        pub delta: Delta,
        message: MessageStart,
        usage: TokenCounts,
    }

    /// What an event adds to the reply.
    pub struct Delta {
        pub text: String,
        thinking: String,
        signature: String,
        partial_json: String,
        pub stop_reason: Option<String>,
    }

    struct MessageStart {
        usage: TokenCounts,
    }

    /// Tokens as Anthropic counts them: the input leaves out what the cache served or stored.
    pub struct TokenCounts {
        input_tokens: u64,
        cache_read_input_tokens: u64,
        cache_creation_input_tokens: u64,
        output_tokens: u64,
    }
}

impl TokenCounts {
    /// A stream's counts are running totals, and not every event has them all.
    pub fn update(&mut self, event: &StreamEvent) {
        let raise = |total: &mut u64, reported: u64| *total = reported.max(*total);
        for reported in [&event.message.usage, &event.usage] {
            raise(&mut self.input_tokens, reported.input_tokens);
            raise(
                &mut self.cache_read_input_tokens,
                reported.cache_read_input_tokens,
            );
            raise(
                &mut self.cache_creation_input_tokens,
                reported.cache_creation_input_tokens,
            );
            raise(&mut self.output_tokens, reported.output_tokens);
        }
    }

    pub fn usage(&self) -> Usage {
        let input_tokens = self
            .input_tokens
            .saturating_add(self.cache_read_input_tokens)
            .saturating_add(self.cache_creation_input_tokens);
        Usage {
            input_tokens,
            cached_tokens: self.cache_read_input_tokens,
            output_tokens: self.output_tokens,
            ..Usage::default()
        }
    }
}

pub fn finish(stop_reason: &str) -> Finish {
    match stop_reason {
        "end_turn" | "stop_sequence" | "tool_use" => Finish::Complete,
        "max_tokens" | "model_context_window_exceeded" => Finish::Truncated,
        _ => Finish::Unknown,
    }
}
