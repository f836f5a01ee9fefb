//! Which of the project's files are sent to a Ray cluster.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::guard::Guard;
use super::test_counts;
use crate::events::{Change, CommitId, RelPath};
use crate::exec::ray::{Package, PackageBuilder};
use crate::text::list;
use crate::workspace::git::Repo;
use crate::workspace::paths;

/// A tree that is ready to be sent.
pub struct PackedTree {
    pub package: Package,
    /// The secrets and submodules that are not in it.
    held_back: Vec<RelPath>,
}

impl PackedTree {
    /// Tells the agent what was held back, if anything was.
    pub fn remark(&self) -> Option<String> {
        const MAX_NAMED: usize = 5;
        if self.held_back.is_empty() {
            return None;
        }
        let names = list(self.held_back.iter().take(MAX_NAMED));
        let mut remark = format!("Secrets and submodules are not sent to Ray: {names}");
        if self.held_back.len() > MAX_NAMED {
            remark += &format!(" and {} more", self.held_back.len() - MAX_NAMED);
        }
        Some(remark)
    }
}

/// Packs the commit's tree, with `changes` made and with the owner's uncommitted tests.
pub fn pack(
    repo: &Repo,
    commit: &CommitId,
    guard: &Guard,
    changes: &[Change],
) -> Result<PackedTree> {
    let mut paths = BTreeSet::from_iter(repo.paths_at(commit)?);
    paths.extend(
        guard
            .baseline
            .uncommitted_originals
            .iter()
            .map(|(path, _)| path.clone()),
    );
    paths.extend(changes.iter().map(|change| change.path.clone()));

    let mut builder = PackageBuilder::new();
    let mut held_back = Vec::new();
    for path in paths {
        let file = match changes.iter().find(|change| change.path == path) {
            Some(Change { after: None, .. }) => continue,
            Some(change) => change.after.clone(),
            None => repo
                .file_at(commit, &path)?
                .or_else(|| guard.uncommitted_original(&path).cloned()),
        };
        match file {
            // A path with no file is a submodule.
            None => held_back.push(path),
            Some(_) if is_private(&path) => held_back.push(path),
            Some(file) if guard.secrets.found_in(&file.content) => {
                // A gate that lost a test could pass for that reason.
                ensure!(
                    !guard.protects(&path),
                    "{path} is protected and holds a secret, \
                     so it can be neither sent to Ray nor left out\n\
                     hint: take the secret out and commit, \
                     or leave the file out with --allow {path}"
                );
                held_back.push(path);
            }
            Some(file) => builder.add(&path, &file)?,
        }
    }
    Ok(PackedTree {
        package: builder.finish(test_counts::patterns())?,
        held_back,
    })
}

fn is_private(path: &RelPath) -> bool {
    [".env", ".env.local"].contains(&path.file_name())
        || path.split('/').next() == Some(paths::FOLDER)
}
