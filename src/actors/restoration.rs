//! Bringing the files under `.clk/` in line with whole logs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::events::{Digest, Envelope};
use crate::kernel::State;
use crate::log::store;
use crate::projections::files::{FileOp, Files, Update};
use crate::workspace::files;
use crate::workspace::paths::{ProjectDir, RunDir};

/// What to do about the files that an event makes once, such as transcripts and backups.
#[derive(Clone, Copy, PartialEq)]
pub enum Records {
    Restore,
    Skip,
}

/// When to write a file that the owner may edit.
#[derive(Clone, Copy)]
pub enum Editable {
    IfMissing,
    /// Also where the file is an earlier version, which a crash can leave.
    IfMissingOrOutdated,
}

/// What logs say of the files that change in the course of them.
#[derive(Default, Serialize, Deserialize)]
pub struct Folded {
    files: Files,
    /// What each such file is to hold. `None` if it is to be removed.
    latest: BTreeMap<String, Option<String>>,
    /// Every version that the logs have had of each editable file.
    editable: BTreeMap<String, BTreeSet<Digest>>,
}

/// Folds logs from their start. A file that changes in the course of them is written once, at the
/// end.
pub struct Restoration<'a> {
    project: &'a ProjectDir,
    pub folded: Folded,
    /// The logs that could not be read to their end.
    pub damage: Vec<store::ReadError>,
    /// The first write that failed. A log's reader cannot be told to stop.
    failure: Option<anyhow::Error>,
}

impl<'a> Restoration<'a> {
    /// One that goes on after the logs that are in `folded`.
    pub fn after(project: &'a ProjectDir, folded: Folded) -> Self {
        Self {
            project,
            folded,
            damage: Vec::new(),
            failure: None,
        }
    }

    /// Folds these runs, and restores their records on the way.
    pub fn of_all(project: &'a ProjectDir, runs: &[RunDir]) -> Self {
        let mut restoration = Self::after(project, Folded::default());
        for run in runs {
            restoration.add_run(run, Records::Restore);
        }
        restoration
    }

    /// Returns how many events the run has.
    pub fn add_run(&mut self, run: &RunDir, records: Records) -> u64 {
        let mut state = State::default();
        let read = store::read(&run.log(), |envelope| {
            state.apply(envelope);
            self.add(envelope, &state, records);
        });
        self.damage.extend(read.err());
        state.seq.0
    }

    pub fn add(&mut self, envelope: &Envelope, state: &State, records: Records) {
        for Update { path, action } in self.folded.files.apply(envelope, state) {
            let is_record = !path.starts_with("state/") && !path.starts_with("logs/");
            match action {
                FileOp::Put(content) if is_record => {
                    if records == Records::Restore && self.failure.is_none() {
                        self.failure = put_if_different(self.project, &path, &content).err();
                    }
                }
                FileOp::Put(content) => {
                    self.folded
                        .latest
                        .insert(path, Some(String::from_utf8_lossy(&content).into_owned()));
                }
                FileOp::PutEditable(content) => {
                    let versions = self.folded.editable.entry(path.clone()).or_default();
                    versions.insert(Digest::of(&*content));
                    self.folded
                        .latest
                        .insert(path, Some(String::from_utf8_lossy(&content).into_owned()));
                }
                FileOp::Append(text) => {
                    let content = self.folded.latest.entry(path).or_default();
                    content.get_or_insert_default().push_str(&text);
                }
                FileOp::Remove => {
                    self.folded.latest.insert(path, None);
                }
            }
        }
    }

    /// Returns the fold, to go on from.
    pub fn finish(self, editable: Editable) -> Result<Files> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let mut latest: Vec<_> = self.folded.latest.iter().collect();
        // Scripts wait for done.md, so it is written last.
        latest.sort_by_key(|(path, content)| path.ends_with("done.md") && content.is_some());
        for (path, content) in latest {
            if self.is_the_owners(path, editable) {
                continue;
            }
            match content {
                Some(content) => put_if_different(self.project, path, content.as_bytes())?,
                None => perform(self.project, path, &FileOp::Remove)?,
            }
        }
        Ok(self.folded.files)
    }

    /// Whether the file on disk may hold an edit, and so must stay.
    fn is_the_owners(&self, path: &str, editable: Editable) -> bool {
        let Some(versions) = self.folded.editable.get(path) else {
            return false;
        };
        let Ok(found) = fs::read(self.project.path(path)) else {
            return false;
        };
        match editable {
            Editable::IfMissing => true,
            Editable::IfMissingOrOutdated => !versions.contains(&Digest::of(found)),
        }
    }
}

fn put_if_different(project: &ProjectDir, path: &str, content: &[u8]) -> Result<()> {
    let file = project.path(path);
    if fs::read(&file).is_ok_and(|found| found == content) {
        // A crash may have cut short a write that would have changed nothing.
        files::remove(&file.with_file_name(files::TEMPORARY))?;
        return Ok(());
    }
    perform(project, path, &FileOp::Put(content.into()))
}

/// `path` is under `.clk/`.
pub fn perform(project: &ProjectDir, path: &str, action: &FileOp) -> Result<()> {
    // A log from elsewhere must not write outside `.clk`.
    if path.split('/').any(|part| matches!(part, ".." | "")) {
        return Ok(());
    }
    let file = project.path(path);
    let written = match action {
        FileOp::Put(content) | FileOp::PutEditable(content) => files::replace(&file, content),
        FileOp::Append(text) => append(&file, text),
        FileOp::Remove => files::remove(&file),
    };
    written.with_context(|| format!("cannot write {}", file.display()))
}

fn append(file: &Path, text: &str) -> io::Result<()> {
    files::create_parent(file)?;
    let mut file = fs::File::options().append(true).create(true).open(file)?;
    file.write_all(text.as_bytes())
}
