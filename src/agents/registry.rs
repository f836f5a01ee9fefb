//! The configured providers, by name.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;

use super::models::{Anthropic, Google, HttpProvider, Ollama, OpenAi, OpenWebUi, Replay, Shell};
use super::prices;
use super::programs::{Claude, Codex, Gemini, Pi, ProgramProvider};
use super::provider::{Completion, Provider, Request};
use super::{catalogue, usage};
use crate::config::{
    Config, Mode, ProviderConfig, ProviderKind, Tools, provider_variable, unknown_provider,
};
use crate::error::{UsageError, usage};
use crate::events::settings::ProofMode;
use crate::events::{
    Acting, AgentName, Bill, Call, Failure, FailureKind, Finish, Isolation, Message, Model, Price,
    Prompt, ProviderName, Purpose, RequestId, Speaker, StageId, TaskId, Text,
};

/// Every provider that a [`Config`] names, the built-in ones included. Making it starts no
/// program and opens no connection.
pub struct Providers(BTreeMap<ProviderName, Configured>);

struct Configured {
    config: ProviderConfig,
    provider: Box<dyn Provider>,
    /// See [`Description::chosen`].
    chosen: bool,
}

/// What can be said of a provider without the network: a line of `clk providers`.
#[derive(Clone, Debug)]
pub struct Description {
    pub name: ProviderName,
    pub kind: ProviderKind,
    pub model: Option<String>,
    pub endpoint: Option<String>,
    /// The error says what is missing, and how to supply it.
    pub ready: Result<(), String>,
    /// The user made it the default or a fallback, or gave it a model.
    pub chosen: bool,
}

impl Providers {
    pub fn new(config: &Config) -> Result<Self> {
        let settings = &config.settings;
        let mut providers = BTreeMap::new();
        for (name, own) in &config.providers {
            let mut own = own.clone();
            let is_default = *name == settings.default_provider;
            if is_default && let Some(model) = &settings.model {
                own.model = Some(model.to_string());
            }
            let configured = Configured {
                provider: build(name, &own, config)?,
                chosen: is_default || own.model.is_some() || settings.fallback.contains(name),
                config: own,
            };
            providers.insert(name.clone(), configured);
        }
        Ok(Self(providers))
    }

    /// The limits and price of a provider's `model`, or else of its own model.
    pub fn model(&self, name: &ProviderName, model: Option<&str>) -> Result<Model> {
        let Configured {
            config, provider, ..
        } = self.get(name)?;
        let defaults = provider.defaults();
        let Some(model) = model.or(config.model.as_deref()).or(defaults.model) else {
            let variable = provider_variable(name, "model");
            return Err(usage(
                format!("provider `{name}` has no model"),
                format!("pass --model NAME, or set {variable}"),
            ));
        };

        let listing = catalogue::find(model).filter(|_| !defaults.free);
        // A program keeps limits of its own.
        let is_program = config.kind.is_program() && config.mode != Some(Mode::Api);
        let limits = match listing.as_ref().filter(|_| !is_program) {
            Some(listing) => defaults.for_listed(listing),
            None => defaults,
        };
        let context_tokens = config.context_tokens.unwrap_or(limits.context_tokens);
        let usual_cap = limits.max_output_tokens.min(context_tokens.div_ceil(4));
        let max_output_tokens = config.max_output_tokens.unwrap_or(usual_cap);
        if max_output_tokens >= context_tokens {
            return Err(usage(
                format!(
                    "a reply of {max_output_tokens} tokens leaves no room in `{name}`'s context \
                     of {context_tokens}"
                ),
                format!(
                    "lower providers.{name}.max_output_tokens, or raise \
                     providers.{name}.context_tokens"
                ),
            ));
        }

        let usual_price = if defaults.free {
            Some(Price::default())
        } else {
            listing
                .map(|listing| listing.price)
                .or(prices::of_alias(model))
        };
        Ok(Model {
            provider: name.clone(),
            name: model.into(),
            context_tokens,
            max_output_tokens,
            price: prices::configured(config, model).or(usual_price),
            native_tools: provider.tools() == Tools::Native,
            acting: match provider.tools() {
                Tools::Clk if is_program => Acting::ProgramCalls,
                Tools::Clk => Acting::ApiCalls,
                Tools::Off | Tools::Native => Acting::Text,
            },
            effort: config.effort,
            sees_images: config.vision.unwrap_or(provider.sees_images()),
        })
    }

