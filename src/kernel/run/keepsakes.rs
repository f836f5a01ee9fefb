//! What the run's swaps have left on the shelf: what the owner must hear of, and what may go.

use std::collections::{BTreeMap, BTreeSet};

use crate::events::{
    ApplierOutcome, ApplierRequest, Authorship, Commit, CommitId, CommitterOutcome,
    CommitterRequest, Effect, ItemId, Outcome, Purpose, RawPath, RelPath, Swap, SwapKind,
};
use crate::kernel::task::Task;

/// The run's account of the shelf.
#[derive(Clone, Debug, Default)]
pub struct Keepsakes {
    /// The items that are on the shelf and exist nowhere else.
    pub kept: BTreeMap<ItemId, Kept>,
    /// The owner's uncommitted files that were committed before an agent changed them.
    pub saved: BTreeMap<RelPath, CommitId>,
    /// The files that a revert has left as they were, because the owner had changed them since.
    pub unreverted: BTreeSet<RelPath>,
    /// Those of `made` that were there when work was last accepted.
    accepted: BTreeSet<ItemId>,
    /// The files that the run's own commands have made. They are nobody's loss once replaced.
    pub made: BTreeSet<ItemId>,
    /// The files that appeared while a command with no view ran.
    presumed: BTreeSet<ItemId>,
    /// What may be deleted from the shelf, once no task could still need it.
    disposable: BTreeSet<ItemId>,
}

/// An item on the shelf that the owner must hear of.
#[derive(Clone, Debug)]
pub struct Kept {
    /// Where it belongs.
    pub path: RawPath,
    pub source: KeptFrom,
}

/// Whose an item on the shelf is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeptFrom {
    Owner,
    /// It goes with the work that stands, such as the best checkpoint, and an iteration that was
    /// not kept has replaced it.
    AcceptedWork,
    RevertedWork,
}

impl Keepsakes {
    pub fn record_commits(&mut self, commits: &[Commit]) {
        // The first commit of a new repository moves nothing out of the owner's way.
        let saves = commits
            .iter()
            .filter(|commit| commit.work_of == Authorship::Owner && commit.parent.is_some());
        for commit in saves {
            let paths = commit.changes.iter().map(|change| change.path.clone());
            self.saved
                .extend(paths.map(|path| (path, commit.id.clone())));
        }
    }

    pub fn record_accepted_work(&mut self) {
        self.accepted = self.made.clone();
        let outdated = self
            .kept
            .extract_if(.., |_, kept| kept.source == KeptFrom::AcceptedWork);
        self.disposable.extend(outdated.map(|(id, _)| id));
    }
    /// The items that can be deleted from the shelf, while these tasks are live.
    pub fn needless<'a>(
        &self,
        tasks: impl Iterator<Item = &'a Task>,
    ) -> impl Iterator<Item = ItemId> {
        let mut needed = BTreeSet::new();
        for tree_use in tasks.map(|task| &task.tree_use) {
            let unapplied = tree_use.unapplied.iter().flat_map(|step| &step.side.swaps);
            let swaps = tree_use.side.changes().swaps.iter().chain(unapplied);
            needed.extend(swaps.flat_map(|swap| [swap.before, swap.after]).flatten());
        }
        let disposable = self.disposable.iter().copied();
        disposable.filter(move |id| !needed.contains(id) && !self.kept.contains_key(id))
    }

    pub fn record(&mut self, task: &Task, effect: &Effect, outcome: &Outcome) {
        match (effect, outcome) {
            (
                Effect::Applier(ApplierRequest::Apply(transition)),
                Outcome::Applier(ApplierOutcome::Applied { left }),
            ) => self.record_made(task, &transition.side.swaps, left),
            (
                Effect::Committer(CommitterRequest::Revert { changes, side, .. }),
                Outcome::Committer(CommitterOutcome::Reverted { left, .. }),
            ) => {
                let paths = changes.iter().map(|change| change.path.clone());
                self.unreverted
                    .extend(paths.filter(|path| left.contains(&RawPath::new(&**path))));
                self.record_reverted(&side.swaps, left);
            }
            (_, Outcome::Applier(ApplierOutcome::Ran(report))) if !report.is_in_view => {
                self.record_found(&report.side.swaps);
            }
            (_, Outcome::Applier(ApplierOutcome::PlannedWithSide { side, .. })) => {
                self.record_found(&side.swaps)
            }
            (_, Outcome::Applier(ApplierOutcome::CutOff { swaps, .. })) => self.record_found(swaps),
            _ => {}
        }
    }

    /// `left` are the paths at which nothing was changed.
    fn record_made(&mut self, task: &Task, swaps: &[Swap], left: &[RawPath]) {
        let is_iteration = matches!(task.purpose(), Purpose::Iteration { .. });
        for swap in swaps {
            if left.contains(&swap.path) {
                let source = (swap.kind == SwapKind::Work).then_some(KeptFrom::RevertedWork);
                self.record_shelved(swap, swap.after, source);
                continue;
            }
            let source = match swap.before {
                Some(id) if !self.made.remove(&id) => Some(KeptFrom::Owner),
                Some(id) if is_iteration && self.accepted.contains(&id) => {
                    Some(KeptFrom::AcceptedWork)
                }
                _ => None,
            };
            self.record_shelved(swap, swap.before, source);
            // The owner may put something into a folder, which its id would not show.
            if let Some(id @ ItemId::File(_)) = swap.after {
                self.made.insert(id);
            }
        }
    }

    fn record_reverted(&mut self, swaps: &[Swap], left: &[RawPath]) {
        // A path is left once for each of its swaps that could not be taken back: the earliest.
        let mut left = Vec::from_iter(left);
        let was_reverted = |swap: &&Swap| {
            let place = left.iter().position(|path| **path == swap.path);
            place.map(|place| left.swap_remove(place)).is_none()
        };
        let reverted: Vec<_> = swaps.iter().filter(was_reverted).collect();
        for swap in reverted.into_iter().rev() {
            if let Some(id) = swap.before {
                let source = self.kept.remove(&id).map(|kept| kept.source);
                let is_runs_own =
                    self.disposable.remove(&id) || source == Some(KeptFrom::AcceptedWork);
                if is_runs_own && matches!(id, ItemId::File(_)) {
                    self.made.insert(id);
                }
            }
            // Without a view, what is taken for a command's change may have been the owner's.
            let is_known = swap.after.is_some_and(|id| self.made.remove(&id));
            let is_precious = swap.kind == SwapKind::Work || !is_known;
            self.record_shelved(
                swap,
                swap.after,
                is_precious.then_some(KeptFrom::RevertedWork),
            );
        }
    }

    /// With no `source`, nobody will miss it.
    fn record_shelved(&mut self, swap: &Swap, item: Option<ItemId>, source: Option<KeptFrom>) {
        let Some(id) = item else { return };
        if let Some(source) = source.filter(|_| swap.kind != SwapKind::Generated) {
            let path = swap.path.clone();
            self.kept.insert(id, Kept { path, source });
        } else {
            self.disposable.insert(id);
        }
    }

    /// For the swaps of a command that had no view. They may have been anybody's doing.
    fn record_found(&mut self, swaps: &[Swap]) {
        for swap in swaps {
            let is_owners = swap.before.is_some_and(|id| !self.presumed.remove(&id));
            self.record_shelved(swap, swap.before, is_owners.then_some(KeptFrom::Owner));
            self.presumed.extend(swap.after);
        }
    }
}
