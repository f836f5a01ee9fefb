//! Going on from an earlier point of a run, as a new run on a new branch. The fork of a
//! run in a worktree gets a worktree of its own.

use anyhow::Result;

use super::history::History;
use super::outcome::FinishedRun;
use super::request::ForkRequest;
use super::session::Session;
use super::{preflight, resume, undo, worktree};
use crate::actors::LogWriter;
use crate::app::idea;
use crate::app::logs::advise;
use crate::app::observer::Observer;
use crate::app::project::Project;
use crate::config::Override;
use crate::error::usage;
use crate::events::{Envelope, Event, RefName, Resumption, RunEnd, Seq};
use crate::kernel::State;
use crate::log::store;
use crate::workspace::files;
use crate::workspace::git::{Repo, run_branch};
use crate::workspace::paths::RunDir;

pub fn fork(
    project: &Project,
    request: &ForkRequest,
    overrides: Vec<Override>,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    let source = project.run(&request.run)?;
    let said = request.say.as_deref().map(idea::clean).transpose()?;
    if project.dir.worktree_run().is_none() {
        let session = Session::open(project, overrides, observer)?;
        let past = Past::read(&source, request.at)?;
        return branch_off(session, &source, past, said, observer);
    }
    let past = Past::read(&source, request.at)?;
    let own = worktree::reserve_from(project, &past.state)?;
    let finished = worktree::copy_roles(&project.dir, &own.dir)
        .and_then(|()| Session::open(&own, overrides, observer))
        .and_then(|session| branch_off(session, &source, past, said, observer));
    worktree::abandon(&own)?;
    finished
}

/// The session is that of the checkout in which the fork is to work.
fn branch_off(
    session: Session,
    source: &RunDir,
    past: Past,
    said: Option<String>,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    let project = session.project;
    let Past {
        events,
        state,
        has_pending_undo,
    } = past;

    // Nothing is rewound for a fork that could not go on. Going on repeats the notices.
    let settings = preflight::resumed_settings(&session, &state)?;
    session.prepare_worktree(&settings, None, Vec::new(), observer)?;
    let roster = state.roster.values().map(|role| &**role);
    preflight::check(&session, &settings, roster, &mut Vec::new())?;

    if has_pending_undo {
        undo::finish_pending(project, source, observer)?;
    }
    let run = session.next_run()?;
    let branch = run_branch(run.id());
    let repo = Repo::open(project.root())?;
    if project.dir.worktree_run().is_none() {
        rewind(&repo, &branch, &state)?;
    }
    write_uncommitted(&repo, &state)?;
    let forked = Event::Forked {
        run: run.id().clone(),
        branch,
    };
    LogWriter::create(
        &run.log(),
        session.redactor(),
        events,
        vec![forked],
        |_, _| {},
    )?;
    let history = History::read(run, observer)?;
    resume::go_on(session, history, Resumption::SignedOff, said, observer)
}

/// The events that a fork copies, and their fold.
#[derive(Default)]
struct Past {
    events: Vec<Envelope>,
    state: State,
    /// Whether the whole log ends in an undo that was cut short, and so left the tree half changed.
    has_pending_undo: bool,
}

impl Past {
    fn read(run: &RunDir, at: Seq) -> Result<Self> {
        let mut past = Self::default();
        let mut length = Seq(0);
        let read = store::read(&run.log(), |envelope| {
            length = envelope.seq;
            match envelope.event {
                Event::UndoOrdered { .. } => past.has_pending_undo = true,
                Event::Undone { .. } => past.has_pending_undo = false,
                _ => {}
            }
            if past.takes(envelope, at) {
                past.push(envelope.clone());
            } else if envelope.seq <= at && is_undo(&envelope.event) {
                past.push_after_the_end(envelope.clone());
            }
        });
        // What is readable of a damaged log can still be forked.
        if length < at {
            read.map_err(advise)?;
        }
        if length < at || past.state.repo_baseline.is_none() {
            return Err(usage(
                format!(
                    "there is nothing to fork at event {at}: \
                     the log has {length}, and its first three only set up"
                ),
                "`clk replay RUN` numbers the events",
            ));
        }
        Ok(past)
    }

    fn push(&mut self, envelope: Envelope) {
        self.state.apply(&envelope);
        self.events.push(envelope);
    }

    /// A fork leaves out a run's final end, so an undo that followed it moves up.
    fn push_after_the_end(&mut self, envelope: Envelope) {
        self.push(Envelope {
            seq: self.state.seq.next(),
            cause: None,
            ..envelope
        });
    }

    fn takes(&self, next: &Envelope, at: Seq) -> bool {
        // What followed a reopened run's first end makes sense only after that end.
        let is_passed = |end: &RunEnd| end.status.can_be_reopened() && next.seq < at;
        let ends_for_good =
            matches!(&next.event, Event::RunEnded(end) if end.status.is_final() && !is_passed(end));
        next.seq == self.state.seq.next()
            && (next.seq <= at || self.is_completed_by(next))
            && !ends_for_good
    }

    /// One decision can be several events, and is kept whole.
    fn is_completed_by(&self, next: &Envelope) -> bool {
        self.events
            .last()
            .is_some_and(|last| next.continues_decision(last))
    }
}

fn is_undo(event: &Event) -> bool {
    matches!(event, Event::UndoOrdered { .. } | Event::Undone { .. })
}

/// Makes the owner's tree what it was in `state`, on a new branch.
fn rewind(repo: &Repo, branch: &RefName, state: &State) -> Result<()> {
    repo.switch_to_new(branch, &state.head).map_err(|error| {
        usage(
            format!("cannot rewind the files: {error:#}"),
            "commit or stash your changes, and fork again",
        )
    })
}

/// A reply's files may have been written by then, and not yet committed.
fn write_uncommitted(repo: &Repo, state: &State) -> Result<()> {
    let in_project = state.tasks.values().filter(|task| task.worktree.is_none());
    for change in files::in_order(in_project.flat_map(|task| task.work.to_vec())) {
        let Ok(found) = files::read(repo.root(), &change.path) else {
            continue;
        };
        let committed = || repo.file_at(&state.head, &change.path).ok().flatten();
        if found == change.before || found == committed() {
            files::put(repo.root(), &change.path, change.after.as_ref())?;
        }
    }
    Ok(())
}
