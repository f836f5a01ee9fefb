//! Google's Gemini API. It caches a repeated prefix by itself.

use serde::Serialize;

use super::http::{Api, ApiSpec, Auth, Body, ReplyText, Server};
use crate::agents::lenient::lenient_structs;
use crate::agents::provider::{Completion, Defaults, Request, messages_with_closing};
use crate::events::{Call, Failure, Finish, Speaker, Text, Usage};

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
        while let Some(chunk) = body.next::<Chunk>().await? {
            if let Some(reason) = &chunk.prompt_feedback.block_reason {
                return Err(blocked(server, reason));
            }
            let Some(candidate) = chunk.candidates.first() else {
                continue;
            };
            for part in &candidate.content.parts {
                if !part.thought {
                    text.push(&part.text)?;
                }
            }
            let finish = match candidate.finish_reason.as_str() {
                "" => continue,
                "STOP" => Finish::Complete,
                "MAX_TOKENS" => Finish::Truncated,
                reason if BLOCKED.contains(&reason) => return Err(blocked(server, reason)),
                _ => Finish::Unknown,
            };
            return Ok(text.complete(finish, chunk.usage_metadata.usage()));
        }
        Err(server.unfinished())
    }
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
    system_instruction: Option<SystemInstruction>,
}

#[derive(Serialize)]
struct Turn {
    role: &'static str,
    parts: [TextPart; 1],
}

#[derive(Serialize)]
struct SystemInstruction {
    parts: Vec<TextPart>,
}

#[derive(Serialize)]
struct TextPart {
    text: Text,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GenerationConfig {
    max_output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
}

impl GenerateRequest {
    fn new(call: &Call, temperature: Option<f64>) -> Self {
        let mut system = Vec::new();
        let mut contents = Vec::new();
        for message in messages_with_closing(&call.prompt) {
            let part = TextPart {
                text: message.content,
            };
            let role = match message.role {
                Speaker::System => {
                    system.push(part);
                    continue;
                }
                Speaker::User => "user",
                Speaker::Assistant => "model",
            };
            contents.push(Turn {
                role,
                parts: [part],
            });
        }
        Self {
            contents,
            generation_config: GenerationConfig {
                max_output_tokens: call.max_output_tokens,
                temperature,
            },
            system_instruction: (!system.is_empty()).then_some(SystemInstruction { parts: system }),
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
        parts: Vec<Part>,
    }

    struct Part {
        text: String,
        thought: bool,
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
