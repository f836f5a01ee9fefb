//! Moving through a run's past: its events, and the files as they were at each.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::reader::RunReader;
use super::subject::NotFound;
use crate::app::logs::advise;
use crate::events::{CommitId, Effect, Envelope, Event, File, Image, RelPath, Seq};
use crate::log::store;
use crate::projections::views::dashboard::LogEntry;
use crate::projections::views::event::EventDetail;
use crate::projections::views::file_trail;
use crate::projections::views::timeline::{Level, Line};
use crate::workspace::git::Repo;
use crate::workspace::picture;

const MAX_SHOWN_BYTES: usize = 2 << 20;

/// Which of a run's events to list. What is empty admits all.
#[derive(Default)]
pub struct EventFilter<'a> {
    pub agent: &'a str,
    pub stage: &'a str,
    /// Words in the event's line, in any letter case.
    pub search: &'a str,
    pub only_setbacks: bool,
}

/// Some of the events that a filter admits, in order. The harness's own plumbing is left out.
#[derive(Serialize, JsonSchema)]
pub struct EventPage {
    pub events: Vec<LogEntry>,
    /// How many more it admits before these, and after them.
    pub earlier: usize,
    pub later: usize,
}

/// A folder or a file, as it was just after an event.
#[derive(Serialize, JsonSchema)]
pub struct FilesThen {
    /// The latest commit by then. What had been written and not yet committed is on top of it.
    pub commit: CommitId,
    /// Every path that differs from the run's base.
    pub changed: BTreeSet<RelPath>,
    /// The names in the folder. A folder's ends in `/`.
    pub entries: BTreeSet<String>,
    /// Set if the path is a file's.
    pub file: Option<FileContent>,
}

/// What can be shown of a file.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileContent {
    Text(String),
    Picture(Image),
    /// The size of one that is binary or very large.
    Bytes(usize),
}

impl EventFilter<'_> {
    fn admits(&self, line: &Line, search: &str) -> bool {
        let matches =
            |wanted: &str, actual: Option<&str>| wanted.is_empty() || actual == Some(wanted);
        matches(self.agent, line.agent.as_deref())
            && matches(self.stage, line.stage.as_deref())
            && (!self.only_setbacks || line.level >= Level::Notice)
            && (search.is_empty() || line.text.to_lowercase().contains(search))
    }
}

impl RunReader {
    /// Up to `before` events that come before event `at`, and up to `from` events from it on.
    pub fn events(&self, filter: &EventFilter, at: Seq, before: usize, from: usize) -> EventPage {
        let search = filter.search.trim().to_lowercase();
        let all = self.dashboard.entries.iter();
        let admitted = Vec::from_iter(all.filter(|entry| filter.admits(&entry.line, &search)));
        let place = admitted.partition_point(|entry| entry.line.seq < at);
        let range = place.saturating_sub(before)..admitted.len().min(place.saturating_add(from));
        EventPage {
            earlier: range.start,
            later: admitted.len() - range.end,
            events: admitted[range].iter().copied().cloned().collect(),
        }
    }

    pub fn event(&self, seq: Seq) -> Result<EventDetail> {
        let (envelope, request) = self.with_request(seq)?;
        Ok(EventDetail::of(&envelope, request.as_ref()))
    }

    /// In the tree that the event's task was working in. An empty `path` is the top folder.
    pub fn files_at(&self, seq: Seq, path: &str) -> Result<FilesThen> {
        let recipe = self.trail.at(seq, self.envelope(seq)?.event.task());
        let recipe = recipe.ok_or_else(|| NotFound(format!("commit yet at event {seq}")))?;
        let mut written = BTreeMap::new();
        for seq in recipe.writes {
            let (envelope, request) = self.with_request(seq)?;
            for change in file_trail::written(&envelope.event, request.as_ref()) {
                written.insert(change.path.clone(), change.after.clone());
            }
        }

        let repo = Repo::open(self.project.dir.owners_root())?;
        let mut paths = BTreeSet::from_iter(repo.paths_at(&recipe.commit)?);
        paths.extend(written.keys().cloned());
        paths.retain(|path| written.get(path).is_none_or(Option::is_some));
        let (_, committed) = repo.compare(&self.state().base(), &recipe.commit)?;

        let path = RelPath::new(path.trim_matches('/'));
        let file = match written.get(&path) {
            Some(file) => file.clone(),
            None if paths.contains(&path) => repo.file_at(&recipe.commit, &path)?,
            None => None,
        };
        let entries = names_in(&path, &paths);
        if file.is_none() && entries.is_empty() && !path.is_empty() {
            return Err(NotFound(format!("{path} at event {seq}")).into());
        }
        Ok(FilesThen {
            commit: recipe.commit,
            changed: committed.into_iter().chain(written.into_keys()).collect(),
            entries,
            file: file.as_ref().map(content_of),
        })
    }

    fn envelope(&self, seq: Seq) -> Result<Envelope> {
        let found = store::read_one(&self.run().log(), seq).map_err(advise)?;
        Ok(found.ok_or_else(|| NotFound(format!("event {seq}")))?)
    }

    /// The event, and the request that it answers.
    fn with_request(&self, seq: Seq) -> Result<(Envelope, Option<Effect>)> {
        let envelope = self.envelope(seq)?;
        let (Event::Completed { id: answered, .. }, Some(cause)) =
            (&envelope.event, envelope.cause)
        else {
            return Ok((envelope, None));
        };
        let request = match self.envelope(cause)?.event {
            Event::Requested { id, effect } if id == *answered => Some(effect),
            _ => None,
        };
        Ok((envelope, request))
    }
}

fn names_in(folder: &str, paths: &BTreeSet<RelPath>) -> BTreeSet<String> {
    let prefix = if folder.is_empty() {
        String::new()
    } else {
        format!("{folder}/")
    };
    let inside = paths.iter().filter_map(|path| path.strip_prefix(&prefix));
    inside
        .filter_map(|rest| rest.split_inclusive('/').next())
        .map(str::to_owned)
        .collect()
}

fn content_of(file: &File) -> FileContent {
    let size = FileContent::Bytes(file.content.len());
    if file.content.len() > MAX_SHOWN_BYTES {
        size
    } else if file.content.contains(&0) {
        picture::encode(&file.content).map_or(size, FileContent::Picture)
    } else {
        FileContent::Text(String::from_utf8_lossy(&file.content).into_owned())
    }
}
