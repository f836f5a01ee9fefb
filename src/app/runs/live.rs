//! Seeing a run through: its actors, its socket, its locks and its observer, until it ends.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{broadcast, watch};

use super::cluster;
use super::outcome::{Conclusion, FinishedRun};
use super::session::{Session, end_survivors};
use super::worktree;
use crate::actors::{Batch, JournalHandle, LogWriter, Resources, projector};
use crate::app::control::server::ControlSocket;
use crate::app::control::{Controls, Progress, streaming};
use crate::app::observer::{Notice, Observer};
use crate::app::signals::StopSignals;
use crate::checks::Background;
use crate::config::Config;
use crate::events::{Draft, Event, Party, Receiver, StopWhen, Text};
use crate::exec::process::Runner;
use crate::exec::sandbox::Sandbox;
use crate::kernel::State;
use crate::projections::reports::postmortem::Postmortem;
use crate::workspace::git::{Repo, clear_copy};
use crate::workspace::lock::FileLock;
use crate::workspace::paths::{ProjectDir, RunDir};
use crate::workspace::{Vault, items, spare, state_backup};

use crate::{actors, trace};

const HEARTBEAT: Duration = Duration::from_secs(1);

/// A run whose beginning or resumption is in its log, and that lacks only its actors.
#[must_use]
pub struct ReadyRun {
    pub dir: RunDir,
    pub writer: LogWriter,
    /// Up to date with the writer.
    pub postmortem: Postmortem,
    pub sandbox: Sandbox,
    pub lock: FileLock,
}

/// Returns once the run has ended or paused, and all that it started is gone.
pub fn work(session: Session, run: ReadyRun, observer: &mut dyn Observer) -> Result<FinishedRun> {
    let Session {
        project,
        config,
        providers,
        secrets,
        signals,
        runtime,
        checkout_lock,
        ..
    } = session;
    let ReadyRun {
        dir,
        writer,
        postmortem,
        sandbox,
        lock,
    } = run;
    let checkout = project.dir.checkout();
    let state = writer.state().clone();
    let env = worktree::commands_env(project, &config, &sandbox);
    let (audience, mut committed) = unbounded_channel();
    let resources = Arc::new(Resources {
        project: project.dir.clone(),
        run: dir.clone(),
        checkout: checkout.clone(),
        store: writer.store().clone(),
        providers,
        secrets: secrets.clone(),
        path_var: env.get("PATH").cloned().unwrap_or_default(),
        runner: Runner::new(
            checkout.root(),
            &checkout.children_lock(),
            sandbox.clone(),
            env,
        ),
        background: Background::default(),
        cluster: cluster::connect(&config, &state, observer)?.map(Arc::new),
        // One notification sums up a backlog's whole night.
        receivers: if dir.id().item().is_some() {
            BTreeMap::new()
        } else {
            receivers(&config)
        },
        webhook_format: config.settings.notifications.format,
        journal: JournalHandle::default(),
        audience,
        stream: broadcast::Sender::new(256),
    });
    let journal = resources.journal.clone();
    let controls = Controls::new(runtime.handle().clone(), journal.clone());
    trace::send_to(move |error| {
        let traced = Event::ErrorTraced {
            location: error.location.into(),
            message: error.message.into(),
            details: error.details.into(),
        };
        journal.submit(Draft::new(Party::Supervisor, traced));
    });
    lock.touch()?;
    let socket = runtime.block_on(async { listen(&dir, observer) });

    let (outcome, finished) = thread::scope(|scope| {
        let (alive, ended) = mpsc::channel();
        scope.spawn(|| keep_alive(&project.dir, &dir, [&checkout_lock, &lock], ended));
        let (to_observer, batches) = unbounded_channel();
        let observing = scope.spawn(|| {
            // This tries the sandbox, beside the run's first steps.
            describe(sandbox, &project.dir, observer);
            observer.under_way(&state, controls);
            observe(batches, state, postmortem, observer)
        });
        let work = run_actors(
            resources,
            writer,
            socket,
            signals,
            &mut committed,
            &to_observer,
        );
        let outcome = runtime.block_on(work);
        project.trace_to_file(secrets);
        // This ends whatever a failure has left running, and closes the log while its lock is held.
        drop(runtime);
        while let Ok(batch) = committed.try_recv() {
            let _ = to_observer.send(batch);
        }
        drop(to_observer);
        drop(alive);
        (outcome, observing.join())
    });
    // A cancelled call's program, or what a failure cut short, may take a moment to go.
    end_survivors(&checkout)?;
    state_backup::finish(&project.dir, &dir)?;
    if projector::are_projections_gone(&project.dir) {
        projector::restore(&project.dir)?;
    }
    // What cannot be cleared now is cleared by the next run.
    let _ = clear_copy(&checkout.gate_copy());
    if let Ok((_, state)) = &finished {
        let _ = tidy(&project.dir, state);
        if let Err(error) = worktree::remove_if_finished(project, state) {
            observer.notice(Notice::Warning(format!(
                "its worktree stays until `clk gc`: {error:#}"
            )));
        }
    }
    let _ = lock.touch();
    // `clk stop` takes both locks as soon as the checkout's is free.
    drop(lock);
    drop(checkout_lock);
    outcome.map_err(|error| {
        anyhow!(
            "{error:#}\nhint: the log has all that was done; \
             mend the cause, and `clk resume` goes on from here"
        )
    })?;
    let (finished, _) =
        finished.map_err(|_| anyhow!("the display failed; `clk status` says how the run ended"))?;
    Ok(finished)
}

