//! What a task's side changes add up to, as far as a revert must take them back.

use std::collections::{BTreeMap, BTreeSet};

use std::path::{Path, PathBuf};

use crate::events::{ItemId, SideChanges, SwapKind};

/// Versions that came and went within the task are left out, so the shelf need not keep them.
#[derive(Clone, Debug, Default)]
pub struct SideWork(SideChanges);

impl SideWork {
    pub fn add(&mut self, step: &SideChanges) {
        let replaced: BTreeSet<_> = step.swaps.iter().filter_map(|swap| swap.before).collect();
        let is_replaced = |id: ItemId| matches!(id, ItemId::File(_)) && replaced.contains(&id);
        let earlier = self
            .0
            .swaps
            .extract_if(.., |swap| swap.after.is_some_and(is_replaced));
        let origins: BTreeMap<_, _> = earlier.map(|swap| (swap.after, swap.before)).collect();
        let swapped = self
            .0
            .swaps
            .iter()
            .map(|swap| swap.path.as_path().to_owned());
        let swapped: BTreeSet<_> = swapped.collect();
        for swap in &step.swaps {
            let mut swap = swap.clone();
            swap.before = origins.get(&swap.before).copied().unwrap_or(swap.before);
            let is_new_by_product = swap.before.is_none() && swap.kind != SwapKind::Work;
            let stays = is_new_by_product && !overlaps(&swapped, swap.path.as_path());
            if !stays && swap.before != swap.after {
                self.0.swaps.push(swap);
            }
        }

        let earlier = self.0.permissions.drain(..);
        let mut by_item: BTreeMap<_, _> = earlier
            .map(|entry| ((entry.path.as_path().to_owned(), entry.is_folder), entry))
            .collect();
        for entry in &step.permissions {
            let key = (entry.path.as_path().to_owned(), entry.is_folder);
            by_item.entry(key).or_insert_with(|| entry.clone()).after = entry.after;
        }
        self.0.permissions.extend(by_item.into_values());
    }

    /// Whether a revert would change anything.
    pub fn is_empty(&self) -> bool {
        let mut permissions = self.0.permissions.iter();
        self.0.swaps.is_empty() && permissions.all(|entry| entry.before == entry.after)
    }

    pub fn changes(&self) -> &SideChanges {
        &self.0
    }
}

/// Whether something at `path` would be in the way of what is to come back to one of `paths`.
fn overlaps(paths: &BTreeSet<PathBuf>, path: &Path) -> bool {
    let next = paths.range(path.to_owned()..).next();
    next.is_some_and(|next| next.starts_with(path)) || path.ancestors().any(|up| paths.contains(up))
}
