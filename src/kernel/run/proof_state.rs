//! A run's requirements, the checks that are pinned for them, and what those have shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::events::{
    Assessment, Change, Check, CheckAuthor, Diff, Hunk, HunkFate, HunkResult, ProofStatus, RelPath,
    Release, Requirement, RequirementId, Specification, TaskId, Text, TreeId,
};
use crate::kernel::proof::{PinnedFiles, Trials};
use crate::protocol::source::names_file;

/// All that bears on whether the run is done. It stays empty unless [`super::State::proves`].
#[derive(Clone, Debug, Default)]
pub struct ProofState {
    pub requirements: Vec<RequirementState>,
    pub withdrawn: Vec<Requirement>,
    /// qa's test files.
    pub files: BTreeMap<RelPath, PinnedFile>,
    pub chiefs_gate: Option<Text>,
    /// Why some checks, or the chief's gate, were not pinned.
    pub refusals: Vec<Text>,
    pub disputes: Vec<Dispute>,
    pub releases: Vec<Release>,
    /// How the owner can try the result.
    pub run_command: Option<Text>,

    /// The latest one, of whichever tree, unless the owner has since undone some of that work.
    pub assessment: Option<Arc<Assessment>>,
    /// Whether a check, a release or a setting has changed since.
    pub is_outdated: bool,
    pub probe: Option<Probe>,
    pub cycles: Cycles,
    pub trials: Trials,
    /// Of the trees that are in use.
    pub diffs: BTreeMap<TreeId, Arc<Diff>>,
    /// Whether a trial has run with no sandbox to put its tree in the project's place.
    pub was_unshielded: bool,
    /// Whether a program with tools of its own, which no sandbox of clk's confines, has built.
    pub had_native_tools: bool,
    /// Whether an agent's command, with no package manager, has changed an installed package.
    pub has_altered_dependencies: bool,
    /// Whether the installed packages have changed at all, by a package manager or otherwise.
    pub has_own_packages: bool,
    /// Why qa's tests could not be committed.
    pub failure_to_add: Option<Text>,
    /// Whether qa has had to write tests again, because the owner changed a file under them.
    pub has_specified_again: bool,
    /// The held-back files that builders were shown because their checks had failed.
    pub shown_after_failing: Vec<RelPath>,
}

/// A requirement, with how it is to be proved.
#[derive(Clone, Debug)]
pub struct RequirementState {
    pub spec: Requirement,
    pub checks: Vec<Check>,
    /// Why no command can show it.
    pub judged: Option<Text>,
    /// Whether qa has had its turn at it, with or without a result.
    pub is_specified: bool,
    /// Whether a builder has changed something since it was listed. Until then there is nothing to judge.
    pub has_had_builder: bool,
}

/// One of qa's test files.
#[derive(Clone, Debug)]
pub struct PinnedFile {
    /// From the file that qa found to the one that it left.
    pub change: Change,
    /// Whether the project had no such file before qa's.
    pub is_new: bool,
    pub visibility: Visibility,
}

/// How far one of qa's files has come on its way into the project.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    /// It is only in the log.
    HeldBack,
    Due,
    Committed,
}

/// An agent's objection to the checks of a requirement.
#[derive(Clone, Debug)]
pub struct Dispute {
    pub by: TaskId,
    pub requirement: RequirementId,
    pub reason: Text,
    /// The commands that were disputed.
    pub checks: Vec<Text>,
    pub is_amended: bool,
    /// qa's words. `None` while the dispute is open.
    pub ruling: Option<Text>,
}

/// The search for untested changes in one tree.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub tree: TreeId,
    pub hunks: u32,
    /// How many hunks have had their turn, and for how many of them that gave an answer.
    pub visited: u32,
    pub tried: u32,
    pub untested: Vec<Hunk>,
    pub spent_ms: u64,
}

/// What the chief's plans have achieved.
#[derive(Clone, Debug, Default)]
pub struct Cycles {
    /// How often the chief has been asked to plan again.
    pub replans: u32,
    /// The latest cycle that met a requirement for the first time, or in which the owner stepped in.
    pub last_gain: u32,
    ever_met: BTreeSet<RequirementId>,
    /// Whether a builder has been asked to mend the work, with no news since.
    pub has_tried_mending: bool,
}

impl Cycles {
    /// Counted from 1.
    pub fn current(&self) -> u32 {
        self.replans + 1
    }

    /// Returns whether it is met for the first time.
    pub fn record_met(&mut self, id: &RequirementId) -> bool {
        let is_new = self.ever_met.insert(id.clone());
        if is_new {
            self.record_gain();
        }
        is_new
    }

    pub fn record_gain(&mut self) {
        self.last_gain = self.current();
        self.has_tried_mending = false;
    }
}

impl ProofState {
    pub fn requirement(&self, id: &RequirementId) -> Option<&RequirementState> {
        self.requirements.iter().find(|known| known.spec.id == *id)
    }

    fn requirement_mut(&mut self, id: &RequirementId) -> Option<&mut RequirementState> {
        self.requirements
            .iter_mut()
            .find(|known| known.spec.id == *id)
    }

    /// Every requirement that the run has had.
    pub fn ever_listed(&self) -> impl Iterator<Item = &Requirement> {
        let listed = self.requirements.iter().map(|known| &known.spec);
        listed.chain(&self.withdrawn)
    }

    pub fn pinned_files(&self) -> PinnedFiles {
        let files = self.files.iter();
        files
            .filter_map(|(path, file)| Some((path.clone(), file.change.after.clone()?)))
            .collect()
    }

