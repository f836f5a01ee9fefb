//! Anthropic's Messages API.
//!
//! Its cache stores a prefix only where a request marks one, with at most four marks. It reads the
//! longest stored prefix that ends within twenty blocks before a mark. So a mark is worth its
//! surcharge only on a block that a later request repeats exactly.

use serde::Serialize;

use super::http::{Api, ApiSpec, Auth, Body, ReplyText, Server};
use super::openai;
use crate::agents::lenient::lenient_structs;
use crate::agents::prices;
use crate::agents::provider::{Completion, Defaults, Request};
use crate::events::{Call, Failure, Finish, Speaker, Usage};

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

    async fn list_models(server: &Server) -> Result<Vec<String>, Failure> {
        openai::list_models(server, "/v1/models?limit=1000").await
    }

    async fn chat(server: &Server, request: Request<'_>) -> Result<Completion, Failure> {
        let messages = MessagesRequest::new(request.call, server.config.temperature);
        let response = server.post("/v1/messages", &messages, request).await?;
        let mut body = Body::new(server, response);
        let mut text = ReplyText::new(server, request);
        let mut counts = TokenCounts::default();
        while let Some(event) = body.next::<StreamEvent>().await? {
            text.push(&event.delta.text)?;
            counts.update(&event);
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
            return Ok(text.complete(finish, usage));
        }
        Err(server.unfinished())
    }
}

#[derive(Serialize)]
struct MessagesRequest<'a> {
    model: &'a str,
    max_tokens: u64,
    system: Vec<TextBlock<'a>>,
    messages: Vec<BlockMessage<'a>>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
}

#[derive(Serialize)]
struct BlockMessage<'a> {
    role: Speaker,
    content: Vec<TextBlock<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct TextBlock<'a> {
    text: &'a str,
    /// Marks the end of a prefix to cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheMark>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CacheMark {
    Ephemeral,
}

impl<'a> MessagesRequest<'a> {
    fn new(call: &'a Call, temperature: Option<f64>) -> Self {
        let prompt = &call.prompt;
        let mut system = Vec::new();
        let mut messages = Vec::new();
        for message in &prompt.messages {
            let block = TextBlock::new(&message.content);
            match message.role {
                Speaker::System => system.push(block),
                role => messages.push(BlockMessage {
                    role,
                    content: vec![block],
                }),
            }
        }
        // The agent's other tasks repeat the system prompt.
        mark_last(&mut system);
        // Later turns repeat the opening, even once the turns after it are being shortened.
        let is_opening = |message: &&mut BlockMessage| *message.content[0].text == *prompt.opening;
        if let Some(opening) = messages.iter_mut().find(is_opening) {
            mark_last(&mut opening.content);
        }
        // The next turn repeats all the messages, but not the closing.
        if let Some(last) = messages.last_mut() {
            mark_last(&mut last.content);
            if !prompt.closing.is_empty() {
                last.content.push(TextBlock::new(&prompt.closing));
            }
        }
        Self {
            model: &prompt.model.name,
            max_tokens: call.max_output_tokens,
            system,
            messages,
            stream: true,
            temperature,
        }
    }
}

impl<'a> TextBlock<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            cache_control: None,
        }
    }
}

fn mark_last(blocks: &mut [TextBlock<'_>]) {
    if let Some(last) = blocks.last_mut() {
        last.cache_control = Some(CacheMark::Ephemeral);
    }
}

lenient_structs! {
    /// An event of any type in a streamed answer. Claude Code passes these on too.
    pub struct StreamEvent {
        pub delta: Delta,
        message: MessageStart,
        usage: TokenCounts,
    }

    /// What an event adds to the reply.
    pub struct Delta {
        pub text: String,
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
        "end_turn" | "stop_sequence" => Finish::Complete,
        "max_tokens" | "model_context_window_exceeded" => Finish::Truncated,
        _ => Finish::Unknown,
    }
}
