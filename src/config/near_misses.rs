//! Lines and variables that were meant to set something, such as a budget, and do not.

use std::path::Path;

use super::variables::Variables;
use super::{Env, files, original};
use crate::pattern::regex;

/// A warning for each such line. It quotes no value, which could be a key.
pub fn in_dotenv(path: &Path, variables: &Variables) -> Vec<String> {
    let text = files::read_text(path).unwrap_or_default();
    let mut warnings = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let is_read = files::assignment(line).is_some_and(|(name, _)| is_known(&name, variables));
        let name = regex!(
            r#"(?i)^\s*(?:(?:export|setx?|setenv|env)\s+(?:-\w+\s+)?|\$env:|-\s+)?["']?([\w.-]+)"#
        );
        if let Some(found) = name.captures(line).filter(|_| !is_read)
            && let Some(meant) = meant_by(&found[1], variables)
        {
            let path = path.display();
            warnings.push(format!(
                "line {number} of {path} sets nothing; write it as {meant}=VALUE"
            ));
        }
    }
    warnings
}

pub fn in_environment(env: &Env, variables: &Variables) -> Vec<String> {
    let unknown = env.keys().filter(|name| !is_known(name, variables));
    let warnings = unknown.filter_map(|name| {
        let meant = meant_by(name, variables)?;
        Some(format!(
            "the variable {} sets nothing; name it {meant}",
            name.escape_debug()
        ))
    });
    warnings.collect()
}

fn is_known(name: &str, variables: &Variables) -> bool {
    variables.contains(name) || original::is_variable(name)
}

/// Another program's `MAX_TOKENS` is not meant for clk.
fn meant_by(written: &str, variables: &Variables) -> Option<String> {
    let name = written
        .trim_start_matches('-')
        .to_uppercase()
        .replace(['.', '-'], "_");
    let rest = name
        .strip_prefix("CLK_")
        .or(name.starts_with("BUDGET_").then_some(&name))?;
    let mut spellings = vec![format!("CLK_{rest}"), format!("CLK_BUDGET_{rest}")];
    spellings.extend([format!("CLK_{rest}_S"), format!("CLK_BUDGET_{rest}_S")]);
    spellings.extend((rest == "BUDGET").then(|| "CLK_BUDGET_MAX_COST".to_owned()));
    spellings
        .into_iter()
        .find(|spelling| variables.contains(spelling))
}
