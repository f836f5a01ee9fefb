//! Open WebUI: OpenAI's chat completions under `/api`, usually in front of Ollama.

use serde::Serialize;

use super::http::{Api, ApiSpec, Server};
use super::ollama::Ollama;
use super::openai::{self, CHAT_PATH, ChatRequest};
use crate::agents::provider::{Completion, Defaults, Request};
use crate::events::{Failure, Finish};

/// The API of `openwebui`.
pub struct OpenWebUi;

impl Api for OpenWebUi {
    const SPEC: ApiSpec = ApiSpec {
        endpoint: "http://localhost:8080",
        suffixes: &[CHAT_PATH, "/v1", "/api"],
        ..Ollama::SPEC
    };
    /// It can also front a paid service.
    const DEFAULTS: Defaults = Defaults {
        free: false,
        ..Ollama::DEFAULTS
    };

    async fn list_models(server: &Server) -> Result<Vec<String>, Failure> {
        openai::list_models(server, "/api/models").await
    }

    async fn chat(server: &Server, request: Request<'_>) -> Result<Completion, Failure> {
        let model = &request.call.prompt.model;
        // The names of Ollama's models have a tag, as in `qwen3:8b`.
        let is_ollamas = model.name.contains(':');
        let options = is_ollamas.then_some(OllamaOptions {
            num_ctx: model.context_tokens,
            temperature: server.config.temperature,
        });
        let body = |chat| RequestWithOptions { chat, options };
        let mut completion =
            openai::chat(server, &format!("/api{CHAT_PATH}"), request, body).await?;
        // It turns Ollama's error into a last chunk that says `stop`, and has no usage.
        if is_ollamas && completion.usage.total() == 0 && completion.finish == Finish::Complete {
            completion.finish = Finish::Unknown;
        }
        Ok(completion)
    }
}

#[derive(Serialize)]
struct RequestWithOptions<'a> {
    #[serde(flatten)]
    chat: ChatRequest<'a>,
    /// Without it Ollama cuts the prompt to its own default, but other backends refuse it.
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<OllamaOptions>,
}

/// It passes on to Ollama only what stands here.
#[derive(Clone, Copy, Serialize)]
struct OllamaOptions {
    num_ctx: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
}
