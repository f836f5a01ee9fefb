//! Going on with a run that is down.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::history::History;
use super::live::ReadyRun;
use super::outcome::{Conclusion, FinishedRun};
use super::request::ResumeRequest;
use super::session::{Session, end_survivors};
use super::{live, preflight, repair};
use crate::actors::{Admission, LogWriter, now, projector};
use crate::app::control::{ControlMessage, inbox};
use crate::app::observer::{Notice, Observer};
use crate::app::project::Project;
use crate::config::{self, Override};
use crate::events::settings::Strictness;
use crate::events::{Draft, Event, Party, Resumption, Status, Time};
use crate::faults;
use crate::kernel::{RULES, State};
use crate::log::store::Store;
use crate::workspace::files;
use crate::workspace::lock::FileLock;
use crate::workspace::paths::{ProjectDir, RunDir};

/// How long a hard stop by the watchdog holds against a resume that is not forced.
const COOLING_OFF_MS: u64 = 30 * 60 * 1000;

pub fn resume(
    project: &Project,
    request: &ResumeRequest,
    overrides: Vec<Override>,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    // Before the session, so that a mistake leaves no `.clk` behind.
    if !project.dir.path("").exists() {
        project.run(&request.run)?;
    }
    let session = Session::open(project, overrides, observer)?;
    let history = History::read_settled(project, project.run(&request.run)?, observer)?;
    let state = &history.state;
    if state.status().is_some_and(Status::is_final) && !is_reopened(&session, &history)? {
        let finished = report_finished(&session, &history, observer)?;
        return Ok(FinishedRun {
            exit_code: 0,
            ..finished
        });
    }
    if let Some(remaining_ms) = cooling_off_ms(state).filter(|_| !request.force) {
        return Ok(FinishedRun::new(
            state,
            Conclusion::CoolingOff { remaining_ms },
        ));
    }
    go_on(session, history, Resumption::SignedOff, None, observer)
}

/// Whether a run that fell short has anything new to go on: a word from the owner, or a setting.
fn is_reopened(session: &Session, history: &History) -> Result<bool> {
    let state = &history.state;
    if !state.status().is_some_and(Status::can_be_reopened) {
        return Ok(false);
    }
    let has_new_setting =
        config::overridden(&state.settings, &session.overrides)? != *state.settings;
    Ok(has_new_setting || has_been_told(&history.run))
}

/// Whether the owner has said something to the run since it went down.
pub fn has_been_told(run: &RunDir) -> bool {
    let mut messages = inbox::waiting(&run.inbox()).into_iter();
    messages.any(|waiting| matches!(waiting.message, ControlMessage::Say(_)))
}

fn cooling_off_ms(state: &State) -> Option<u64> {
    let is_hard_stop = state.status() == Some(Status::LoopDetected)
        && state.settings.watchdog.stop_mode == Strictness::Hard;
    let remaining_ms = state.now.plus_ms(COOLING_OFF_MS).ms_since(now());
    (is_hard_stop && remaining_ms > 0).then_some(remaining_ms)
}

/// Restores the files under `.clk`, which a crash at the very end may have left behind the log.
pub fn report_finished(
    session: &Session,
    history: &History,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    for damage in projector::restore(&session.project.dir)? {
        observer.notice(Notice::Warning(damage.to_string()));
    }
    let summary = history.summary();
    Ok(FinishedRun::new(
        &history.state,
        Conclusion::AlreadyFinished { summary },
    ))
}

/// `said` is logged along with the resumption, the owner's hand edits and what is in the inbox.
pub fn go_on(
    session: Session,
    history: History,
    how: Resumption,
    said: Option<String>,
    observer: &mut dyn Observer,
) -> Result<FinishedRun> {
    let History {
        run,
        state,
        mut postmortem,
        versions,
        last_worked,
        git_events,
    } = history;
    let project = &session.project.dir;
    let settings = preflight::resumed_settings(&session, &state)?;
    let mut edits = versions.edited_roles(project, &state)?;
    edits.extend(versions.edited_workflow(project, &state)?);

    let lock = session.project.lock_run(&run)?;
    end_survivors(&project.checkout())?;
    session.prepare_worktree(&settings, Some(&state.head), Vec::new(), observer)?;
    let last_alive = last_heartbeat(&lock, &session.checkout_lock, &state).max(last_worked);
    let crashed_at = state.ended().is_none().then_some(last_alive);
    let store = Store::open(&run.log(), session.redactor())?;
    repair::catch_up_with_log(project, &store, &git_events, &state, crashed_at, observer)?;
    let roster = state.roster.values().map(|role| &**role);
    let sandbox = preflight::check(&session, &settings, roster, observer)?;
    files::replace(&project.current(), run.id().as_bytes())?;

    let mut writer = LogWriter::new(Arc::new(store), state.clone());
    let resumed = Event::Resumed {
        how,
        settings: settings.into(),
        last_alive,
        rules: RULES,
    };
    stage_all(&mut writer, [resumed].into_iter().chain(edits))?;
    // What was said to the run while it was down must not lose a race with its first prompt.
    let heard = stage_inbox(&mut writer, project, &run)?;
    stage_all(
        &mut writer,
        said.map(|text| Event::OwnerSaid { text: text.into() }),
    )?;
    faults::point("before resuming")?;
    let mut state = state;
    for envelope in writer.commit()? {
        state.apply(&envelope);
        postmortem.apply(&envelope, &state);
        observer.event(&envelope, &state);
    }
    drop(state);
    for file in heard {
        files::remove(&file)?;
    }
    faults::point("resumed")?;
    let run = ReadyRun {
        dir: run,
        writer,
        postmortem,
        sandbox,
        lock,
    };
    live::work(session, run, observer)
}

/// The first release recorded a run's heartbeat in the checkout's lock, whichever run it was.
fn last_heartbeat(run_lock: &FileLock, checkout_lock: &FileLock, state: &State) -> Time {
    let recorded = run_lock.last_alive().or(checkout_lock.last_alive());
    recorded
        .filter(|alive| *alive >= state.started)
        .unwrap_or_default()
}

fn stage_all(writer: &mut LogWriter, events: impl IntoIterator<Item = Event>) -> Result<()> {
    let drafts = events
        .into_iter()
        .map(|event| Draft::new(Party::Owner, event));
    ensure!(
        !writer.stage(drafts)?.contains(&Admission::Refused),
        "run {} cannot go on from the state that it is in\nhint: `clk status` shows that",
        writer.state().run
    );
    Ok(())
}

/// Returns the files of the messages that were admitted. The others stay for the next resume.
fn stage_inbox(writer: &mut LogWriter, project: &ProjectDir, run: &RunDir) -> Result<Vec<PathBuf>> {
    let mut admitted = Vec::new();
    for folder in [project.shared_inbox(), run.inbox()] {
        for waiting in inbox::waiting(&folder) {
            let draft = Draft::new(Party::Owner, waiting.message.into());
            if writer.stage([draft])? == [Admission::Admitted] {
                admitted.push(waiting.file);
            }
        }
    }
    Ok(admitted)
}