fn tidy(project: &ProjectDir, state: &State) -> Result<()> {
    // The first release had its scratch copy here, where test runners find it.
    items::remove(&project.path("gate"))?;
    let mut tasks = state.tasks.values();
    let is_settled = tasks.all(|task| task.open.is_none() && task.tree_use.uncollected.is_none());
    if let Some(repo) = Repo::existing(project.root())?.filter(|_| is_settled) {
        Vault::of(&repo).tidy(state.needless_items())?;
    }
    Ok(())
}

fn what_is_unprotected(cause: &str) -> String {
    format!(
        "commands get no view of their own ({cause}), so they work on your files. What you edit while \
         one runs is taken for its change. Of the files that git does not hold, {} get a spare copy, \
         but past {} MiB only against deletion",
        spare::MAX_FILES,
        spare::MAX_COPIED_BYTES >> 20
    )
}

/// Runs the actors, and beside them all that connects them to the owner.
async fn run_actors(
    resources: Arc<Resources>,
    writer: LogWriter,
    socket: Option<ControlSocket>,
    signals: StopSignals,
    committed: &mut UnboundedReceiver<Batch>,
    to_observer: &UnboundedSender<Batch>,
) -> Result<()> {
    let journal = resources.journal.clone();
    let secrets = resources.secrets.clone();
    let pieces = resources.stream.subscribe();
    let progress = watch::Sender::new(Progress {
        seq: writer.state().seq,
        streaming: Vec::new(),
    });
    let serving = async {
        match socket {
            Some(socket) => socket.serve(journal.clone(), progress.subscribe()).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        outcome = actors::run(resources, writer) => outcome,
        never = serving => match never {},
        never = stop_at_signals(signals, &journal) => match never {},
        never = streaming::publish(pieces, &secrets, &progress) => match never {},
        never = announce(committed, &progress, to_observer) => match never {},
    }
}

async fn stop_at_signals(mut signals: StopSignals, journal: &JournalHandle) -> Infallible {
    loop {
        signals.next().await;
        journal.deliver(Event::StopOrdered(StopWhen::Now)).await;
    }
}

/// Tells subscribers of each batch, and passes it on to the observer, which may be slow.
async fn announce(
    committed: &mut UnboundedReceiver<Batch>,
    progress: &watch::Sender<Progress>,
    to_observer: &UnboundedSender<Batch>,
) -> Infallible {
    while let Some(batch) = committed.recv().await {
        if let Some(last) = batch.last() {
            progress.send_modify(|progress| progress.seq = last.seq);
        }
        let _ = to_observer.send(batch);
    }
    std::future::pending().await
}

fn observe(
    mut batches: UnboundedReceiver<Batch>,
    mut state: State,
    mut postmortem: Postmortem,
    observer: &mut dyn Observer,
) -> (FinishedRun, State) {
    while let Some(batch) = batches.blocking_recv() {
        for envelope in batch.iter() {
            state.apply(envelope);
            postmortem.apply(envelope, &state);
            observer.event(envelope, &state);
        }
    }
    let summary = postmortem.closing(&state);
    (
        FinishedRun::new(&state, Conclusion::Worked { summary }),
        state,
    )
}

/// Records each second that the run is alive, and keeps its log safe, until `ended` is closed.
fn keep_alive(
    project: &ProjectDir,
    run: &RunDir,
    [checkout_lock, run_lock]: [&FileLock; 2],
    ended: mpsc::Receiver<Infallible>,
) {
    let _ = state_backup::begin(project, run);
    let mut is_backed_up = false;
    while ended.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
        if !is_backed_up || !run.log().exists() {
            is_backed_up = state_backup::mend(project, run).unwrap_or(false);
        }
        let _ = checkout_lock.renew();
        let _ = run_lock.touch();
    }
}

/// A run can do without its socket: signals still stop it, and its log can still be read.
fn listen(run: &RunDir, observer: &mut dyn Observer) -> Option<ControlSocket> {
    match ControlSocket::bind(run.socket()) {
        Ok(socket) => Some(socket),
        Err(error) => {
            observer.notice(Notice::Warning(format!(
                "`clk say` and `clk approve` will not reach this run: cannot listen at {}: {error}",
                run.socket().display()
            )));
            None
        }
    }
}

fn describe(sandbox: Sandbox, project: &ProjectDir, observer: &mut dyn Observer) {
    observer.notice(if sandbox.is_confining() {
        Notice::Confined(sandbox.describe())
    } else {
        Notice::Unconfined(sandbox.describe())
    });
    if let Some(cause) = sandbox.lack_of_view() {
        let warning = if project.worktree_run().is_some() {
            worktree::what_is_unprotected(cause)
        } else {
            what_is_unprotected(cause)
        };
        observer.notice(Notice::Warning(warning));
    }
}

/// Where the owner has notifications sent.
pub fn receivers(config: &Config) -> BTreeMap<Receiver, Text> {
    let settings = &config.settings.notifications;
    let mut receivers = BTreeMap::new();
    if let Some(command) = &settings.command {
        receivers.insert(Receiver::Command, command.clone());
    }
    if let Some(webhook) = &settings.webhook {
        receivers.insert(Receiver::Webhook, webhook.clone());
    }
    receivers
}
