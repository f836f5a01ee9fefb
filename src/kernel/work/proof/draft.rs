//! From what qa has written in a task to checks that can be pinned.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;

use crate::events::{
    Check, CheckAuthor, CommandKind, Digest, RelPath, RequirementId, RequirementSource, Signal,
    Specification, Text, TrialTree,
};
use crate::kernel::proof::{self, Pending, PinnedFiles, Trial};
use crate::kernel::run::{RequirementState, State};
use crate::kernel::task::{Task, Turn};
use crate::protocol::reply::{split_check, split_id};
use crate::protocol::source::names_file;
use crate::text::headline;

/// All that a task's replies have said of the requirements in its scope.
#[derive(Default)]
pub struct Draft {
    pub checks: Vec<(RequirementId, Check)>,
    pub judged: BTreeMap<RequirementId, Text>,
    /// Each held-back file, with the command of the check next to its line.
    held_back: BTreeMap<RelPath, Option<Text>>,
    /// What is wrong with the latest reply's lines.
    pub faults: Vec<String>,
}

impl Draft {
    pub fn of(task: &Task, scope: &[RequirementId]) -> Self {
        let mut draft = Self::default();
        for turn in task.turns() {
            draft.faults.clear();
            draft.read(turn, scope);
        }
        draft.keep_possible_hold_backs(task);
        draft.attach_held_back_files();
        draft
    }

    /// A reply's checks of a requirement replace those in earlier replies.
    fn read(&mut self, turn: &Turn, scope: &[RequirementId]) {
        let mut checks: Vec<(RequirementId, Check)> = Vec::new();
        let mut held_back = Vec::new();
        for (signal, line) in &turn.signals {
            match signal {
                Signal::Check
                    if let (id, command) = split_check(line)
                        && !command.is_empty() =>
                {
                    let check = Check::new(command.into(), CheckAuthor::Qa);
                    let pair = self.resolve(id, scope, line).map(|id| (id, check));
                    checks.extend(pair.filter(|pair| !checks.contains(pair)));
                }
                Signal::Judged => {
                    let (id, why) = split_id(line);
                    let id = self.resolve(id, scope, line);
                    self.judged.extend(id.map(|id| (id, why.into())));
                }
                Signal::HoldBack => held_back.push((line, checks.len())),
                _ => {}
            }
        }
        for (path, checks_before) in held_back {
            let neighbour = checks
                .get(checks_before)
                .or(checks.last())
                .or(self.checks.last());
            let path = RelPath::new(path.trim_start_matches("./"));
            self.held_back
                .insert(path, neighbour.map(|(_, check)| check.command.clone()));
        }
        self.checks
            .retain(|(id, _)| checks.iter().all(|(newer, _)| newer != id));
        self.checks.extend(checks);
    }

    fn resolve(
        &mut self,
        id: Option<RequirementId>,
        scope: &[RequirementId],
        line: &str,
    ) -> Option<RequirementId> {
        match (id, scope) {
            (Some(id), _) => scope.contains(&id).then_some(id),
            (None, [only]) => Some(only.clone()),
            (None, _) => {
                let line = headline(line, 60);
                self.faults.push(format!(
                    "The line `{line}` must begin with a requirement's id."
                ));
                None
            }
        }
    }

    /// Builders have seen every file but the task's new ones.
    fn keep_possible_hold_backs(&mut self, task: &Task) {
        let is_new = |path: &RelPath| {
            task.drafts
                .get(path)
                .is_some_and(|draft| draft.before.is_none())
        };
        for (path, _) in self.held_back.extract_if(.., |path, _| !is_new(path)) {
            self.faults.push(format!(
                "{path} cannot be held back: it is not a new file of yours."
            ));
        }
    }

    /// A file belongs to the checks that name it or, if none does, to the one next to its line.
    fn attach_held_back_files(&mut self) {
        for (path, neighbour) in &self.held_back {
            let is_named = self
                .checks
                .iter()
                .any(|(_, check)| names_file(&check.command, path));
            for (_, check) in &mut self.checks {
                let needs_it = if is_named {
                    names_file(&check.command, path)
                } else {
                    neighbour.as_ref() == Some(&check.command)
                };
                if needs_it {
                    check.held_back_files.push(path.clone());
                }
            }
        }
    }

    /// Keeps the checks that fail on the base, with qa's files added.
    pub fn vet(&self, state: &State, task: &Task) -> Pending<Specification> {
        let tree = proof::on_base(&state.base(), &files_with_drafts(state, task));
        let mut specification = Specification::default();
        for (id, check) in &self.checks {
            let trial = Trial::new(CommandKind::Validation, &check.command, tree.clone());
            if state.proof.trials.first_run(&trial)?.failed() {
                specification.checks.push((id.clone(), check.clone()));
            } else if asks_for_the_base_again(state, task, id, &trial)? {
                specification.checks.push((id.clone(), check.clone()));
                let why =
                    "it takes a change back, and a check that passes on the base too is no proof";
                specification.judged.push((id.clone(), why.into()));
            } else {
                let command = &check.command;
                let mut refusal = format!(
                    "{id}'s check `{command}` does not fail before the work, so it proves nothing"
                );
                if owners_wish(state, id).is_some() {
                    refusal += &format!(
                        "; if the owner only wants something left as it is, reply `JUDGED: {id} why`"
                    );
                }
                specification.refusals.push(refusal.into());
            }
        }
        if !specification.checks.is_empty() {
            specification.files = task.drafts.to_vec();
            specification.held_back = self.held_back.keys().cloned().collect();
        }
        Continue(specification)
    }
}

/// Whether the owner wants some of the work taken back: the check passes on the base, and fails on
/// the work so far. Such a check must pass in the end, but is no proof.
fn asks_for_the_base_again(
    state: &State,
    task: &Task,
    id: &RequirementId,
    on_base: &Trial,
) -> Pending<bool> {
    let Some(wish) = owners_wish(state, id) else {
        return Continue(false);
    };
    // By the time of a dispute, the change may have been taken back already.
    if wish.is_specified || state.is_untouched() {
        return Continue(wish.judged.is_some());
    }
    let mut on_work = on_base.clone();
    on_work.tree.commit = task.start.head.clone();
    on_work.tree.identity ^= Digest::of(&*task.start.head);
    Continue(state.proof.trials.first_run(&on_work)?.failed())
}

fn owners_wish<'a>(state: &'a State, id: &RequirementId) -> Option<&'a RequirementState> {
    let known = state.proof.requirement(id);
    known.filter(|known| known.spec.source == RequirementSource::Owner)
}

fn files_with_drafts(state: &State, task: &Task) -> PinnedFiles {
    let mut files = state.proof.pinned_files();
    for draft in task.drafts.iter() {
        match &draft.after {
            Some(file) => files.insert(draft.path.clone(), file.clone()),
            None => files.remove(&draft.path),
        };
    }
    files
}

/// What a drafting task's own commands run on: the work so far, with its files added.
pub fn tree_with_drafts(state: &State, task: &Task) -> TrialTree {
    task.drafts.tree_after(&state.head)
}

/// Whether the task's agent is owed the results of its reply. A small model that keeps going wrong
/// gets no further turns.
pub fn is_still_drafting(task: &Task) -> bool {
    task.turn.has_news() && !(task.has_small_model() && task.history.len() >= 2)
}
