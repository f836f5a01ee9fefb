//! The files that a metric rests on. One more line in such a file can print another number.

use std::collections::BTreeSet;

use super::executed::Executed;
use crate::events::settings::Metric;
use crate::protocol::limit::Limit;

/// Which of the `--protect` files an agent may not change in any way, not even by adding lines.
pub enum Frozen {
    Only(BTreeSet<String>),
    /// Also any new file that a glob matches.
    All,
}

impl Frozen {
    pub fn nothing() -> Self {
        Self::Only(BTreeSet::new())
    }

    pub fn includes(&self, path: &str) -> bool {
        match self {
            Self::Only(paths) => paths.contains(path),
            Self::All => true,
        }
    }
}

/// The scripts that the metric, its limits and its holdout execute.
pub fn measuring_scripts(metric: &Metric) -> BTreeSet<String> {
    let limits = metric.limits.iter().filter_map(|text| Limit::parse(text));
    let lines = metric.command.iter().chain(&metric.holdout);
    lines
        .map(|line| &**line)
        .chain(limits.map(|limit| limit.command))
        .flat_map(|line| Executed::by(line).into_files())
        .collect()
}
