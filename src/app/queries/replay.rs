//! Explaining, checking and rebuilding a run from its log. None of it calls a model.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, iter};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde_json::Value;

use super::changes;
use super::status::StatusView;
use crate::actors::projector;
use crate::app::logs::{Folded, advise, fold, state_of};
use crate::app::project::Project;
use crate::config;
use crate::config::Override;
use crate::error::usage;
use crate::events::{CommitId, Envelope, Seq};
use crate::log::store;
use crate::projections::html::Page;
use crate::projections::reports::inspect::Inspector;
use crate::projections::reports::postmortem::Postmortem;
use crate::projections::reports::what_if::WhatIf;
use crate::projections::verify::Verifier;
use crate::projections::views::status::RunStatus;
use crate::projections::views::timeline::{Line, Narrator};
use crate::projections::{json, reports};
use crate::workspace::git::rebuild::Rebuild;
use crate::workspace::git::{Repo, rebuild};

/// Which events a timeline has.
pub struct TimelineFilter {
    pub agent: Option<String>,
    pub stage: Option<String>,
    /// Also those of the harness's own plumbing.
    pub include_plumbing: bool,
}

impl TimelineFilter {
    fn admits(&self, line: &Line) -> bool {
        let matches = |wanted: &Option<String>, actual: Option<&str>| match wanted {
            Some(wanted) => actual.is_some_and(|actual| actual.eq_ignore_ascii_case(wanted)),
            None => true,
        };
        matches(&self.agent, line.agent.as_deref()) && matches(&self.stage, line.stage.as_deref())
    }
}

/// What could be made of a log that may be damaged.
pub struct Partial<T> {
    pub value: T,
    /// The last event that was readable.
    pub readable: Seq,
    pub damage: Option<anyhow::Error>,
}

impl<T> Partial<T> {
    fn new(value: T, folded: Folded) -> Self {
        Self {
            value,
            readable: folded.state.seq,
            damage: folded.damage,
        }
    }
}

/// Returns the postmortem. The timeline goes to `visit`, since a log can be too long to hold.
pub fn postmortem(
    project: &Project,
    log: &Path,
    filter: &TimelineFilter,
    mut visit: impl FnMut(&Envelope, &Line),
) -> Partial<Option<String>> {
    let live = project.is_live_log(log);
    let mut postmortem = Postmortem::default();
    let mut narrator = Narrator::default();
    let folded = fold(log, |envelope, state| {
        postmortem.apply(envelope, state);
        let line = if filter.include_plumbing {
            Some(narrator.line(envelope, state))
        } else {
            narrator.progress_line(envelope, state)
        };
        if let Some(line) = line.filter(|line| filter.admits(line)) {
            visit(envelope, &line);
        }
    });
    let has_events = folded.state.seq > Seq(0);
    let report = has_events.then(|| postmortem.report(&folded.state, live));
    Partial::new(report, folded)
}

/// The run as it was just after an event.
pub fn state_at(log: &Path, seq: Seq) -> Result<StatusView> {
    let mut view = None;
    let folded = fold(log, |envelope, state| {
        if envelope.seq == seq {
            let status = RunStatus::of(state, true);
            let text = reports::status::render(&status);
            view = Some(StatusView {
                json: serde_json::json!(status.facts),
                text: format!("As of event {seq}, at {}:\n{text}", state.now),
            });
        }
    });
    let length = folded.whole()?.seq;
    view.ok_or_else(|| no_such_event(seq, length))
}

/// Visits the chain of events that caused one, oldest first, and then that event.
pub fn causes(log: &Path, seq: Seq, mut visit: impl FnMut(&Envelope, &Line)) -> Result<()> {
    let mut causes = Vec::new();
    let folded = fold(log, |envelope, _| {
        causes.push(envelope.cause.filter(|cause| *cause < envelope.seq));
    });
    require_event(seq, folded.whole()?.seq)?;
    let cause_of = |seq: &Seq| *causes.get((seq.0 as usize).checked_sub(1)?)?;
    let chain: BTreeSet<_> = iter::successors(Some(seq), cause_of).collect();
    let mut narrator = Narrator::default();
    let folded = fold(log, |envelope, state| {
        let line = narrator.line(envelope, state);
        if chain.contains(&envelope.seq) {
            visit(envelope, &line);
        }
    });
    folded.whole()?;
    Ok(())
}

/// One event in full, for a program and for a person.
#[derive(Serialize)]
pub struct EventView {
    pub json: Value,
    /// Its whole prompt, reply, output or diff.
    pub text: String,
}

pub fn event(log: &Path, seq: Seq) -> Result<Partial<EventView>> {
    let mut inspector = Inspector::default();
    let mut view = None;
    let folded = fold(log, |envelope, state| {
        if envelope.seq <= seq {
            inspector.apply(envelope, state);
        }
        if envelope.seq == seq {
            view = Some(EventView {
                json: json::line(envelope),
                text: inspector.show(envelope),
            });
        }
    });
    match view {
        Some(view) => Ok(Partial::new(view, folded)),
        None => Err(no_such_event(seq, folded.whole()?.seq)),
    }
}

