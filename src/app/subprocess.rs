//! Another clk process that carries out one request, and reports on it.
//!
//! The child is `clk ROLE ROOT [RUN]`. It reads the request as a line of JSON on its standard input,
//! and writes a [`Report`] to each line of its standard output. It goes on if nobody reads them.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, ExitCode, Stdio};
use std::sync::mpsc;
use std::sync::mpsc::TryRecvError;
use std::{env, io, process, thread};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, getpid, kill_process};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::control::Controls;
use super::error::{CommandError, catching_panics};
use super::observer::{Notice, Observer};
use super::project::Project;
use crate::events::{Effect, Envelope, RunId, Status};
use crate::exec::own_binary;
use crate::kernel::State;
use crate::workspace::run_worktree::WorktreeRuns;

/// What a child is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A front end's command. It outlives its parent and its terminal.
    Command,
    /// An item's run. It dies with the night's process, so that killing that ends all spending.
    Item,
}

impl Role {
    fn argument(self) -> &'static str {
        match self {
            Self::Command => "__command",
            Self::Item => "__item",
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Report<T> {
    Notice(Notice),
    /// `None` for a night.
    UnderWay(Option<RunId>),
    Ended(Box<Result<T, CommandError>>),
}

/// The parent's handle on a child whose result is a `T`.
pub struct Subprocess<T> {
    child: Child,
    reports: mpsc::Receiver<Report<T>>,
    notices: Vec<Notice>,
    is_under_way: bool,
    run: Option<RunId>,
    was_killed: bool,
}

impl<T: DeserializeOwned + Send + 'static> Subprocess<T> {
    pub fn spawn(role: Role, project: &Project, request: &impl Serialize) -> Result<Self> {
        let json = serde_json::to_string(request)?;
        // An upgrade during the night takes the file away.
        let program = env::current_exe().ok().filter(|file| file.exists());
        let mut child = process::Command::new(program.unwrap_or_else(own_binary))
            .arg(role.argument())
            .arg(project.dir.owners_root())
            .args(project.dir.worktree_run().map(|run| run.id().to_string()))
            .envs(&project.env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            // No signal from the terminal reaches another group.
            .process_group(0)
            .spawn()
            .context("cannot start clk in the background")?;
        if let Some(stdin) = &mut child.stdin {
            // If the child has died already, `poll` says so.
            let _ = writeln!(stdin, "{json}");
        }
        let stdout = child.stdout.take().context("the child has no output")?;
        let (sender, reports) = mpsc::channel();
        thread::spawn(move || forward_reports(stdout, &sender));
        Ok(Self {
            child,
            reports,
            notices: Vec::new(),
            is_under_way: false,
            run: None,
            was_killed: false,
        })
    }

    /// Takes in what the child has reported, without waiting. Returns its result once it has ended.
    pub fn poll(&mut self) -> Result<Option<Result<T, CommandError>>> {
        loop {
            let report = match self.reports.try_recv() {
                Err(TryRecvError::Empty) => return Ok(None),
                report => report.ok(),
            };
            if let Some(result) = self.take_in(report)? {
                return Ok(Some(result));
            }
        }
    }

    /// Waits until its work is under way. Returns its result if it ends without getting that far.
    pub fn await_start(&mut self) -> Result<Option<Result<T, CommandError>>> {
        while !self.is_under_way {
            if let Some(result) = self.take_in(self.reports.recv().ok())? {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }

    /// Lets it go on unheard, and keeps it from becoming a zombie.
    pub fn detach(self) {
        let mut child = self.child;
        thread::spawn(move || child.wait());
    }

    /// No report means that the child has closed its output.
    fn take_in(&mut self, report: Option<Report<T>>) -> Result<Option<Result<T, CommandError>>> {
        match report {
            Some(Report::Notice(notice)) if notice.is_routine() => {}
            Some(Report::Notice(notice)) => self.notices.push(notice),
            Some(Report::UnderWay(run)) => {
                self.is_under_way = true;
                self.run = run;
            }
            Some(Report::Ended(result)) => {
                self.child.wait()?;
                return Ok(Some(*result));
            }
            None => {
                self.was_killed = true;
                return Ok(Some(Err(killed(self.child.wait()?))));
            }
        }
        Ok(None)
    }

    /// The run that is under way, if that is its work.
    pub fn run(&self) -> Option<&RunId> {
        self.run.as_ref()
    }

    /// Whether its work had passed every check by the last [`Self::poll`].
    pub fn is_under_way(&self) -> bool {
        self.is_under_way
    }

    /// Whether it has ended without a result of its own.
    pub fn was_killed(&self) -> bool {
        self.was_killed
    }

    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// Its warnings so far, a line each.
    pub fn warnings(&self) -> String {
        let lines = self.notices.iter().map(|notice| format!("{notice}\n"));
        lines.collect()
    }

    /// Stops its run, even one that has no lock or socket yet.
    pub fn stop(&self) {
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
    }
}

fn forward_reports<T: DeserializeOwned>(stdout: ChildStdout, sender: &mpsc::Sender<Report<T>>) {
    for line in BufReader::new(stdout).lines().map_while(Result::ok) {
        if let Ok(report) = serde_json::from_str(&line) {
            let _ = sender.send(report);
        }
    }
}

/// The error of a child that ended without a result.
fn killed(exit: process::ExitStatus) -> CommandError {
    let was_stopped = exit.signal() == Some(Signal::TERM.as_raw());
    CommandError {
        message: format!("clk ended in the background ({exit})"),
        hint: Some("`clk status` says how the run stands".to_owned()),
        exit_code: if was_stopped {
            Status::Stopped.exit_code()
        } else {
            1
        },
    }
}

/// Acts as the child if this process was started as one in that role.
pub fn serve_as<R: DeserializeOwned, T: Serialize>(
    role: Role,
    carry_out: impl FnOnce(&Project, R, &mut dyn Observer) -> Result<T>,
) -> Option<ExitCode> {
    let mut words = env::args_os().skip(1);
    words.next().filter(|word| word == role.argument())?;
    let mut project = Project::at(words.next()?.into());
    let result = catching_panics(|| {
        if let Some(run) = words.next() {
            let runs = WorktreeRuns::of(&project.dir).context("the repository is gone")?;
            project.dir = runs.project(&RunId::new(run.to_string_lossy()));
        }
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        if role == Role::Item {
            thread::spawn(die_with_parent);
        }
        carry_out(
            &project,
            serde_json::from_str(&line)?,
            &mut Parent::default(),
        )
    });
    send(&Report::Ended(Box::new(result)));
    Some(ExitCode::SUCCESS)
}

/// The parent keeps its end of the input open for as long as it lives.
fn die_with_parent() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    let _ = kill_process(getpid(), Signal::KILL);
}

fn send<T: Serialize>(report: &Report<T>) {
    if let Ok(line) = serde_json::to_string(report) {
        let _ = writeln!(io::stdout(), "{line}");
    }
}

/// The child's observer. The parent reads events from the log, so they are not passed on.
#[derive(Default)]
struct Parent {
    /// Whether the run's actors have begun, and the parent is yet to hear so.
    is_starting: bool,
}

impl Parent {
    /// A run whose budget is spent ends straight after composing a prompt. Its parent should get
    /// that end, and not be told that it is under way.
    fn tell_once_at_work(&mut self, state: &State) {
        let mut requests = state.open_requests();
        if self.is_starting && requests.any(|open| open.effect != Effect::Compose) {
            self.is_starting = false;
            send::<()>(&Report::UnderWay(Some(state.run.clone())));
        }
    }
}

impl Observer for Parent {
    fn notice(&mut self, notice: Notice) {
        send::<()>(&Report::Notice(notice));
    }

    fn under_way(&mut self, state: &State, _: Controls) {
        self.is_starting = true;
        self.tell_once_at_work(state);
    }

    fn event(&mut self, _: &Envelope, state: &State) {
        self.tell_once_at_work(state);
    }

    fn night_under_way(&mut self) {
        send::<()>(&Report::UnderWay(None));
    }
}
