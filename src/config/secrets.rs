//! What must stay out of logs, commits and commands' environment.

use std::collections::BTreeSet;
use std::fs;

use super::Env;
use crate::pattern::regex;

use super::loaded::Config;
use crate::events::REDACTION_MARK;
use crate::events::settings::ForgeKind;

/// Anything shorter is a placeholder, such as the `none` that a local server takes for a key.
pub const SHORTEST_SECRET: usize = 8;

const VENDOR_VARIABLES: [&str; 8] = [
    "OPENAI_API_KEY",
    "CODEX_API_KEY",
    "OPENROUTER_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
];

impl Config {
    /// The texts to redact.
    pub fn secret_values(&self) -> Vec<String> {
        let mut values = self.withheld_values();
        for (name, value) in &self.env {
            // Such a name may also stand for the file that holds a key.
            if sounds_secret(name) && !value.starts_with(['/', '~']) {
                values.push(value.clone());
            }
        }
        let remotes = fs::read_to_string(self.root.join(".git/config")).unwrap_or_default();
        let dotenvs = self.layers.dotenvs.iter().flat_map(Env::values);
        let texts = self.env.values().chain(dotenvs).chain([&remotes]);
        // Most machines have no such text, and then the pattern is never compiled.
        for text in texts.filter(|text| text.contains("://") && text.contains('@')) {
            let urls = regex!(r"://[^\s/:@]*:([^\s/]+)@").captures_iter(text);
            values.extend(urls.map(|url| url[1].to_owned()));
        }
        real_ones(&values)
    }

    /// Those of them that commands do not get. They do get a registry's token, for one.
    pub fn withheld_values(&self) -> Vec<String> {
        let mut values = self.layers.api_keys.clone();
        values.extend(self.ray_token());
        for (name, value) in &self.env {
            if holds_clks_key(name) {
                values.push(value.clone());
            }
        }
        for (name, value) in self.layers.dotenvs.iter().flatten() {
            if sounds_secret(name) {
                values.push(value.clone());
            }
        }
        real_ones(&values)
    }

    /// The variables to take out of commands' environment: those meant for providers' keys, and
    /// any other that holds a copy of such a key.
    pub fn secret_variables(&self) -> Vec<String> {
        let is_key = |value: &str| {
            !is_placeholder(value) && self.layers.api_keys.iter().any(|key| key == value)
        };
        let mut names = BTreeSet::from(VENDOR_VARIABLES);
        for (name, value) in &self.env {
            if holds_clks_key(name) || is_key(value.trim()) {
                names.insert(name);
            }
        }
        names.into_iter().map(str::to_owned).collect()
    }
}

fn real_ones(values: &[String]) -> Vec<String> {
    let trimmed = values.iter().map(|value| value.trim());
    let secrets: BTreeSet<_> = trimmed.filter(|value| !is_placeholder(value)).collect();
    secrets.into_iter().map(str::to_owned).collect()
}

/// Whether the variable is for a provider's key or a forge's token.
fn holds_clks_key(name: &str) -> bool {
    let mut forges = ForgeKind::ALL.iter();
    VENDOR_VARIABLES.contains(&name)
        || forges.any(|forge| forge.token_variables().contains(&name))
        || (name.starts_with("CLK_") && name.ends_with("_API_KEY"))
}

fn sounds_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let endings = ["KEY", "TOKEN", "PASSWORD", "PASSWD", "_PASS"];
    name.contains("SECRET") || endings.iter().any(|ending| name.ends_with(ending))
}

/// Redacting `none` or `postgres` would mangle every text that has the word.
fn is_placeholder(value: &str) -> bool {
    let is_word = value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase());
    value.len() < SHORTEST_SECRET || is_word || value == REDACTION_MARK
}