/// The readable events, which must include `first`.
pub fn events(log: &Path, first: Seq) -> Result<Partial<Vec<Envelope>>> {
    let mut events = Vec::new();
    let folded = fold(log, |envelope, _| events.push(envelope.clone()));
    Ok(Partial::new(events, require_readable(first, folded)?))
}

/// Checks every record against its checksum, and returns the last one's number.
pub fn check(log: &Path) -> Result<Seq> {
    let mut last = Seq(0);
    store::read(log, |envelope| last = envelope.seq).map_err(advise)?;
    Ok(last)
}

/// Makes every decision again, and says what that has shown.
pub fn verify(log: &Path) -> Result<String> {
    let mut verifier = Verifier::default();
    store::read(log, |envelope| verifier.step(envelope)).map_err(advise)?;
    Ok(verifier.finish()?.to_string())
}

/// Says where the run would have been cut short under these settings.
pub fn what_if(log: &Path, overrides: Vec<Override>) -> Result<String> {
    config::overridden(&state_of(log)?.settings, &overrides)?;
    let mut what_if = WhatIf::new(move |settings| {
        config::overridden(settings, &overrides).unwrap_or_else(|_| settings.clone())
    });
    store::read(log, |envelope| what_if.step(envelope)).map_err(advise)?;
    Ok(what_if.report())
}

/// Writes the postmortem as one web page.
pub fn write_html(project: &Project, log: &Path, file: &Path) -> Result<()> {
    if file
        .extension()
        .is_some_and(|extension| extension == "redb")
    {
        return Err(usage(
            format!(
                "--html names the page to write, and {} is a log",
                file.display()
            ),
            "name the log first, as in `clk replay LOG --html page.html`",
        ));
    }
    let live = project.is_live_log(log);
    let mut page = Page::default();
    let state = fold(log, |envelope, state| page.apply(envelope, state)).whole()?;
    let tip = changes::tip(project, &state, live);
    // A log that has been copied elsewhere still gives the rest.
    let changes = changes::up_to(project, &state, &tip).ok();
    fs::write(file, page.render(&state, live, &tip, changes.as_ref()))
        .with_context(|| format!("cannot write {}", file.display()))
}

/// Writes the files under `.clk` again from all the project's logs, and fails if any is damaged.
pub fn restore_projections(project: &Project, name: &str) -> Result<()> {
    project.run(name).map_err(|_| {
        usage(
            "--project works on this project's own runs",
            "run it in the project, as `clk replay last --project`",
        )
    })?;
    let _lock = project.lock_checkout()?;
    let mut damage = projector::restore(&project.dir)?;
    let Some(last) = damage.pop() else {
        return Ok(());
    };
    let earlier = damage.iter().map(|damage| format!("{damage}\nerror: "));
    Err(anyhow!("{}{}", earlier.collect::<String>(), advise(last)))
}

/// Rebuilds the repository in a new folder, up to event `at`, and returns its head.
pub fn rebuild_into(
    project: &Project,
    log: &Path,
    folder: &Path,
    at: Option<Seq>,
) -> Result<Partial<CommitId>> {
    if let Some(at) = at {
        require_readable(at, fold(log, |_, _| {}))?;
    }
    let existed = folder.exists();
    let repo = rebuild::fresh(folder)?;
    let source = Repo::existing(project.dir.owners_root()).ok().flatten();
    let mut rebuild = Rebuild::new(&repo, source.as_ref());
    let mut rebuilt = Ok(());
    let folded = fold(log, |envelope, _| {
        if rebuilt.is_ok() && at.is_none_or(|at| envelope.seq <= at) {
            rebuilt = rebuild.apply(envelope);
        }
    });
    match rebuilt.and_then(|()| rebuild.check_out(&folded.state.branch)) {
        Ok(head) => Ok(Partial::new(head, folded)),
        Err(error) => {
            // Half a repository would be in the way of the next try.
            fs::remove_dir_all(if existed { repo.git_folder() } else { folder })?;
            Err(folded.damage.unwrap_or(error))
        }
    }
}

/// The log may be damaged after that event.
fn require_readable(seq: Seq, folded: Folded) -> Result<Folded> {
    match require_event(seq, folded.state.seq) {
        Ok(()) => Ok(folded),
        Err(error) => Err(folded.damage.unwrap_or(error)),
    }
}

fn require_event(seq: Seq, length: Seq) -> Result<()> {
    if (Seq(1)..=length).contains(&seq) {
        Ok(())
    } else {
        Err(no_such_event(seq, length))
    }
}

fn no_such_event(seq: Seq, length: Seq) -> anyhow::Error {
    usage(
        format!("the log has events 1 to {length}, and no {seq}"),
        "`clk replay RUN --all` lists them",
    )
}
