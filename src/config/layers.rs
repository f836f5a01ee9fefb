//! Reads every source, and keeps each value that was given together with where it came from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::files::{self, ConfigFiles, PROVIDERS_FILE, SETTINGS_FILE};
use super::key::Key;
use super::near_misses;
use super::provider::ProviderKind;
use super::source::{Env, Override, Scope, Source};
use super::variables::{Variable, Variables};
use super::{json, original, value};
use crate::error::usage;
use crate::events::{ProviderName, REDACTION_MARK};
use crate::text::list;

/// A value that one source gave. Its key exists, and it is valid for that key.
#[derive(Clone)]
pub struct GivenValue {
    pub key: Key,
    pub value: Value,
    pub source: Source,
}

/// All that the sources gave, before it is added up.
#[derive(Clone, Default)]
pub struct Layers {
    /// The weakest first, so a key's last value is the one in force.
    pub values: Vec<GivenValue>,
    /// The user's `.env`, then the project's.
    pub dotenvs: Vec<Env>,
    /// Every API key that was given. One that lost to another is still secret.
    pub api_keys: Vec<String>,
    /// The names of the Python original's settings that were passed over.
    pub ignored: BTreeSet<String>,
    /// A warning for each `.env` that could not be read, and each setting that is nearly right.
    passed_over: Vec<String>,
}

impl Layers {
    pub fn read(root: &Path, env: &Env, overrides: &[Override]) -> Result<Self> {
        let user = ConfigFiles::read_users(env)?;
        let project = ConfigFiles::read(Scope::Project, files::project_folder(root))?;

        // A provider has its variables in every layer, whichever layer declares it.
        let mut declared = Self::default();
        for files in user.iter().chain([&project]) {
            declared.add_files(files)?;
        }
        declared.add_flags(overrides)?;
        let variables = Variables::new(&declared.provider_names());

        let mut layers = Self::default();
        if let Some(user) = &user {
            layers.add_files(user)?;
            layers.add_dotenv(&variables, Scope::User, &user.folder)?;
        }
        layers.add_files(&project)?;
        layers.add_dotenv(&variables, Scope::Project, root)?;
        layers.add_variables(&variables, env, |variable| Source::Environment { variable })?;
        layers
            .passed_over
            .extend(near_misses::in_environment(env, &variables));
        layers.add_flags(overrides)?;
        Ok(layers)
    }

    pub fn add_flags(&mut self, overrides: &[Override]) -> Result<()> {
        for flag in overrides {
            self.add(Key::parse(&flag.key), &json!(flag.value), &Source::Flag)?;
        }
        Ok(())
    }

    pub fn add_files(&mut self, files: &ConfigFiles) -> Result<()> {
        let source = files.source(SETTINGS_FILE);
        for (path, value) in json::leaves(&files.settings) {
            if path != "version" {
                self.add(Key::Setting(path), &value, &source)?;
            }
        }

        let source = files.source(PROVIDERS_FILE);
        for (name, value) in as_object(&files.providers, PROVIDERS_FILE, &source)? {
            match name.as_str() {
                "active" if value.is_null() => {}
                "active" => self.add(Key::default_provider(), value, &source)?,
                "providers" => {
                    for (provider, block) in as_object(value, name, &source)? {
                        self.add_provider_block(provider, block, &source)?;
                    }
                }
                _ => {
                    return Err(usage(
                        format!("unknown setting `{}` (from {source})", name.escape_debug()),
                        r#"the file's shape is {"active": NAME, "providers": {NAME: {…}}}"#,
                    ));
                }
            }
        }
        Ok(())
    }

    fn add_provider_block(&mut self, name: &str, block: &Value, source: &Source) -> Result<()> {
        let block = as_object(block, name, source)?;
        let name = ProviderName::new(name.to_lowercase());
        let kind = block.get("type").and_then(Value::as_str).unwrap_or(&name);
        for (field, value) in block {
            if !original::is_boilerplate(kind, field, value) {
                let key = Key::provider(&name, original::renamed_provider_field(field));
                self.add(key, value, source)?;
            }
        }
        Ok(())
    }

