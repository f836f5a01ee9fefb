//! The one provider that serves every HTTP API, and the trait by which an API plugs into it.

use std::marker::PhantomData;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::server::{ApiSpec, Server};
use crate::agents::failure;
use crate::agents::provider::{Completion, Defaults, Provider, Request};
use crate::config::{Env, ProviderConfig, Tools, provider_variable};
use crate::events::{Failure, FailureKind, Finish, ProviderName, ToolCall, Usage};

const MAX_TEXT_BYTES: usize = 4 << 20;
const LIST_TIMEOUT: Duration = Duration::from_secs(10);

/// What is particular to one HTTP API: its defaults, and the shapes of its requests and answers.
pub trait Api: 'static {
    const SPEC: ApiSpec;
    const DEFAULTS: Defaults;
    /// Whether every model that speaks it can be shown pictures.
    const SEES_IMAGES: bool = false;

    fn list_models(server: &Server) -> impl Future<Output = Result<Vec<String>, Failure>> + Send;

    fn chat(
        server: &Server,
        request: Request<'_>,
    ) -> impl Future<Output = Result<Completion, Failure>> + Send;
}

/// A server that speaks the API `A`.
pub struct HttpProvider<A> {
    server: Server,
    api: PhantomData<fn() -> A>,
}

impl<A: Api> HttpProvider<A> {
    pub fn new(name: &ProviderName, config: &ProviderConfig, env: &Env) -> anyhow::Result<Self> {
        Ok(Self {
            server: Server::new(name, config, env, A::SPEC)?,
            api: PhantomData,
        })
    }
}

impl<A: Api> Provider for HttpProvider<A> {
    fn defaults(&self) -> Defaults {
        A::DEFAULTS
    }

    fn endpoint(&self) -> Option<String> {
        Some(self.server.base.to_string())
    }

    /// Another server may take no tools, or have a model that cannot call them.
    fn tools(&self) -> Tools {
        match self.server.config.tools {
            Some(Tools::Clk | Tools::Native) => Tools::Clk,
            None if self.server.is_vendors_own() => Tools::Clk,
            Some(Tools::Off) | None => Tools::Off,
        }
    }

    fn sees_images(&self) -> bool {
        A::SEES_IMAGES || self.server.is_vendors_own()
    }

    /// A vendor's own service needs a key. Another server may not.
    fn check_ready(&self) -> Result<(), String> {
        if self.server.config.api_key.is_some() || !self.server.is_vendors_own() {
            return Ok(());
        }
        let name = &self.server.name;
        let key = provider_variable(name, "api_key");
        let endpoint = provider_variable(name, "endpoint");
        Err(format!(
            "provider `{name}` has no key: set {key}, or {endpoint} for a server of your own"
        ))
    }

    fn list_models(&self) -> BoxFuture<'_, Result<Vec<String>, Failure>> {
        Box::pin(async {
            let listing = A::list_models(&self.server);
            let Ok(names) = tokio::time::timeout(LIST_TIMEOUT, listing).await else {
                let what = format!("listed no models in {} s", LIST_TIMEOUT.as_secs());
                return Err(self.server.failure(FailureKind::Silence, &what));
            };
            Ok(names?.iter().map(|name| failure::one_line(name)).collect())
        })
    }

    fn complete<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Completion, Failure>> {
        Box::pin(A::chat(&self.server, request))
    }
}

/// The text of a reply that is still arriving. Each piece also goes to the request's listener.
pub struct ReplyText<'a> {
    server: &'a Server,
    request: Request<'a>,
    text: String,
}

impl<'a> ReplyText<'a> {
    pub fn new(server: &'a Server, request: Request<'a>) -> Self {
        Self {
            server,
            request,
            text: String::new(),
        }
    }

    pub fn push(&mut self, piece: &str) -> Result<(), Failure> {
        if self.text.len() + piece.len() > MAX_TEXT_BYTES {
            let what = format!("sent a reply of over {} MiB", MAX_TEXT_BYTES >> 20);
            return Err(self.server.cut_stream(&what));
        }
        if !piece.is_empty() {
            self.text.push_str(piece);
            (self.request.on_text)(piece);
        }
        Ok(())
    }

    pub fn so_far(&self) -> &str {
        &self.text
    }

    /// `verbatim` is kept only for a model that has tools.
    pub fn complete(
        self,
        finish: Finish,
        usage: Usage,
        calls: Vec<ToolCall>,
        verbatim: Value,
    ) -> Completion {
        let has_tools = !self.request.call.prompt.model.acting.is_text();
        Completion {
            calls,
            verbatim: has_tools.then_some(verbatim),
            ..Completion::new(self.text, finish, usage)
        }
    }
}