    pub fn files_that_are(&self, visibility: Visibility) -> impl Iterator<Item = &Change> {
        let files = self.files.values();
        files
            .filter(move |file| file.visibility == visibility)
            .map(|file| &file.change)
    }

    /// Whether builders are kept from seeing the check.
    pub fn is_hidden(&self, check: &Check) -> bool {
        let mut needed = check
            .held_back_files
            .iter()
            .filter_map(|path| self.files.get(path));
        needed.any(|file| file.visibility == Visibility::HeldBack)
    }

    pub fn open_dispute(&self) -> Option<&Dispute> {
        self.disputes
            .iter()
            .find(|dispute| dispute.ruling.is_none())
    }

    pub fn add(&mut self, requirement: &Requirement) {
        self.requirements.push(RequirementState {
            spec: requirement.clone(),
            checks: Vec::new(),
            judged: None,
            is_specified: false,
            has_had_builder: false,
        });
        self.record_news();
    }

    pub fn withdraw(&mut self, id: &RequirementId) {
        let gone = self
            .requirements
            .extract_if(.., |known| known.spec.id == *id);
        self.withdrawn.extend(gone.map(|known| known.spec));
        self.record_news();
    }

    pub fn record_building(&mut self) {
        for known in &mut self.requirements {
            known.has_had_builder = true;
        }
    }

    /// The owner has named a command of their own since the chief did.
    pub fn replace_chiefs_gate(&mut self) {
        if let Some(command) = self.chiefs_gate.take() {
            let why = format!("the chief's gate `{command}` gave way to your --validate");
            self.refusals.push(why.into());
        }
    }

    /// Drops the files that have not reached the project, and the checks that may need them.
    pub fn specify_again(&mut self) {
        self.has_specified_again = true;
        self.files
            .retain(|_, file| file.visibility == Visibility::Committed);
        let files = &self.files;
        let can_run = |check: &Check| {
            check.author != CheckAuthor::Qa
                || files.keys().any(|path| names_file(&check.command, path))
        };
        for known in &mut self.requirements {
            if !known.checks.iter().all(can_run) {
                known.checks.retain(can_run);
                known.is_specified = false;
            }
        }
        self.record_news();
    }

    pub fn mark_specified(&mut self, id: &RequirementId) {
        if let Some(requirement) = self.requirement_mut(id) {
            requirement.is_specified = true;
        }
    }

    pub fn pin(&mut self, specification: &Specification) {
        for (id, _) in &specification.checks {
            self.clear_checks_of(id);
        }
        for (id, check) in &specification.checks {
            if let Some(requirement) = self.requirement_mut(id) {
                requirement.checks.push(check.clone());
                requirement.is_specified = true;
            }
        }
        for (id, why) in &specification.judged {
            if let Some(requirement) = self.requirement_mut(id) {
                requirement.judged = Some(why.clone());
                requirement.is_specified = true;
            }
        }
        for change in &specification.files {
            self.pin_file(change, specification.held_back.contains(&change.path));
        }
        self.refusals.extend(specification.refusals.iter().cloned());
        self.record_news();
    }

    /// The owner's checks stay, and so do those that nobody can have disputed.
    fn clear_checks_of(&mut self, id: &RequirementId) {
        let Some(requirement) = self.requirement(id) else {
            return;
        };
        let mut checks = requirement.checks.clone();
        checks.retain(|check| check.author == CheckAuthor::Owner || self.is_hidden(check));
        if let Some(requirement) = self.requirement_mut(id) {
            requirement.checks = checks;
        }
    }

    fn pin_file(&mut self, change: &Change, is_held_back: bool) {
        let earlier = self.files.get(&change.path);
        let was_held_back = earlier.is_some_and(|file| file.visibility == Visibility::HeldBack);
        let file = PinnedFile {
            change: change.clone(),
            is_new: earlier.map_or(change.before.is_none(), |file| file.is_new),
            visibility: if is_held_back || was_held_back {
                Visibility::HeldBack
            } else {
                Visibility::Due
            },
        };
        self.files.insert(change.path.clone(), file);
    }

    pub fn show(&mut self, paths: &[RelPath]) {
        let results = self
            .assessment
            .iter()
            .flat_map(|latest| &latest.requirements);
        let mut checks = results.flat_map(|result| &result.checks);
        if checks.any(|check| check.failure.is_some()) {
            self.shown_after_failing.extend_from_slice(paths);
        }
        for path in paths {
            if let Some(file) = self.files.get_mut(path) {
                file.visibility = Visibility::Due;
            }
        }
        self.record_news();
    }

    /// Something has changed that the latest assessment did not know of.
    pub fn record_news(&mut self) {
        self.is_outdated = true;
        self.cycles.has_tried_mending = false;
    }

    /// Returns whether a requirement is met for the first time.
    pub fn record_assessment(&mut self, assessment: &Arc<Assessment>) -> bool {
        self.assessment = Some(assessment.clone());
        self.is_outdated = false;
        let mut has_gained = false;
        for result in &assessment.requirements {
            if matches!(result.status, ProofStatus::Proven | ProofStatus::SelfTested) {
                has_gained |= self.cycles.record_met(&result.id);
            }
        }
        has_gained
    }

    pub fn record_hunk(&mut self, result: &HunkResult) {
        self.probe.take_if(|probe| probe.tree != result.tree);
        let probe = self.probe.get_or_insert_default();
        probe.tree = result.tree.clone();
        probe.hunks = result.hunks;
        probe.visited += 1;
        probe.spent_ms += result.took_ms;
        probe.tried += u32::from(result.fate != HunkFate::Unknown);
        if let HunkFate::Unnoticed(hunk) = &result.fate {
            probe.untested.push(hunk.clone());
        }
    }
}
