//! An item's or a run's evidence, and then its diff.

use std::sync::Arc;

use anyhow::Result;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::Nothing;
use super::subject::{self, Address, Named, Tab};
use crate::app::backlog;
use crate::app::monitor::{Monitor, NotFound, RunReader, Subject};
use crate::events::CommitId;
use crate::projections::html::attachments::output;
use crate::projections::html::diff::{self, Colouring};
use crate::projections::html::{clean, evidence, metric, notes, panel, prose};
use crate::projections::views::diff::DiffView;
use crate::projections::views::receipt::Receipt;

/// A diff of more files comes after the evidence, which need not wait for it.
const MAX_FILES_AT_ONCE: usize = 200;

/// The path of one piece of a diff.
#[derive(Deserialize)]
pub struct PiecePath {
    name: String,
    tip: CommitId,
    file: usize,
    piece: usize,
}

pub fn render(monitor: &Monitor, Named { name }: Named, _: Nothing) -> Result<Markup> {
    let subject = monitor.subject(&name)?;
    let content = match &subject.dir {
        Some(run) => monitor.with_run(run, |reader| of_run(&subject, reader)),
        None => html! {
            (panel("Asked for", subject.item.as_ref().map(|entry| html! { p.words { (prose(&entry.item.text)) } })))
            p.empty { "It has not begun. Its evidence and its diff will be here." }
        },
    };
    subject::frame(monitor, &subject, Tab::Review, content)
}

fn of_run(subject: &Subject, reader: &mut RunReader) -> Markup {
    let address = Address::of(subject);
    let mut receipt = Receipt::with_screenshots(reader.state());
    receipt.head = reader.tip();
    let version = version_of_diff(reader);
    let is_large = reader.postmortem.landed_files().len() > MAX_FILES_AT_ONCE;
    let changes = (!is_large).then(|| reader.diff());
    let state = reader.state();
    let merge = reader
        .postmortem
        .merge_commands(state)
        .and_then(|commands| commands.merge);
    html! {
        div.columns {
            div.main-column {
                div #evidence {
                    @if state.idea.statement.trim_end_matches('.') != &*state.idea.title {
                        details.asked { summary { "What was asked for" } p.words { (prose(&state.idea.statement)) } }
                    }
                    (evidence::research(state))
                    (evidence::render(&receipt))
                    (notes::render(&receipt, state))
                    (panel("Metric", metric::render(state, &address)))
                }
                @if let Some(changes) = &changes {
                    div #changes data-keep={ (version) "-" (changes.is_ok()) } { (diff_or_error(reader, changes)) }
                } @else {
                    div #changes data-load={ "/views" (address.0) "/changes?of=" (version) } { p.muted { "Loading the changes…" } }
                }
                @if let Some(merge) = merge.filter(|_| subject.item.is_none() && !reader.is_live()) {
                    (panel("To take it", Some(output(&merge))))
                }
            }
            @if let Some(changes) = changes.and_then(Result::ok).filter(|changes| changes.files.len() > 1) { (outline(&changes)) }
        }
    }
}

pub fn changes(monitor: &Monitor, Named { name }: Named, _: Nothing) -> Result<Markup> {
    let subject = monitor.subject(&name)?;
    Ok(monitor.with_run(subject.require_run()?, |reader| {
        let changes = reader.diff();
        diff_or_error(reader, &changes)
    }))
}

/// A part is loaded again when its address changes, so that has all that the diff depends on.
fn version_of_diff(reader: &RunReader) -> String {
    let untested = Receipt::of(reader.state()).untested_changes.len();
    format!("{}/{untested}", reader.tip())
}

fn diff_or_error(reader: &RunReader, changes: &Result<Arc<DiffView>>) -> Markup {
    let pieces = format!(
        "/views/runs/{}/diff/{}",
        reader.state().run,
        version_of_diff(reader)
    );
    match changes {
        Ok(changes) => diff::render(changes, Colouring::Later { address: &pieces }),
        Err(error) => {
            html! { p.callout.bad { b { "The diff cannot be read: " } (prose(&format!("{error:#}"))) } }
        }
    }
}

fn outline(changes: &DiffView) -> Markup {
    html! {
        nav.outline aria-label="Changed files" {
            h2 { "Files" }
            @for (place, file) in changes.files.iter().enumerate() {
                @let path = &file.diff.path;
                a.has-untested[file.untested_count() > 0].muted[file.diff.is_generated] href={ "#file-" (place) } title=(clean(path)) {
                    span { (clean(path.file_name())) " " small.muted { (clean(path.rsplit_once('/').unwrap_or_default().0)) } }
                    (diff::line_counts(file.diff.added, file.diff.removed))
                }
            }
        }
    }
}

pub fn piece(monitor: &Monitor, path: PiecePath, _: Nothing) -> Result<Markup> {
    let subject = monitor.subject(&path.name)?;
    let (tip, changes) = monitor.with_run(subject.require_run()?, |reader| {
        (reader.tip(), reader.diff())
    });
    let piece = diff::piece(&*changes?, path.file, path.piece).filter(|_| tip == path.tip);
    Ok(piece.ok_or_else(|| NotFound("such part of the diff any longer".to_owned()))?)
}

pub fn commits(monitor: &Monitor, Named { name }: Named, _: Nothing) -> Result<Markup> {
    let item = monitor.subject(&name)?.item_number();
    let item = item.ok_or_else(|| NotFound(format!("item {name}")))?;
    let messages = backlog::commit_messages(&monitor.project, item)?;
    Ok(html! {
        ul.entries.commits {
            @for message in &messages {
                @let (subject, body) = message.trim().split_once('\n').unwrap_or((message, ""));
                li { b { (clean(subject)) } small { (clean(body.trim())) } }
            }
        }
    })
}
