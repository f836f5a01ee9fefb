//! One item of the backlog, and how its events change it.

use std::collections::BTreeSet;

use crate::events::backlog::{
    Acceptance, Amount, ItemEvent, Limits, NewItem, PullRequest, RunReport,
};
use crate::events::{CommitId, ItemNumber, RunId, Status, Text};

/// All that the backlog's log says of one item.
#[derive(Clone, Debug)]
pub struct Item {
    pub number: ItemNumber,
    pub spec: NewItem,
    /// How many items take their turn before it.
    pub place: usize,
    /// The last is its present one. It has several if it had to be built again.
    pub runs: Vec<RunId>,
    /// The latest of its present run.
    pub report: Option<RunReport>,
    /// By all its runs, as far as they have reported.
    pub spent: Amount,
    /// What is reserved for it. Set from its start until its report.
    pub grant: Option<Limits>,
    /// What was left of its last grant.
    pub unspent: Limits,
    /// All that the owner and its reviewers have said of it, and its runs were not told directly.
    pub words: Vec<Text>,
    /// How many of those its run has heard, and how many it was given at its latest start.
    pub words_heard: usize,
    pub words_given: usize,
    /// How many of them its earlier runs had heard.
    pub words_heard_earlier: usize,
    /// Why it is to be built again from the start.
    pub rebuild: Option<Text>,
    /// Why its present run was begun in place of an earlier one.
    pub rebuilt_for: Option<Text>,
    /// What has become of an item that it comes after, which calls for another look.
    pub doubt: Option<Text>,
    /// How often its run has crashed, or been stopped or interrupted, under the night's process.
    pub setbacks: u32,
    /// The commit of a landing whose outcome is not logged.
    pub landing: Option<CommitId>,
    pub fate: Option<Fate>,
    pub publication: Publication,
}

/// How an item was closed.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Accepted(Acceptance),
    Rejected,
}

/// What the forge has of an item.
#[derive(Clone, Debug, Default)]
pub struct Publication {
    /// The remote's branch, which stays the same through all the item's runs.
    pub branch: Option<Text>,
    /// Every commit that clk may have put there, the latest last.
    pub pushed: Vec<CommitId>,
    pub request: Option<PullRequest>,
    /// The run's commit whose work the request has.
    pub head: Option<CommitId>,
    /// The comments and failed checks that have come back as work.
    pub marks: BTreeSet<Text>,
    pub redos: u32,
}

impl Item {
    pub(super) fn new(number: ItemNumber, spec: NewItem) -> Self {
        Self {
            number,
            spec,
            place: number.0 as usize - 1,
            runs: Vec::new(),
            report: None,
            spent: Amount::default(),
            grant: None,
            unspent: Limits::default(),
            words: Vec::new(),
            words_heard: 0,
            words_given: 0,
            words_heard_earlier: 0,
            rebuild: None,
            rebuilt_for: None,
            doubt: None,
            setbacks: 0,
            landing: None,
            fate: None,
            publication: Publication::default(),
        }
    }

    pub fn run(&self) -> Option<&RunId> {
        self.runs.last()
    }

    /// Whether its present run has a log.
    pub fn has_begun(&self) -> bool {
        self.report
            .as_ref()
            .is_some_and(|report| report.sittings > 0)
    }

    pub fn is_accepted(&self) -> bool {
        matches!(self.fate, Some(Fate::Accepted(_)))
    }

    /// Whether its pull request has all its present work.
    pub fn is_published(&self) -> bool {
        let head = self.report.as_ref().map(|report| &report.head);
        head.is_some() && head == self.publication.head.as_ref()
    }

    /// What its present run has spent.
    pub fn spent_by_run(&self) -> Amount {
        self.report
            .as_ref()
            .map(|report| report.spent)
            .unwrap_or_default()
    }

    pub(super) fn apply(&mut self, event: &ItemEvent) {
        match event {
            ItemEvent::Started { run, grant } => self.start(run, *grant),
            ItemEvent::Reported(report) => self.record_report(report),
            ItemEvent::Moved { .. } => {}
            ItemEvent::CalledUp => self.setbacks = 0,
            ItemEvent::Told(words) => self.hear(words),
            ItemEvent::SentBack { words, settings } => {
                self.spec
                    .settings
                    .flags
                    .extend(settings.flags.iter().cloned());
                self.spec.settings.cap = settings.cap.or(self.spec.settings.cap);
                self.hear(words);
            }
            ItemEvent::Reviewed { words, marks } => {
                self.publication.marks.extend(marks.iter().cloned());
                self.publication.redos += 1;
                self.hear(words);
            }
            ItemEvent::LandingBegan(commit) => self.landing = Some(commit.clone()),
            ItemEvent::KeptOut(why) => self.rebuild = Some(why.clone()),
            ItemEvent::Accepted(how) => self.close(Fate::Accepted(how.clone())),
            ItemEvent::Rejected => self.close(Fate::Rejected),
            ItemEvent::PushBegan { branch, commit } => {
                self.publication.branch = Some(branch.clone());
                self.publication.pushed.push(commit.clone());
            }
            ItemEvent::Published { request, head } => {
                self.publication.request = Some(request.clone());
                self.publication.head = Some(head.clone());
            }
        }
    }

    fn start(&mut self, run: &RunId, grant: Limits) {
        if self.run() != Some(run) {
            self.runs.push(run.clone());
            self.report = None;
            self.words_heard_earlier = self.words_heard_earlier.max(self.words_heard);
            self.words_heard = 0;
            self.rebuilt_for = self.rebuild.take();
        }
        self.grant = Some(grant);
        self.words_given = self.words.len();
    }

    /// What the run has spent between its last report and this one.
    pub(super) fn spent_until(&self, report: &RunReport) -> Amount {
        let before = self.spent_by_run();
        Amount::from_fn(|resource| {
            report
                .spent
                .of(resource)
                .saturating_sub(before.of(resource))
        })
    }

    fn record_report(&mut self, report: &RunReport) {
        let spent = self.spent_until(report);
        let highest = self.spent_by_run() + spent;
        self.spent = self.spent + spent;
        self.unspent = self.grant.take().unwrap_or_default().less(spent);
        // A run logs the words together with its beginning or its resumption.
        if report.sittings > self.report.as_ref().map_or(0, |earlier| earlier.sittings) {
            self.words_heard = self.words_given;
        }
        self.setbacks += u32::from(is_setback(report));
        self.report = Some(RunReport {
            spent: highest,
            ..report.clone()
        });
    }

    /// Words take up again whatever had come to rest, a rejected item too.
    fn hear(&mut self, words: &Text) {
        if !words.is_empty() {
            self.words.push(words.clone());
        }
        self.setbacks = 0;
        if self.fate.take().is_some() {
            self.publication.request = None;
            self.publication.head = None;
        }
        if let Some(doubt) = self.doubt.take().filter(|_| self.run().is_some()) {
            self.rebuild = Some(doubt);
        }
    }

    fn close(&mut self, fate: Fate) {
        self.fate = Some(fate);
        self.landing = None;
    }
}

/// Whether the run was cut short, through no fault of its work or its budget.
pub(super) fn is_setback(report: &RunReport) -> bool {
    report.error.is_some()
        || matches!(
            report.status,
            None | Some(Status::Stopped | Status::Interrupted)
        )
}