    /// Ends any program that is waiting for the results of this task's calls.
    pub fn release(&self, task: &TaskId) {
        for configured in self.0.values() {
            configured.provider.release(task);
        }
    }

    /// Whether the user has left the provider's output cap to clk.
    pub fn may_raise_cap(&self, name: &ProviderName) -> bool {
        self.0
            .get(name)
            .is_some_and(|configured| configured.config.max_output_tokens.is_none())
    }

    /// The providers that the chief may give to a role: those with a real model that the user has
    /// chosen and set up. A program or a key that is merely there does not count, because using it
    /// costs money.
    pub fn usable(&self) -> Vec<ProviderName> {
        let mut usable = Vec::new();
        for (name, configured) in &self.0 {
            let kind = configured.config.kind;
            let is_real = !matches!(kind, ProviderKind::Shell | ProviderKind::Replay);
            if is_real && configured.chosen && self.description(name, configured).ready.is_ok() {
                usable.push(name.clone());
            }
        }
        usable
    }

    /// The mode of the run whose replies the provider serves, if it serves a recording.
    pub fn recorded_proof_mode(&self, name: &ProviderName) -> Option<ProofMode> {
        self.0.get(name)?.provider.proof_mode()
    }

    pub fn is_dry_run(&self, name: &ProviderName) -> bool {
        self.0
            .get(name)
            .is_some_and(|configured| configured.config.kind == ProviderKind::Shell)
    }

    pub fn describe(&self) -> Vec<Description> {
        self.0
            .iter()
            .map(|(name, configured)| self.description(name, configured))
            .collect()
    }

    /// It costs nothing, so it also tells whether a program is installed or a server answers.
    pub async fn list_models(&self, name: &ProviderName) -> Result<Vec<String>, Failure> {
        self.ready_provider(name)?.list_models().await
    }

    /// Makes one small request to the provider's own model, which may cost money.
    pub async fn greet(&self, name: &ProviderName) -> Result<Completion, Failure> {
        let model = self.model(name, None).map_err(setup_failure)?;
        let id = RequestId {
            task: TaskId {
                stage: StageId::new("setup"),
                attempt: 1,
            },
            turn: 1,
            step: 1,
        };
        let request = Request {
            id: &id,
            call: &greeting(Model {
                acting: Acting::Text,
                ..model
            }),
            worktree: None,
            run: None,
            on_text: &|_| (),
        };
        self.complete(request).await
    }

    /// Makes one attempt, which dropping the future cancels. A reply always has counts of
    /// tokens: clk estimates those that the provider does not report, or that cannot be true.
    pub async fn complete(&self, request: Request<'_>) -> Result<Completion, Failure> {
        let prompt = &request.call.prompt;
        let provider = self.ready_provider(&prompt.model.provider)?;
        let has_begun = AtomicBool::new(false);
        let on_text = |text: &str| {
            has_begun.store(true, Ordering::Relaxed);
            (request.on_text)(text);
        };
        let watched = Request {
            on_text: &on_text,
            ..request
        };
        let mut completion = match provider.complete(watched).await {
            Err(failure) if has_begun.load(Ordering::Relaxed) => {
                return Err(failure.billed(Bill::Unknown));
            }
            completed => completed?,
        };
        if !completion.is_share {
            completion.usage = usage::believable(completion.usage, prompt, &completion.output());
        }
        // A model whose calls have done the work may have nothing to add.
        let follows_results = prompt
            .messages
            .last()
            .is_some_and(|last| !last.results.is_empty());
        let may_be_silent = !completion.calls.is_empty()
            || (follows_results && completion.finish == Finish::Complete);
        if completion.text.trim().is_empty() && !may_be_silent {
            let bill = usage::of_empty_reply(&completion, request.call);
            return Err(empty_reply(&prompt.model.provider, completion.finish).billed(bill));
        }
        Ok(completion)
    }

