//! One reply, and what its agent has yet to hear of it.

use std::ops::Range;
use std::sync::Arc;

use crate::events::{
    AgentName, Claim, CommandKind, CommandReport, Exit, Image, Measurements, MetricReading,
    RelPath, Reply, Signal, Text,
};
use crate::text::{abridged, headline};

/// One reply with its results. A measurement has a single turn, with no reply.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub reply: Option<Arc<Reply>>,
    pub notes: Vec<Note>,
    /// Where in `notes` the first step began, and then where each step ended.
    pub step_bounds: Vec<usize>,
    /// The pictures that it has read.
    pub images: Vec<Image>,
    /// Whether the watchdog found no progress, no evidence and no unseen tree in it.
    pub idle: bool,
    /// A failed step takes back the claim to be done.
    pub claim: Option<Claim>,
    /// The reply's lines of the form `KEY: text`, in order.
    pub signals: Vec<(Signal, Text)>,
    /// Whether a trial of the task's own commit has failed.
    pub failed_a_trial: bool,
    /// The runs of a metric in scratch copies. Its agent is not told of them.
    pub repeats: Vec<Repeat>,
}

/// One of several runs of a metric.
#[derive(Clone, Debug)]
pub struct Repeat {
    pub run: CommandRun,
    pub took_ms: u64,
}

/// One result of a turn, which the agent's next prompt tells it of.
#[derive(Clone, Debug)]
pub enum Note {
    Changed(Vec<RelPath>),
    /// The result of a read or a search.
    Saw(Text),
    Ran(Box<CommandRun>),
    /// A step could not be carried out.
    Rejected(Text),
    /// Some actions did not run, because an earlier one failed.
    Skipped,
    /// Nothing of the reply was applied.
    Malformed(Text),
    /// The kernel would not do something that the reply asked for, or objects to the result.
    Refused(Text),
    Answer {
        from: AgentName,
        text: Text,
    },
    /// Other work has landed, and the worktree now holds it too.
    Merged,
    Conflict(Text),
}

/// A command that has run, with its result.
#[derive(Clone, Debug)]
pub struct CommandRun {
    pub kind: CommandKind,
    pub line: Text,
    pub exit: Exit,
    pub output: Text,
    pub remarks: Vec<Text>,
    pub measured: Measurements,
}

impl CommandRun {
    pub fn new(kind: CommandKind, line: &Text, report: &CommandReport) -> Self {
        Self {
            kind,
            line: line.clone(),
            exit: report.exit,
            output: report.output.clone(),
            remarks: report.remarks.clone(),
            measured: report.measured.clone(),
        }
    }

    /// One line on the result.
    pub fn summary(&self) -> String {
        let mut summary = if self.exit.is_success() {
            format!("`{}` passed", self.line)
        } else {
            format!("`{}` failed ({})", self.line, self.exit)
        };
        if let Some(tests) = self.measured.tests {
            summary += &format!(": {} passed, {} failed", tests.passed, tests.failed);
        }
        for remark in &self.remarks {
            summary += &format!(". {remark}");
        }
        summary
    }

    /// The output's last line, cut to `width` characters.
    pub fn last_words(&self, width: usize) -> String {
        let last = self.output.trim_end().lines().last();
        headline(last.unwrap_or_default(), width)
    }

    /// What a metric's command measured, or why it measured nothing.
    pub fn metric(&self) -> Result<f64, String> {
        let line = &self.line;
        if !self.exit.is_success() {
            let last_words = self.last_words(200);
            return Err(format!(
                "the metric `{line}` failed ({}): {last_words}",
                self.exit
            ));
        }
        match &self.measured.metric {
            Some(MetricReading::Value(value)) => Ok(*value),
            Some(MetricReading::Missing(why)) => {
                Err(format!("the metric `{line}` gave no measurement: {why}"))
            }
            None => Err(format!("the metric `{line}` gave no measurement")),
        }
    }
}

/// A failure's summary, with as much of its output as whoever must mend it is shown.
pub fn with_output(summary: &str, output: &str) -> String {
    const QUOTED_BYTES: usize = 6000;
    let text = format!("{summary}\n{}", abridged(output, QUOTED_BYTES));
    text.trim_end().to_owned()
}

impl Turn {
    pub fn commands(&self, kind: CommandKind) -> impl Iterator<Item = &CommandRun> {
        self.notes.iter().filter_map(move |note| match note {
            Note::Ran(run) if run.kind == kind => Some(&**run),
            _ => None,
        })
    }

    pub fn says_done(&self) -> bool {
        self.claim == Some(Claim::Done)
    }

    /// A model that calls tools has not finished until it stops calling them.
    fn awaits_answers_to_calls(&self) -> bool {
        self.claim.is_none() && self.reply.as_ref().is_some_and(|reply| reply.has_calls())
    }

    /// What came of one of the reply's steps, unless it was skipped.
    pub fn notes_of_step(&self, step: usize) -> Option<Range<usize>> {
        Some(*self.step_bounds.get(step)?..*self.step_bounds.get(step + 1)?)
    }

    /// Whether the agent must be asked again before its work can be judged.
    pub fn has_news(&self) -> bool {
        self.awaits_answers_to_calls()
            || self.notes.iter().any(|note| match note {
                Note::Changed(_) | Note::Skipped | Note::Merged => false,
                Note::Ran(run) => run.kind == CommandKind::Work && !self.says_done(),
                Note::Saw(_) | Note::Refused(_) => !self.says_done(),
                Note::Rejected(_)
                | Note::Malformed(_)
                | Note::Answer { .. }
                | Note::Conflict(_) => true,
            })
    }

    /// Whether the agent asked for something in this turn, and is owed the result.
    pub fn awaits_results(&self) -> bool {
        let is_result = |note: &Note| match note {
            Note::Saw(_) | Note::Rejected(_) | Note::Answer { .. } => true,
            Note::Ran(run) => run.kind == CommandKind::Work,
            _ => false,
        };
        self.awaits_answers_to_calls() || (!self.says_done() && self.notes.iter().any(is_result))
    }

    pub fn failed_a_check(&self) -> bool {
        let validations = self.commands(CommandKind::Validation);
        let mut checks = validations.chain(self.commands(CommandKind::Gate));
        self.failed_a_trial || checks.any(|run| !run.exit.is_success())
    }

    pub fn has_changed_files(&self) -> bool {
        self.notes
            .iter()
            .any(|note| matches!(note, Note::Changed(_)))
    }

    pub fn is_malformed(&self) -> bool {
        self.notes
            .iter()
            .any(|note| matches!(note, Note::Malformed(_)))
    }

    /// Whether the reply was malformed, or any of it was refused.
    pub fn was_refused(&self) -> bool {
        self.is_malformed()
            || self
                .notes
                .iter()
                .any(|note| matches!(note, Note::Refused(_)))
    }

    /// Drops the results of the checks, because the tree that they ran on has changed.
    pub fn forget_checks(&mut self) {
        self.repeats.clear();
        self.notes
            .retain(|note| !matches!(note, Note::Ran(run) if run.kind != CommandKind::Work));
    }
}
