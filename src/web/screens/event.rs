//! The event that is picked in the history: what it holds, or the files as they were then.

use anyhow::Result;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::parts::sentence;
use crate::app::monitor::{EventFilter, FileContent, FilesThen, RunReader};
use crate::events::{RelPath, Seq};
use crate::projections::html::attachments::{named_text, output, patch, picture, pictures};
use crate::projections::html::{Colour, clean, code, pill, prose};
use crate::projections::views::attachments::Attachment;
use crate::projections::words::with_commas;
use crate::text::abridged;

const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_CHANGED_FILES: usize = 200;

/// Where in the history the owner is. All of it is in the address, so any place can be linked to.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HistoryQuery {
    pub at: Option<Seq>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub agent: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stage: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub search: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub setbacks: bool,
    /// The folder or file to show in place of the event's own content.
    pub path: Option<String>,
}

impl HistoryQuery {
    pub fn filter(&self) -> EventFilter<'_> {
        EventFilter {
            agent: &self.agent,
            stage: &self.stage,
            search: &self.search,
            only_setbacks: self.setbacks,
        }
    }

    pub fn at(&self, seq: Seq) -> String {
        self.link(|query| query.at = Some(seq))
    }

    pub fn without_stage(&self) -> String {
        self.link(|query| query.stage.clear())
    }

    fn showing(&self, path: Option<&str>) -> String {
        self.link(|query| query.path = path.map(str::to_owned))
    }

    fn link(&self, change: impl FnOnce(&mut Self)) -> String {
        let mut query = self.clone();
        change(&mut query);
        format!(
            "?{}",
            serde_urlencoded::to_string(query).unwrap_or_default()
        )
    }
}

pub fn render(reader: &RunReader, at: Seq, query: &HistoryQuery) -> Markup {
    let shows_files = query.path.is_some();
    let body = match &query.path {
        Some(path) => reader
            .files_at(at, path)
            .map(|files| folder_or_file(&files, path, query)),
        None => content(reader, at),
    };
    let tabs = [
        ("Event", None, !shows_files),
        ("Files then", Some(""), shows_files),
    ];
    html! {
        nav.tabs aria-label="Views of the event" {
            @for (name, path, is_shown) in tabs {
                a href=(query.showing(path)) aria-current=[is_shown.then_some("true")] data-key=[(!is_shown).then_some("e")] { (name) }
            }
        }
        div id={ "shown-" (at) } {
            @match body {
                Ok(body) => (body),
                Err(error) => p.empty { (prose(&sentence(&format!("{error:#}.")))) },
            }
        }
    }
}

fn content(reader: &RunReader, at: Seq) -> Result<Markup> {
    let detail = reader.event(at)?;
    let field = |name: &str| clean(detail.event[name].as_str().unwrap_or_default());
    let short = |text: &str| abridged(text.trim_end(), MAX_TEXT_BYTES);
    let page = reader.events(&EventFilter::default(), at, 0, 1);
    let line = page
        .events
        .first()
        .map(|entry| &entry.line)
        .filter(|line| line.seq == at);
    let record = output(&short(&format!("{:#}", detail.event["data"])));
    Ok(html! {
        p.muted { "Event " (at) ": " (field("kind").replace('_', " ")) ", from " (field("from")) " to " (field("to")) }
        @if let Some(line) = line { h2.words { (prose(&line.text)) } }
        @for attachment in &detail.attachments {
            @match attachment {
                Attachment::Text { name, text } => (named_text(name, &short(text))),
                Attachment::Diff(diff) => (patch(&short(diff))),
            }
        }
        (pictures(&detail.pictures))
        @if let Some(prompt) = &detail.prompt { details { summary { "The prompt that it answers" } (output(&short(prompt))) } }
        @if detail.attachments.is_empty() && line.is_none() { (record) }
        @else { details { summary { "As it is logged" } (record) } }
    })
}

fn folder_or_file(files: &FilesThen, path: &str, query: &HistoryQuery) -> Markup {
    let path = path.trim_matches('/');
    let inside = |name: &str| {
        if path.is_empty() {
            name.to_owned()
        } else {
            format!("{path}/{name}")
        }
    };
    html! {
        p.crumbs {
            span {
                a href=(query.showing(Some(""))) { "Top" }
                @for (end, name) in parts_of(path) { " / " a href=(query.showing(Some(&path[..end]))) { (clean(name)) } }
            }
            span { "On commit " code { (files.commit.short()) } }
        }
        @match &files.file {
            Some(FileContent::Text(text)) => (code::file(&RelPath::new(path), text)),
            Some(FileContent::Picture(image)) => figure { (picture(image, path)) },
            Some(FileContent::Bytes(size)) => p.empty { "Binary, or too large to show: " (with_commas(*size as u64)) " bytes." },
            None => {
                @if path.is_empty() && !files.changed.is_empty() {
                    h2.caption { "Changed by then" }
                    ul.tree {
                        @for changed in files.changed.iter().take(MAX_CHANGED_FILES) {
                            li { a href=(query.showing(Some(changed))) { (clean(changed)) } }
                        }
                    }
                    h2.caption { "All files" }
                }
                @if files.entries.is_empty() { p.empty { "The project had no files yet." } }
                ul.tree {
                    @for name in &files.entries {
                        li {
                            a href=(query.showing(Some(&inside(name)))) { (clean(name)) }
                            @if files.changed.contains(&RelPath::new(inside(name))) { (pill(Colour::Plain, "changed")) }
                        }
                    }
                }
            }
        }
    }
}

/// Each name in the path, with the place at which it ends.
fn parts_of(path: &str) -> Vec<(usize, &str)> {
    let mut parts = Vec::new();
    let mut start = 0;
    for name in path.split_terminator('/') {
        parts.push((start + name.len(), name));
        start += name.len() + 1;
    }
    parts
}
