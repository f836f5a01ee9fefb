//! Keeps the files under `.clk/` what [`Files`] says they are.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, mem};

use anyhow::{Context as _, Result};
use tokio::task::block_in_place;

use super::edits::Versions;
use super::mail::Notice;
use super::worker::{Context, Worker};
use crate::events::{Digest, Draft, Envelope, Event, Party};
use crate::faults;
use crate::kernel::State;
use crate::log::store;
use crate::projections::files::{FileOp, Files, Update};
use crate::workspace::files;
use crate::workspace::paths::{ProjectDir, RunDir};

/// How often the roster and the prompts are read for the owner's edits.
const EDIT_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The actor that writes the projections, and proposes the owner's edits to them as events.
#[derive(Default)]
pub(super) struct Projector {
    files: Files,
    versions: Versions,
}

impl Worker for Projector {
    const TICK_INTERVAL: Option<Duration> = Some(EDIT_POLL_INTERVAL);

    fn begin(&mut self, cx: &Context) -> Result<()> {
        block_in_place(|| self.catch_up(cx))
    }

    fn observe(&mut self, cx: &Context, envelope: &Envelope) -> Result<()> {
        self.versions.apply(envelope);
        let project = &cx.resources.project;
        let updates = self.files.apply(envelope, &cx.state);
        if !updates.is_empty() && are_projections_gone(project) {
            // Until the command that deleted them has ended, the logs are away too.
            if cx.resources.run.log().exists() {
                block_in_place(|| self.catch_up(cx))?;
            }
            return Ok(());
        }
        if matches!(envelope.event, Event::RunEnded(_)) {
            faults::point("projector")?;
        }
        for update in &updates {
            match perform(project, &update.path, &update.action) {
                // A command is deleting the folder at this moment. The next event finds that out.
                Err(_) if are_projections_gone(project) => break,
                written => written?,
            }
        }
        Ok(())
    }

    fn settle(&mut self, cx: &Context) -> Result<()> {
        if cx.state.ended().is_some() {
            cx.supervisor.cast(Notice::Drained(Party::Projector)).ok();
        }
        Ok(())
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        // A file that is half saved now is read again at the next tick.
        let Ok(edits) = self.versions.edited_roles(&cx.resources.project, &cx.state) else {
            return Ok(());
        };
        let drafts = edits.into_iter().map(|edit| Draft::new(Party::Owner, edit));
        cx.resources.journal.propose(cx.state.seq, drafts.collect());
        Ok(())
    }
}

impl Projector {
    /// Folds every log of the project, the live one as far as `cx.state`, and mends the files.
    fn catch_up(&mut self, cx: &Context) -> Result<()> {
        let project = &cx.resources.project;
        let mut restoration = Restoration::new(project);
        // Earlier runs' records are many, and are checked only if something has happened to them.
        let records = if are_projections_gone(project) {
            Records::Restore
        } else {
            Records::Skip
        };
        for run in project.runs()? {
            if *run.id() != cx.state.run {
                restoration.add_run(&run, records);
            }
        }
        self.versions = Versions::default();
        let mut state = State::default();
        cx.resources.store.read(|envelope| {
            if envelope.seq <= cx.state.seq {
                state.apply(&envelope);
                self.versions.apply(&envelope);
                restoration.add(&envelope, &state, Records::Restore);
            }
        })?;
        self.files = restoration.finish(Editable::IfMissingOrOutdated)?;
        Ok(())
    }
}

/// Brings back every projection of every run. Returns the logs that could not be read to their end.
pub fn restore(project: &ProjectDir) -> Result<Vec<store::ReadError>> {
    project.create()?;
    let mut restoration = Restoration::new(project);
    for run in project.runs()? {
        restoration.add_run(&run, Records::Restore);
    }
    let damage = mem::take(&mut restoration.damage);
    restoration.finish(Editable::IfMissing)?;
    Ok(damage)
}

/// Every run writes this file, so if it is gone, a command has deleted the projections.
pub fn are_projections_gone(project: &ProjectDir) -> bool {
    !project.path("logs/session.log").exists()
}

/// What to do about the files that an event makes once, such as transcripts and backups.
#[derive(Clone, Copy, PartialEq)]
enum Records {
    Restore,
    Skip,
}

/// When to write a file that the owner may edit.
#[derive(Clone, Copy)]
enum Editable {
    IfMissing,
    /// Also where the file is an earlier version, which a crash can leave.
    IfMissingOrOutdated,
}

/// Folds logs from their start. A file that changes in the course of them is written once, at the
/// end.
struct Restoration<'a> {
    project: &'a ProjectDir,
    files: Files,
    /// What each such file is to hold. `None` if it is to be removed.
    latest: BTreeMap<String, Option<Vec<u8>>>,
    /// Every version that the logs have had of each editable file.
    editable: BTreeMap<String, BTreeSet<Digest>>,
    damage: Vec<store::ReadError>,
    /// The first write that failed. A log's reader cannot be told to stop.
    failure: Option<anyhow::Error>,
}

impl<'a> Restoration<'a> {
    fn new(project: &'a ProjectDir) -> Self {
        Self {
            project,
            files: Files::default(),
            latest: BTreeMap::new(),
            editable: BTreeMap::new(),
            damage: Vec::new(),
            failure: None,
        }
    }

    fn add_run(&mut self, run: &RunDir, records: Records) {
        let mut state = State::default();
        let read = store::read(&run.log(), |envelope| {
            state.apply(&envelope);
            self.add(&envelope, &state, records);
        });
        self.damage.extend(read.err());
    }

    fn add(&mut self, envelope: &Envelope, state: &State, records: Records) {
        for Update { path, action } in self.files.apply(envelope, state) {
            let is_record = !path.starts_with("state/") && !path.starts_with("logs/");
            match action {
                FileOp::Put(content) if is_record => {
                    if records == Records::Restore && self.failure.is_none() {
                        self.failure = put_if_different(self.project, &path, &content).err();
                    }
                }
                FileOp::Put(content) => {
                    self.latest.insert(path, Some(content.to_vec()));
                }
                FileOp::PutEditable(content) => {
                    let versions = self.editable.entry(path.clone()).or_default();
                    versions.insert(Digest::of(&*content));
                    self.latest.insert(path, Some(content.to_vec()));
                }
                FileOp::Append(text) => {
                    let content = self.latest.entry(path).or_default();
                    content.get_or_insert_default().extend(text.bytes());
                }
                FileOp::Remove => {
                    self.latest.insert(path, None);
                }
            }
        }
    }

    /// Returns the fold, to go on from.
    fn finish(self, editable: Editable) -> Result<Files> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let mut latest: Vec<_> = self.latest.iter().collect();
        // Scripts wait for done.md, so it is written last.
        latest.sort_by_key(|(path, content)| path.ends_with("done.md") && content.is_some());
        for (path, content) in latest {
            if self.is_the_owners(path, editable) {
                continue;
            }
            match content {
                Some(content) => put_if_different(self.project, path, content)?,
                None => perform(self.project, path, &FileOp::Remove)?,
            }
        }
        Ok(self.files)
    }

    /// Whether the file on disk may hold an edit, and so must stay.
    fn is_the_owners(&self, path: &str, editable: Editable) -> bool {
        let Some(versions) = self.editable.get(path) else {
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
fn perform(project: &ProjectDir, path: &str, action: &FileOp) -> Result<()> {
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
