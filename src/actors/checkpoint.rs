//! Saves the fold of a project's earlier logs, so that a run need not read them all to begin.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::restoration::{Folded, Records, Restoration};
use crate::events::Digest;
use crate::workspace::files;
use crate::workspace::paths::{ProjectDir, RunDir};

const FILE: &str = "cache/projections.json";

/// Fewer events than this are folded sooner than a checkpoint is written.
const MIN_NEW_EVENTS: u64 = 300;

/// The fold of a project's oldest logs. It only saves time: one that is missing, unreadable or
/// about other logs is passed over.
#[derive(Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// How many runs it covers.
    runs: usize,
    /// Their [`fingerprint`] at the time.
    logs: Digest,
    folded: Folded,
}

impl Checkpoint {
    /// Folds `runs`, and reads only the logs that came after the checkpoint.
    pub fn fold<'a>(project: &'a ProjectDir, runs: &[RunDir]) -> Restoration<'a> {
        let known = Self::load(project, runs).unwrap_or_default();
        let mut restoration = Restoration::after(project, known.folded);
        let mut new_events = 0;
        for run in &runs[known.runs..] {
            new_events += restoration.add_run(run, Records::Skip);
        }
        // A log that cannot be read now may be readable next time.
        if new_events >= MIN_NEW_EVENTS && restoration.damage.is_empty() {
            let checkpoint = Self {
                runs: runs.len(),
                logs: fingerprint(runs),
                folded: restoration.folded,
            };
            let _ = checkpoint.save(project);
            restoration.folded = checkpoint.folded;
        }
        restoration
    }

    fn load(project: &ProjectDir, runs: &[RunDir]) -> Option<Self> {
        let json = fs::read(project.path(FILE)).ok()?;
        let saved: Self = serde_json::from_slice(&json).ok()?;
        let covered = runs.get(..saved.runs)?;
        (fingerprint(covered) == saved.logs).then_some(saved)
    }

    fn save(&self, project: &ProjectDir) -> Result<()> {
        let json = serde_json::to_vec(self)?;
        Ok(files::replace(&project.path(FILE), &json)?)
    }
}

/// Changes when one of the logs is written to, as by a resume or an undo, and with clk's version,
/// which may word the files differently.
fn fingerprint(runs: &[RunDir]) -> Digest {
    let mut facts = String::from(env!("CARGO_PKG_VERSION"));
    for run in runs {
        let log = fs::metadata(run.log()).ok();
        let stamp = log.map(|log| (log.len(), log.mtime(), log.mtime_nsec()));
        facts += &format!("\n{} {stamp:?}", run.id());
    }
    Digest::of(facts)
}
