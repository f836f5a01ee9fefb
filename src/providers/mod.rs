//! Ways to reach a model, one file each. A call is one attempt: the kernel does all retrying.

mod failure;
mod http;
mod ollama;
mod openai;
mod prices;
mod replay;
mod shell;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::future::BoxFuture;

use crate::{
    config::{Config, ProviderConfig, ProviderKind, provider_variable, unknown_provider},
    error::usage,
    events::{Call, Failure, FailureKind, Finish, Model, Price, ProviderName, RequestId, Usage, estimate_tokens},
};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub id: &'a RequestId,
    pub call: &'a Call,
    /// Gets the reply piece by piece, as it arrives.
    pub on_text: &'a (dyn Fn(&str) + Send + Sync),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    pub text: String,
    pub finish: Finish,
    pub usage: Usage,
}

/// A line of `clk providers`.
#[derive(Clone, Debug)]
pub struct Description {
    pub name: ProviderName,
    pub kind: &'static str,
    pub model: Option<String>,
    pub endpoint: Option<String>,
    /// What is missing, as far as can be told without the network.
    pub ready: Result<(), String>,
}

trait Provider: Send + Sync {
    fn defaults(&self) -> Defaults;

    fn endpoint(&self) -> Option<String> {
        None
    }

    /// What is missing, apart from a model's name, and how to supply it.
    fn ready(&self) -> Result<(), String> {
        Ok(())
    }

    /// `usage` is left at its default if the provider reports none.
    fn complete<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Completion, Failure>>;
}

/// What holds for a kind of provider unless the user says otherwise.
struct Defaults {
    model: Option<&'static str>,
    context_tokens: u64,
    max_output_tokens: u64,
    free: bool,
}

impl Defaults {
    const HOSTED: Self = Self { model: None, context_tokens: 128_000, max_output_tokens: 8192, free: false };
}

fn build(name: &ProviderName, block: &ProviderConfig, config: &Config) -> Result<Box<dyn Provider>> {
    Ok(match block.kind {
        ProviderKind::Shell => Box::new(shell::Shell),
        ProviderKind::Openai => Box::new(openai::OpenAi::new(name, block, &config.env)?),
        ProviderKind::Ollama => Box::new(ollama::Ollama::new(name, block, &config.env)?),
        ProviderKind::Replay => Box::new(replay::Replay::new(name, block, &config.root)),
    })
}

struct Configured {
    block: ProviderConfig,
    provider: Box<dyn Provider>,
}

pub struct Providers(BTreeMap<ProviderName, Configured>);

impl Providers {
    pub fn new(config: &Config) -> Result<Self> {
        let configured = config.providers.iter().map(|(name, block)| {
            let mut block = block.clone();
            if let Some(model) = config.settings.model.as_ref().filter(|_| *name == config.settings.default_provider) {
                block.model = Some(model.to_string());
            }
            Ok((name.clone(), Configured { provider: build(name, &block, config)?, block }))
        });
        configured.collect::<Result<_>>().map(Self)
    }

    fn get(&self, name: &ProviderName) -> Result<&Configured> {
        self.0.get(name).ok_or_else(|| unknown_provider(name, "", self.0.keys()))
    }

    /// With no `model`, the provider's own.
    pub fn model(&self, provider: &ProviderName, model: Option<&str>) -> Result<Model> {
        let Configured { block, provider: kind } = self.get(provider)?;
        let defaults = kind.defaults();
        let name = model.or(block.model.as_deref()).or(defaults.model).ok_or_else(|| {
            let hint = format!("pass --model NAME, or set {}", provider_variable(provider, "model"));
            usage(format!("provider `{provider}` has no model"), hint)
        })?;
        let context_tokens = block.context_tokens.unwrap_or(defaults.context_tokens);
        let max_output_tokens =
            block.max_output_tokens.unwrap_or(defaults.max_output_tokens.min(context_tokens.div_ceil(4)));
        if max_output_tokens >= context_tokens {
            return Err(usage(
                format!(
                    "a reply of {max_output_tokens} tokens leaves no room in `{provider}`'s context of {context_tokens}"
                ),
                format!("lower providers.{provider}.max_output_tokens, or raise providers.{provider}.context_tokens"),
            ));
        }
        let usual = || if defaults.free { Some(Price::default()) } else { prices::listed(name) };
        let price = prices::configured(block, name).or_else(usual);
        Ok(Model { provider: provider.clone(), name: name.into(), context_tokens, max_output_tokens, price })
    }

    /// The providers that the user has set up with a real model, which the chief may give to a role.
    pub fn usable(&self) -> Vec<ProviderName> {
        let is_real = |(_, configured): &(_, &Configured)| {
            !matches!(configured.block.kind, ProviderKind::Shell | ProviderKind::Replay)
        };
        let described = self.0.iter().filter(is_real).map(|(name, configured)| self.description(name, configured));
        described.filter(|description| description.ready.is_ok()).map(|description| description.name).collect()
    }

    pub fn is_dry_run(&self, provider: &ProviderName) -> bool {
        self.0.get(provider).is_some_and(|configured| configured.block.kind == ProviderKind::Shell)
    }

    pub fn describe(&self) -> Vec<Description> {
        self.0.iter().map(|(name, configured)| self.description(name, configured)).collect()
    }

    fn description(&self, name: &ProviderName, Configured { block, provider }: &Configured) -> Description {
        let model = self.model(name, None).map(|model| model.name.to_string()).map_err(|fault| with_hint(&fault));
        Description {
            name: name.clone(),
            kind: block.kind.name(),
            model: model.clone().ok(),
            endpoint: provider.endpoint(),
            ready: provider.ready().and(model.map(drop)),
        }
    }

    /// One attempt, which dropping the future cancels.
    pub async fn complete(&self, request: Request<'_>) -> Result<Completion, Failure> {
        let prompt = &request.call.prompt;
        let setup = |message: String| Failure::new(FailureKind::Setup, message);
        let provider = &self.get(&prompt.model.provider).map_err(|fault| setup(with_hint(&fault)))?.provider;
        provider.ready().map_err(setup)?;
        let mut completion = provider.complete(request).await?;
        if completion.text.trim().is_empty() {
            let message = match completion.finish {
                Finish::Truncated => format!(
                    "the model reached its output cap before it answered; raise {}",
                    provider_variable(&prompt.model.provider, "max_output_tokens")
                ),
                Finish::Complete | Finish::Unknown => "the model's reply was empty".to_owned(),
            };
            return Err(Failure::new(FailureKind::EmptyReply, message));
        }
        let usage = &mut completion.usage;
        if usage.input_tokens == 0 {
            (usage.input_tokens, usage.estimated) = (prompt.estimated_tokens(), true);
        }
        if usage.output_tokens == 0 {
            (usage.output_tokens, usage.estimated) = (estimate_tokens(&completion.text), true);
        }
        Ok(completion)
    }
}

fn with_hint(fault: &anyhow::Error) -> String {
    match fault.downcast_ref::<crate::error::UsageError>() {
        Some(usage) => format!("{}: {}", usage.message, usage.hint),
        None => format!("{fault:#}"),
    }
}
