//! The checks before a run begins or goes on. They refuse what would only fail later, at a cost.

use anyhow::Result;

use super::session::Session;
use super::{cluster, worktree};
use crate::agents::Providers;
use crate::app::observer::{Notice, Observer};
use crate::config::Config;
use crate::error::usage;
use crate::events::{Price, ProviderName, Role, Settings};
use crate::exec::sandbox::Sandbox;
use crate::kernel::State;
use crate::{checks, config};

/// The logged settings, under the session's overrides. What guards this machine comes from this
/// machine, never from a log.
pub fn resumed_settings(session: &Session, state: &State) -> Result<Settings> {
    let mut settings = config::overridden(&state.settings, &session.overrides)?;
    let names_model = session.overrides.iter().any(|given| given.key == "model");
    if settings.default_provider != state.settings.default_provider && !names_model {
        settings.model = None;
    }
    let current = &session.config.settings;
    settings.sandbox = current.sandbox.clone();
    settings.notifications = current.notifications.clone();
    settings.executor = cluster::resumed(&session.config, state, settings.executor)?;

    if session.providers.is_dry_run(&settings.default_provider) != state.dry_run {
        return Err(usage(
            "a run cannot be part dry run and part real",
            "start another with `clk run --new \"IDEA\"`",
        ));
    }
    if settings.proof.mode != state.settings.proof.mode {
        return Err(usage(
            "proof.mode cannot change during a run",
            "start another with `clk run --new \"IDEA\"`",
        ));
    }
    let baseline = state.repo_baseline.as_ref();
    let has_begun =
        baseline.is_some_and(|baseline| baseline.start.tree != state.tree) && !state.proves();
    if let Some(pinned) = &state.gate.pinned
        && let Some(given) = &settings.gate.command
        && has_begun
        && pinned.command != *given
    {
        return Err(usage(
            format!("the run's gate is pinned to `{}`", pinned.command),
            "start another run with `clk run --new \"IDEA\"` to use another",
        ));
    }
    Ok(settings)
}

/// Checks the models, the cluster and the repository, and returns the sandbox to use.
pub fn check<'a>(
    session: &Session,
    settings: &Settings,
    roster: impl IntoIterator<Item = &'a Role>,
    observer: &mut dyn Observer,
) -> Result<Sandbox> {
    check_models(&session.providers, settings, roster)?;
    cluster::check(&settings.executor)?;
    let is_item = session
        .project
        .dir
        .worktree_run()
        .is_some_and(|run| run.id().item().is_some());
    if let Some(warning) = lack_of_budget(&session.providers, settings).filter(|_| !is_item) {
        observer.notice(Notice::Warning(warning));
    }
    let project = session.project;
    for note in checks::preflight(project.root(), settings)? {
        observer.notice(Notice::Note(note));
    }
    worktree::sandbox(project, settings)
}

/// The same for a backlog's night, as far as its items have it in common.
pub fn check_for_night(
    config: &Config,
    roster: &[Role],
    observer: &mut dyn Observer,
) -> Result<()> {
    let (providers, settings) = (Providers::new(config)?, &config.settings);
    if providers.is_dry_run(&settings.default_provider) {
        return Err(usage(
            "a backlog needs a model, and none is chosen",
            "run `clk setup`, or pass --provider",
        ));
    }
    check_models(&providers, settings, roster)?;
    if let Some(warning) = lack_of_budget(&providers, settings) {
        observer.notice(Notice::Warning(warning));
    }
    Ok(())
}

fn lack_of_budget(providers: &Providers, settings: &Settings) -> Option<String> {
    let provider = &settings.default_provider;
    let model = providers.model(provider, settings.model.as_deref()).ok()?;
    let is_free = model.price == Some(Price::default());
    let has_budget = settings.budget.max_cost.is_some() || settings.budget.max_tokens.is_some();
    (!is_free && !has_budget).then(|| {
        format!("no budget limits what {provider} may charge for this run; --max-cost or --max-tokens sets one")
    })
}

/// Every model that the run could call must be known, and priced if the budget is in money.
fn check_models<'a>(
    providers: &Providers,
    settings: &Settings,
    roster: impl IntoIterator<Item = &'a Role>,
) -> Result<()> {
    let check = |provider: &ProviderName, model: Option<&str>| {
        let model = providers.model(provider, model)?;
        if settings.budget.max_cost.is_some() && model.price.is_none() {
            return Err(unpriced(provider, &model.name));
        }
        Ok(())
    };
    let default = &settings.default_provider;
    let default_model = settings.model.as_deref();
    if !providers.is_dry_run(default) {
        for role in roster {
            match &role.provider {
                Some(own) if own != default => check(own, role.model.as_deref())?,
                _ => check(default, role.model.as_deref().or(default_model))?,
            }
        }
    }
    check(default, default_model)?;
    for other in settings.fallback.iter().chain(&settings.loops.providers) {
        if other != default {
            check(other, None)?;
        }
    }
    Ok(())
}

fn unpriced(provider: &ProviderName, model: &str) -> anyhow::Error {
    const EXAMPLE: &str = r#"{"input_per_1k": 0.003, "output_per_1k": 0.015}"#;
    usage(
        format!("--max-cost needs a price, and model {model} has none"),
        format!(
            "give its price, with `clk configure --set providers.{provider}.pricing='{EXAMPLE}'`, \
             or use --max-tokens"
        ),
    )
}