    fn add_dotenv(&mut self, variables: &Variables, scope: Scope, folder: &Path) -> Result<()> {
        let path = folder.join(".env");
        match files::read_dotenv(&path) {
            Ok(dotenv) => {
                self.add_variables(variables, &dotenv, |variable| Source::Dotenv {
                    scope,
                    path: path.clone(),
                    variable,
                })?;
                self.dotenvs.push(dotenv);
                self.passed_over
                    .extend(near_misses::in_dotenv(&path, variables));
            }
            Err(error) => {
                let warning = format!("{} was not read: {error}", path.display());
                self.passed_over.push(warning);
            }
        }
        Ok(())
    }

    /// A variable that is empty counts as unset.
    fn add_variables(
        &mut self,
        variables: &Variables,
        env: &Env,
        source_of: impl Fn(String) -> Source,
    ) -> Result<()> {
        let value_of = |name: &str| env.get(name).filter(|value| !value.trim().is_empty());
        for Variable { name, key } in variables.iter() {
            if let Some(value) = value_of(name) {
                self.add(key.clone(), &json!(value), &source_of(name.clone()))?;
            }
        }
        for name in env.keys() {
            if value_of(name).is_none() || variables.contains(name) {
                continue;
            }
            if original::is_variable(name) {
                self.ignored.insert(name.clone());
            } else {
                variables.check_unknown(name, &source_of(name.clone()))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, key: Key, given: &Value, source: &Source) -> Result<()> {
        if let Key::Provider(name, _) = &key {
            check_provider_name(name, source)?;
        }
        if !key.exists() {
            let name = original::unimplemented(&key).ok_or_else(|| key.unknown(source))?;
            self.ignored.insert(name);
            return Ok(());
        }
        let value = value::checked(&key, given, source)?;
        if key.is_api_key() {
            // A file that was restored from the log has the mark where its key was.
            if value == REDACTION_MARK {
                return Ok(());
            }
            self.api_keys.extend(value.as_str().map(str::to_owned));
        }
        self.values.push(GivenValue {
            key,
            value,
            source: source.clone(),
        });
        Ok(())
    }

    /// Layers with just the values that `keep` picks.
    pub fn filtered(&self, keep: impl Fn(&GivenValue) -> bool) -> Self {
        let mut values = self.values.clone();
        values.retain(keep);
        Self {
            values,
            ..Self::default()
        }
    }

    /// The value in force for `key`.
    pub fn get(&self, key: &Key) -> Option<&GivenValue> {
        self.values.iter().rfind(|given| given.key == *key)
    }

    /// The value in force for each key that has one, in the order of the keys.
    pub fn in_force(&self) -> impl Iterator<Item = &GivenValue> {
        let mut by_key = BTreeMap::new();
        for given in &self.values {
            by_key.insert(&given.key, given);
        }
        by_key.into_values()
    }

    /// The built-in providers, and those that were given a type.
    pub fn provider_names(&self) -> Vec<ProviderName> {
        let kinds = ProviderKind::VARIANTS.iter();
        let mut names: Vec<_> = kinds.map(|kind| ProviderName::new(kind.name())).collect();
        for given in &self.values {
            if let Key::Provider(name, field) = &given.key
                && field == "type"
            {
                names.push(name.clone());
            }
        }
        names
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.passed_over.clone();
        if !self.ignored.is_empty() {
            let names = list(self.ignored.iter().map(|name| name.escape_debug()));
            warnings.push(format!("not implemented by clk, so ignored: {names}"));
        }
        warnings
    }
}

fn check_provider_name(name: &str, source: &Source) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.:".contains(c);
    if !name.is_empty() && name.chars().all(is_allowed) {
        return Ok(());
    }
    let name = name.escape_debug();
    Err(usage(
        format!("`{name}` (from {source}) cannot name a provider"),
        "use letters, digits, `_`, `-`, `.` and `:`",
    ))
}

fn as_object<'a>(value: &'a Value, name: &str, source: &Source) -> Result<&'a Map<String, Value>> {
    value.as_object().ok_or_else(|| {
        let name = name.escape_debug();
        usage(
            format!("`{name}` (from {source}) is not a JSON object"),
            "correct it there, or remove it",
        )
    })
}
