//! Reading a command's results, once, as it ends. What is read here is logged with them.

use super::{metric, results};
use crate::events::settings::Metric;
use crate::events::{Command, CommandKind, CommandReport, MetricReading, Text};
use crate::pattern::regex;
use crate::protocol::fingerprint::fingerprint;
use crate::protocol::notes::notes_files;
use crate::workspace::secrets::Secrets;

/// Fills in a report's [`Measurements`], under one run's settings.
pub struct Meter {
    metric: Metric,
    secrets: Secrets,
}

impl Meter {
    pub fn new(metric: &Metric, secrets: &Secrets) -> Self {
        Self {
            metric: metric.clone(),
            secrets: secrets.clone(),
        }
    }

    /// The tests are counted already: that takes the whole output, and a report has only its ends.
    pub fn measure(&self, command: &Command, report: &mut CommandReport) {
        // A reading may quote part of the output, and half a secret would escape the log's
        // redaction.
        let output = self.secrets.redact(&report.output);
        let measured = &mut report.measured;
        measured.fingerprint = fingerprint(&command.line, &output);
        measured.metric =
            (command.kind == CommandKind::Metric).then(|| self.read_metric(&command.line, &output));
        if command.trial.is_none() && measured.tests.is_some() {
            measured.results = results::in_output(&output);
        }
        measured.notes_files = notes_files(&report.changes);
        measured.installs = command.kind == CommandKind::Work && may_install(&command.line);
        measured.changes_dependencies &= !has_package_manager(&command.line);
    }

    /// For what a provider's own tools did, which has no output.
    pub fn measure_edits(&self, report: &mut CommandReport) {
        report.measured.notes_files = notes_files(&report.changes);
    }

    /// A limit's command prints something else, so the metric's expression is not for it.
    fn read_metric(&self, line: &Text, output: &str) -> MetricReading {
        let mut own = self.metric.command.iter().chain(&self.metric.holdout);
        let regex = self
            .metric
            .regex
            .as_deref()
            .filter(|_| own.any(|own| own == line));
        match metric::read(output, regex) {
            Ok(value) => MetricReading::Value(value),
            Err(why) => MetricReading::Missing(why.into()),
        }
    }
}

/// Whether the line has a package manager, and a word by which one fetches packages.
fn may_install(line: &str) -> bool {
    let verb = regex!(r"\b(?:install|sync|add|ci|i|get|download|fetch|restore)\b");
    has_package_manager(line) && verb.is_match(line)
}

fn has_package_manager(line: &str) -> bool {
    regex!(r"\b(?:pip3?|uv|poetry|npm|pnpm|yarn|bundle|go|cargo|dotnet)\b").is_match(line)
}
