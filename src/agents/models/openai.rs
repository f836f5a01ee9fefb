//! Any server that speaks OpenAI's chat completions.

use serde::Serialize;

use super::http::{Api, ApiSpec, Auth, Body, ReplyText, Server};
use crate::agents::lenient::{self, lenient_structs};
use crate::agents::provider::{Completion, Defaults, Request, messages_with_closing};
use crate::events::{Call, Digest, Failure, Finish, Message, Usage};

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
        let chat = ChatRequest::new(server, request.call);
        let response = server.post(CHAT_PATH, &chat, request).await?;
        read_reply(server, Body::new(server, response), request).await
    }
}

/// Reads a list of models in OpenAI's shape, which other APIs have copied.
pub async fn list_models(server: &Server, path: &str) -> Result<Vec<String>, Failure> {
    let list: ModelList = Body::new(server, server.get(path).await?).whole().await?;
    Ok(list.data.into_iter().filter_map(|model| model.id).collect())
}

/// Reads a stream of chunks, or the one completion that a server which cannot stream sends.
pub async fn read_reply(
    server: &Server,
    mut body: Body<'_>,
    request: Request<'_>,
) -> Result<Completion, Failure> {
    let mut text = ReplyText::new(server, request);
    if !body.is_event_stream {
        let whole: Chunk = body.whole().await?;
        let choice = whole.choices.into_iter().next().unwrap_or_default();
        text.push(&choice.message.content)?;
        let finish = choice.finish(server)?.unwrap_or(Finish::Unknown);
        return Ok(text.complete(finish, whole.usage.unwrap_or_default().usage()));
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
            text.push(&choice.delta.content)?;
            finish = choice.finish(server)?.or(finish);
        }
        if let Some(counts) = chunk.usage {
            usage = counts.usage();
        }
    }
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
    stream_options: StreamOptions,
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
            stream_options: StreamOptions {
                include_usage: true,
            },
            cap: OutputCap::MaxTokens(call.max_output_tokens),
            prompt_cache_key: None,
            temperature: server.config.temperature,
        };
        if server.is_vendors_own() {
            request.cap = OutputCap::MaxCompletionTokens(call.max_output_tokens);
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
        content: String,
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
    }

    struct ModelList {
        data: Vec<ListedModel>,
    }

    struct ListedModel {
        id: Option<String>,
    }
}

impl Choice {
    /// How the reply ended, if this choice says so.
    fn finish(&self, server: &Server) -> Result<Option<Finish>, Failure> {
        match self.finish_reason.as_str() {
            "" => Ok(None),
            "stop" => Ok(Some(Finish::Complete)),
            "length" => Ok(Some(Finish::Truncated)),
            "content_filter" => Err(server.withheld("filtered the reply")),
            "error" => Err(server.unfinished()),
            _ => Ok(Some(Finish::Unknown)),
        }
    }
}

impl TokenCounts {
    fn usage(&self) -> Usage {
        let input_tokens = self.prompt_tokens;
        // Some servers count reasoning in the total only.
        let beyond_input = self.total_tokens.saturating_sub(input_tokens);
        Usage {
            input_tokens,
            cached_tokens: self.prompt_tokens_details.cached_tokens.min(input_tokens),
            output_tokens: self.completion_tokens.max(beyond_input),
            cost: lenient::cost(self.cost),
            estimated: false,
        }
    }
}
