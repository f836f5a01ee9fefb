//! What the run's swaps have left on the shelf: what the owner must hear of, and what may go.

use std::collections::{BTreeMap, BTreeSet};

use crate::events::{
    ApplierOutcome, ApplierRequest, CommitterOutcome, CommitterRequest, Effect, ItemId, Outcome,
    RawPath, Swap, SwapKind,
};
use crate::kernel::task::Task;

/// The run's account of the shelf.
#[derive(Clone, Debug, Default)]
pub struct Keepsakes {
    /// The items that are on the shelf and exist nowhere else, with where they belong.
    pub kept: BTreeMap<ItemId, RawPath>,
    /// The files that the run's own commands have made. They are nobody's loss once replaced.
    pub made: BTreeSet<ItemId>,
    /// The files that appeared while a command with no view ran.
    presumed: BTreeSet<ItemId>,
    /// What may be deleted from the shelf, once no task could still need it.
    disposable: BTreeSet<ItemId>,
}

impl Keepsakes {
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

    pub fn record(&mut self, effect: &Effect, outcome: &Outcome) {
        match (effect, outcome) {
            (
                Effect::Applier(ApplierRequest::Apply(transition)),
                Outcome::Applier(ApplierOutcome::Applied { left }),
            ) => self.record_made(&transition.side.swaps, left),
            (
                Effect::Committer(CommitterRequest::Revert { side, .. }),
                Outcome::Committer(CommitterOutcome::Reverted { left, .. }),
            ) => self.record_reverted(&side.swaps, left),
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
    fn record_made(&mut self, swaps: &[Swap], left: &[RawPath]) {
        for swap in swaps {
            if left.contains(&swap.path) {
                self.record_shelved(swap, swap.after, swap.kind == SwapKind::Work);
                continue;
            }
            let is_owners = swap.before.is_some_and(|id| !self.made.remove(&id));
            self.record_shelved(swap, swap.before, is_owners);
            // The owner may put something into a folder, which its id would not show.
            if let Some(id @ ItemId::File(_)) = swap.after {
                self.made.insert(id);
            }
        }
    }

    fn record_reverted(&mut self, swaps: &[Swap], left: &[RawPath]) {
        for swap in swaps.iter().rev().filter(|swap| !left.contains(&swap.path)) {
            if let Some(id) = swap.before {
                self.kept.remove(&id);
                if self.disposable.remove(&id) && matches!(id, ItemId::File(_)) {
                    self.made.insert(id);
                }
            }
            // Without a view, what is taken for a command's change may have been the owner's.
            let is_known = swap.after.is_some_and(|id| self.made.remove(&id));
            self.record_shelved(swap, swap.after, swap.kind == SwapKind::Work || !is_known);
        }
    }

    fn record_shelved(&mut self, swap: &Swap, item: Option<ItemId>, is_precious: bool) {
        let Some(id) = item else { return };
        if is_precious && swap.kind != SwapKind::Generated {
            self.kept.insert(id, swap.path.clone());
        } else {
            self.disposable.insert(id);
        }
    }

    /// For the swaps of a command that had no view. They may have been anybody's doing.
    fn record_found(&mut self, swaps: &[Swap]) {
        for swap in swaps {
            let is_owners = swap.before.is_some_and(|id| !self.presumed.remove(&id));
            self.record_shelved(swap, swap.before, is_owners);
            self.presumed.extend(swap.after);
        }
    }
}
