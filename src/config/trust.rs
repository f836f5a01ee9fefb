//! The user's confirmation of a project's risky values.
//!
//! A clone or an agent could have written the project's files, so a value there that could do harm
//! counts only once the user has confirmed it. Each confirmation is a file outside the project.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::key::Key;
use super::layers::{GivenValue, Layers};
use super::provider::Tools;
use super::source::Env;
use super::{files, resolve};
use crate::error::usage;
use crate::events::settings::{ExecutorKind, Sandbox, SandboxMode};
use crate::events::{ProviderName, Settings};

/// Confirms the project's risky values as they are, and returns a description of each.
pub fn trust(root: &Path, env: &Env) -> Result<Vec<String>> {
    let layers = Layers::read(root, env, &[])?;
    let mut confirmed = Vec::new();
    for risk in risks(&layers)? {
        confirm(root, env, risk.given)?;
        confirmed.push(risk.description);
    }
    Ok(confirmed)
}

/// Fails if the project has a risky value that the user has not confirmed.
pub(super) fn require(root: &Path, env: &Env, layers: &Layers) -> Result<()> {
    let trust_all = env.get("CLK_TRUST_PROJECT");
    if trust_all.is_some_and(|value| value.trim().eq_ignore_ascii_case("true")) {
        return Ok(());
    }
    let mut unconfirmed = String::new();
    for risk in risks(layers)? {
        if !confirmation_file(root, env, risk.given).is_ok_and(|file| file.exists()) {
            unconfirmed += &format!("\n  {}", risk.description);
        }
    }
    if unconfirmed.is_empty() {
        return Ok(());
    }
    Err(usage(
        format!("this project has settings that you have not confirmed:{unconfirmed}"),
        "if they are what you want, run `clk configure --trust`",
    ))
}

pub(super) fn confirm(root: &Path, env: &Env, given: &GivenValue) -> Result<()> {
    let file = confirmation_file(root, env, given)?;
    let cannot_write = || format!("cannot write {}", file.display());
    if let Some(folder) = file.parent() {
        fs::create_dir_all(folder).with_context(cannot_write)?;
    }
    fs::write(&file, "").with_context(cannot_write)
}

/// The file whose existence confirms this value of this key in this project.
fn confirmation_file(root: &Path, env: &Env, given: &GivenValue) -> Result<PathBuf> {
    let mut hash = blake3::Hasher::new();
    hash.update(root.canonicalize()?.as_os_str().as_encoded_bytes());
    hash.update(format!("\0{}\0{}", given.key, given.value).as_bytes());
    let folder = files::user_folder(env)?.join("trusted");
    Ok(folder.join(hash.finalize().to_hex().as_str()))
}

/// The harm that a key could do, if any.
pub(super) fn danger(key: &Key) -> Option<&'static str> {
    match key.field() {
        "endpoint" | "type" | "key_type" => Some("decides where your key or login is sent"),
        "forge.kind" | "forge.url" => Some("decides where your forge's token is sent"),
        "tools" => Some("lets a program edit files by itself"),
        "command" | "args" | "briefing.command" => Some("names a program to run"),
        "briefing.webhook" => Some("sends reports to that address"),
        "executor.address" => Some("sends the project's files to that address"),
        "executor.kind" => Some("runs commands on a cluster, with no sandbox"),
        field if field.starts_with("sandbox.") => Some("loosens the sandbox"),
        _ => None,
    }
}

/// A value of the project's that is in force, and allows more than the user chose to.
struct Risk<'a> {
    given: &'a GivenValue,
    description: String,
}

fn risks(layers: &Layers) -> Result<Vec<Risk<'_>>> {
    let comparison = Comparison::new(layers)?;
    let mut risks = Vec::new();
    for given in layers.in_force() {
        let GivenValue { key, value, source } = given;
        if let Some(danger) = danger(key)
            && source.is_project()
            && comparison.allows_more(key, value)
        {
            let description = format!("{key} = {value} (from {source}) {danger}");
            risks.push(Risk { given, description });
        }
    }
    Ok(risks)
}

/// The configuration with the project's values and without them.
struct Comparison<'a> {
    all: &'a Layers,
    users: Layers,
    sandbox: Sandbox,
    users_sandbox: Sandbox,
    /// The providers that can use a login of the user's.
    programs: Vec<ProviderName>,
}

impl<'a> Comparison<'a> {
    fn new(all: &'a Layers) -> Result<Self> {
        let users = all.filtered(|given| !given.source.is_project());
        let mut providers = resolve::providers(all)?;
        providers.retain(|_, provider| provider.kind.is_program());
        Ok(Self {
            sandbox: sandbox_of(all)?,
            users_sandbox: sandbox_of(&users)?,
            programs: providers.into_keys().collect(),
            all,
            users,
        })
    }

    /// Whether the project's `value` for a dangerous `key` allows more than the user's own choice.
    fn allows_more(&self, key: &Key, value: &Value) -> bool {
        let users_value = self.users.get(key).map(|given| &given.value);
        if users_value.unwrap_or(&Value::Null) == value {
            return false;
        }
        let sandbox = &self.sandbox;
        let users = &self.users_sandbox;
        match (key, key.field()) {
            (Key::Provider(name, _), "endpoint") => self.sends_users_key_or_login(name),
            (Key::Provider(name, _), "key_type") => self.sends_users_key(name),
            (Key::Provider(name, _), "type") => {
                let changes_type = users_value.is_some() || *value != json!(name);
                changes_type && self.sends_users_key_or_login(name)
            }
            (_, "tools") => *value == json!(Tools::Native),
            (_, "executor.kind") => *value != json!(ExecutorKind::Local),
            // Bubblewrap is the tightest mode, and nothing is looser than none.
            (_, "sandbox.mode") => {
                sandbox.mode != users.mode
                    && sandbox.mode != SandboxMode::Bubblewrap
                    && users.mode != SandboxMode::Off
            }
            (_, "sandbox.network") => sandbox.network && !users.network,
            (_, "sandbox.view") => !sandbox.view && users.view,
            (_, "sandbox.writable") => {
                let is_new = |folder| !users.writable.contains(folder);
                sandbox.writable.iter().any(is_new)
            }
            _ => !value.is_null() && *value != json!([]),
        }
    }

    fn sends_users_key(&self, provider: &ProviderName) -> bool {
        let key = self.all.get(&Key::provider(provider, "api_key"));
        key.is_some_and(|key| !key.value.is_null() && !key.source.is_project())
    }

    fn sends_users_key_or_login(&self, provider: &ProviderName) -> bool {
        self.sends_users_key(provider) || self.programs.contains(provider)
    }
}

/// The other settings are left out, because the user's alone need not be valid together.
fn sandbox_of(layers: &Layers) -> Result<Sandbox> {
    let of_sandbox = layers.filtered(|given| given.key.field().starts_with("sandbox."));
    Ok(resolve::settings(&of_sandbox, &Settings::default())?.sandbox)
}
