//! Google's Gemini API. It caches a repeated prefix by itself.

use serde::Serialize;
use serde_json::{Value, json};

use super::http::{Api, ApiSpec, Auth, Body, ReplyText, Server};
use crate::agents::lenient::{self, lenient_structs};
use crate::agents::provider::{Completion, Defaults, Request, messages_with_closing, verbatim};
use crate::events::{Call, Effort, Failure, Finish, Message, Model, Speaker, ToolCall, Usage};
use crate::protocol::tools::{Dialect, Tool};

pub const VERSION: &str = "/v1beta";
const MODEL_PREFIX: &str = "models/";
/// The finish reasons that mean that a filter stopped the reply.
const BLOCKED: [&str; 8] = [
    "ESCALATION",
    "PUP_LIMITED_DISABLED",
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
];

/// The API of `gemini` with `mode: api`.
pub struct Google;

impl Api for Google {
    const SPEC: ApiSpec = ApiSpec {
        endpoint: "https://generativelanguage.googleapis.com",
        suffixes: &[VERSION],
        auth: Auth::Header {
            name: "x-goog-api-key",
            others: &[],
        },
        silence_s: 600,
    };
    const DEFAULTS: Defaults = Defaults::REASONING;
    const SEES_IMAGES: bool = true;

    async fn list_models(server: &Server) -> Result<Vec<String>, Failure> {
        let path = format!("{VERSION}/models?pageSize=1000");
        let list: ModelList = Body::new(server, server.get(&path).await?).whole().await?;
        let names = list.models.into_iter().filter_map(|model| model.name);
        Ok(names
            .map(|name| name.trim_start_matches(MODEL_PREFIX).to_owned())
            .collect())
    }

    async fn chat(server: &Server, request: Request<'_>) -> Result<Completion, Failure> {
        let model = &request.call.prompt.model;
        let name = model.name.trim_start_matches(MODEL_PREFIX);
        let path = format!("{VERSION}/{MODEL_PREFIX}{name}:streamGenerateContent?alt=sse");
        let generate = GenerateRequest::new(request.call, server.config.temperature);
        let mut body = Body::new(server, server.post(&path, &generate, request).await?);
        let mut text = ReplyText::new(server, request);
        let mut parts = Vec::new();
        while let Some(chunk) = body.next::<Chunk>().await? {
            if let Some(reason) = &chunk.prompt_feedback.block_reason {
                return Err(blocked(server, reason));
            }
            let Some(candidate) = chunk.candidates.first() else {
                continue;
            };
            for part in &candidate.content.parts {
                if part["thought"] != true {
                    text.push(lenient::text(&part["text"]))?;
                }
                // A blank part may be there only to carry a signature.
                if *part != json!({ "text": "" }) {
                    parts.push(part.clone());
                }
            }
            let finish = match candidate.finish_reason.as_str() {
                "" => continue,
                "STOP" => Finish::Complete,
                "MAX_TOKENS" => Finish::Truncated,
                reason if BLOCKED.contains(&reason) => return Err(blocked(server, reason)),
                _ => Finish::Unknown,
            };
            let usage = chunk.usage_metadata.usage();
            return Ok(text.complete(finish, usage, calls_in(&parts), parts.into()));
        }
        Err(server.unfinished())
    }
}

fn calls_in(parts: &[Value]) -> Vec<ToolCall> {
    let calls = parts.iter().filter_map(|part| part.get("functionCall"));
    calls
        .map(|call| lenient::tool_call(&call["id"], &call["name"], &call["args"]))
        .collect()
}

/// Gemini 2 takes a number of tokens, and later models a level. Gemini CLI takes the same.
pub fn thinking_config(model: &Model) -> Option<Value> {
    let (level, tokens) = match model.effort? {
        Effort::Off => ("minimal", 0),
        Effort::Minimal => ("minimal", 512),
        Effort::Low => ("low", 2048),
        Effort::Medium => ("medium", 8192),
        Effort::High | Effort::Xhigh | Effort::Max => ("high", 24_576),
    };
    Some(if model.name.contains("gemini-2") {
        json!({ "thinkingBudget": tokens })
    } else {
        json!({ "thinkingLevel": level })
    })
}

fn blocked(server: &Server, reason: &str) -> Failure {
    let what = format!("blocked the request: {reason}");
    server.withheld(&what)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GenerateRequest {
    contents: Vec<Turn>,
    generation_config: GenerationConfig,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Value>,
}

#[derive(Serialize)]
struct Turn {
    role: &'static str,
    parts: Vec<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GenerationConfig {
    max_output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking_config: Option<Value>,
}

fn parts_of(message: &Message) -> Vec<Value> {
    if let Some(Value::Array(parts)) = verbatim(message) {
        return parts;
    }
    let mut parts = Vec::new();
    for result in &message.results {
        let key = if result.is_error { "error" } else { "output" };
        let mut response = json!({ "name": result.name, "response": { key: result.text } });
        if !result.id.is_empty() {
            response["id"] = json!(result.id);
        }
        parts.push(json!({ "functionResponse": response }));
    }
    for image in &message.images {
        parts.push(
            json!({ "inlineData": { "mimeType": image.media_type, "data": image.base64() } }),
        );
    }
    if !message.content.is_empty() {
        parts.push(json!({ "text": message.content }));
    }
    parts
}

impl GenerateRequest {
    fn new(call: &Call, temperature: Option<f64>) -> Self {
        let mut system = Vec::new();
        let mut contents = Vec::new();
        for message in messages_with_closing(&call.prompt) {
            let parts = parts_of(&message);
            let role = match message.role {
                Speaker::System => {
                    system.extend(parts);
                    continue;
                }
                Speaker::User => "user",
                Speaker::Assistant => "model",
            };
            contents.push(Turn { role, parts });
        }
        let tools = Dialect::Gemini.tools_for(&call.prompt.model);
        let declarations = Vec::from_iter(tools.iter().map(Tool::declaration));
        Self {
            contents,
            generation_config: GenerationConfig {
                max_output_tokens: call.max_output_tokens,
                temperature,
                thinking_config: thinking_config(&call.prompt.model),
            },
            system_instruction: (!system.is_empty()).then(|| json!({ "parts": system })),
            tools: (!tools.is_empty()).then(|| json!([{ "functionDeclarations": declarations }])),
        }
    }
}

lenient_structs! {
    #[serde(rename_all = "camelCase")]
    struct Chunk {
        prompt_feedback: PromptFeedback,
        candidates: Vec<Candidate>,
        usage_metadata: UsageMetadata,
    }

    #[serde(rename_all = "camelCase")]
    struct PromptFeedback {
        block_reason: Option<String>,
    }

    #[serde(rename_all = "camelCase")]
    struct Candidate {
        content: Content,
        finish_reason: String,
    }

    struct Content {
        parts: Vec<Value>,
    }

    #[serde(rename_all = "camelCase")]
    struct UsageMetadata {
        prompt_token_count: u64,
        cached_content_token_count: u64,
        candidates_token_count: u64,
        thoughts_token_count: u64,
    }

    struct ModelList {
        models: Vec<ListedModel>,
    }

    struct ListedModel {
        name: Option<String>,
    }
}

impl UsageMetadata {
    fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.prompt_token_count,
            cached_tokens: self.cached_content_token_count,
            output_tokens: self
                .candidates_token_count
                .saturating_add(self.thoughts_token_count),
            ..Usage::default()
        }
    }
}
