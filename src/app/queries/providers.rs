//! Which providers there are, and which model a run would use.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::agents::Providers;
use crate::app::observer::Observer;
use crate::app::project::Project;
use crate::config::{Config, Override, ProviderKind};
use crate::events::ProviderName;

/// Every provider that the settings know. It displays as a table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProviderList {
    /// The default provider.
    pub active: ProviderName,
    pub providers: Vec<ProviderView>,
}

/// A provider, as far as can be told without the network.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProviderView {
    pub name: ProviderName,
    #[serde(rename = "type")]
    pub kind: ProviderKind,
    pub model: Option<String>,
    pub endpoint: Option<String>,
    /// Why it is not ready.
    pub lacks: Option<String>,
}

pub fn list(project: &Project, observer: &mut dyn Observer) -> Result<ProviderList> {
    let config = project.config(&[], observer)?;
    let descriptions = Providers::new(&config)?.describe();
    let providers = descriptions.into_iter().map(|described| ProviderView {
        name: described.name,
        kind: described.kind,
        model: described.model,
        endpoint: described.endpoint,
        lacks: described.ready.err(),
    });
    Ok(ProviderList {
        active: config.settings.default_provider.clone(),
        providers: providers.collect(),
    })
}

impl fmt::Display for ProviderList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lengths = self.providers.iter().map(|provider| provider.name.len());
        let width = lengths.max().unwrap_or(0);
        for provider in &self.providers {
            let mark = if provider.name == self.active {
                '*'
            } else {
                ' '
            };
            let model = provider.model.as_deref().unwrap_or_default();
            let standing = match (&provider.lacks, &provider.endpoint) {
                (Some(lack), _) => format!("not ready: {lack}"),
                (None, Some(endpoint)) => format!("ready: {model} at {endpoint}"),
                (None, None) => format!("ready: {model}"),
            };
            writeln!(
                f,
                "{mark} {:width$}  {}",
                provider.name,
                standing.trim_end()
            )?;
        }
        Ok(())
    }
}

/// What a new run's roles call, unless they name another.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DefaultModel {
    DryRun,
    Model {
        provider: ProviderName,
        name: String,
    },
}

pub fn default_model(project: &Project, overrides: &[Override]) -> Result<DefaultModel> {
    let config = Config::load(project.dir.owners_root(), &project.env, overrides)?;
    let providers = Providers::new(&config)?;
    let provider = &config.settings.default_provider;
    let model = providers.model(provider, config.settings.model.as_deref())?;
    if providers.is_dry_run(provider) {
        return Ok(DefaultModel::DryRun);
    }
    Ok(DefaultModel::Model {
        provider: model.provider,
        name: model.name.to_string(),
    })
}