    fn get(&self, name: &ProviderName) -> Result<&Configured> {
        self.0
            .get(name)
            .ok_or_else(|| unknown_provider(name, "", self.0.keys()))
    }

    fn ready_provider(&self, name: &ProviderName) -> Result<&dyn Provider, Failure> {
        let provider = &*self.get(name).map_err(setup_failure)?.provider;
        match provider.check_ready() {
            Ok(()) => Ok(provider),
            Err(missing) => Err(Failure::new(FailureKind::Setup, missing)),
        }
    }

    fn description(&self, name: &ProviderName, configured: &Configured) -> Description {
        let model = self.model(name, None);
        let mut ready = configured.provider.check_ready();
        if ready.is_ok()
            && let Err(error) = &model
        {
            ready = Err(with_hint(error));
        }
        Description {
            name: name.clone(),
            kind: configured.config.kind,
            model: model.ok().map(|model| model.name.to_string()),
            endpoint: configured.provider.endpoint(),
            ready,
            chosen: configured.chosen,
        }
    }
}

fn build(name: &ProviderName, own: &ProviderConfig, config: &Config) -> Result<Box<dyn Provider>> {
    let env = &config.env;
    let is_api = own.mode == Some(Mode::Api);
    Ok(match own.kind {
        ProviderKind::Shell => Box::new(Shell),
        ProviderKind::Replay => Box::new(Replay::new(name, own, &config.root)),
        ProviderKind::Openai => Box::new(HttpProvider::<OpenAi>::new(name, own, env)?),
        ProviderKind::Ollama => Box::new(HttpProvider::<Ollama>::new(name, own, env)?),
        ProviderKind::Openwebui => Box::new(HttpProvider::<OpenWebUi>::new(name, own, env)?),
        ProviderKind::Claude if is_api => Box::new(HttpProvider::<Anthropic>::new(name, own, env)?),
        ProviderKind::Codex if is_api => Box::new(HttpProvider::<OpenAi>::new(name, own, env)?),
        ProviderKind::Gemini if is_api => Box::new(HttpProvider::<Google>::new(name, own, env)?),
        ProviderKind::Claude => Box::new(ProgramProvider::<Claude>::new(name, own, config)),
        ProviderKind::Codex => Box::new(ProgramProvider::<Codex>::new(name, own, config)),
        ProviderKind::Gemini => Box::new(ProgramProvider::<Gemini>::new(name, own, config)),
        ProviderKind::Pi => Box::new(ProgramProvider::<Pi>::new(name, own, config)),
    })
}

fn greeting(model: Model) -> Call {
    let opening = Text::from("Say hello, in one word.");
    let message = Message::new(Speaker::User, opening.clone());
    Call {
        isolation: Isolation::Shared,
        agent: AgentName::owner(),
        purpose: Purpose::Review,
        max_output_tokens: model.max_output_tokens,
        prompt: Prompt {
            messages: vec![message],
            opening,
            shown: Vec::new(),
            cut: Vec::new(),
            closing: Text::default(),
            model,
            afresh: false,
        },
        reserved_input_tokens: 0,
        not_before: None,
    }
}

fn empty_reply(provider: &ProviderName, finish: Finish) -> Failure {
    let message = match finish {
        Finish::Truncated => format!(
            "the model reached its output cap before it answered; raise {}",
            provider_variable(provider, "max_output_tokens")
        ),
        Finish::Complete | Finish::Unknown => "the model's reply was empty".to_owned(),
    };
    Failure::new(FailureKind::EmptyReply, message)
}

fn setup_failure(error: anyhow::Error) -> Failure {
    Failure::new(FailureKind::Setup, with_hint(&error))
}

fn with_hint(error: &anyhow::Error) -> String {
    match error.downcast_ref::<UsageError>() {
        Some(usage) => format!("{}: {}", usage.message, usage.hint),
        None => format!("{error:#}"),
    }
}
