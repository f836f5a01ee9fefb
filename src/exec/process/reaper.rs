//! The reaper: `clk __reap PROGRAM ARGS…` runs one program, and exits only after all of that
//! program's descendants.
//!
//! Its standard input is a socket to clk. clk sends [`Instructions`] on one line, and later perhaps
//! [`STOP`]. The socket closes when clk dies, however it dies, and the reaper then kills them all.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::signal::unix;
use tokio::signal::unix::SignalKind;
use tokio::time::timeout;

use super::{survivors, table};
use crate::exec::sandbox::{Alias, LandlockRules, View};

/// The first argument, which makes `clk` a reaper.
pub const ARGUMENT: &str = "__reap";
/// The byte that asks a reaper to stop its program.
pub const STOP: u8 = b's';
/// What a shell answers for a command that it cannot execute.
pub const CANNOT_RUN: u8 = 126;

const TERM_TO_KILL: Duration = Duration::from_secs(3);
/// A round of KILL can miss a process that was just being born, so it is repeated.
const BETWEEN_KILLS: Duration = Duration::from_millis(20);
/// A process of another user, or one stuck in the kernel, must not hang the run for ever.
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

/// What clk tells a reaper before the program starts.
#[derive(Default, Serialize, Deserialize)]
pub struct Instructions {
    /// A file to hold a shared lock on, for as long as any descendant lives.
    pub children_lock: Option<OsString>,
    pub view: Option<View>,
    pub alias: Option<Alias>,
    pub landlock: Option<LandlockRules>,
    /// The program's standard input.
    pub input: Vec<u8>,
}

/// Acts as a reaper if this process was started as one. `main` calls it first.
pub fn reap_if_asked() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    if words.next()? != ARGUMENT {
        return None;
    }
    let mut program = Command::new(words.next()?);
    program.args(words);
    let code = run(program).unwrap_or_else(|error| {
        writeln!(io::stderr(), "clk: {error:#}").ok();
        CANNOT_RUN
    });
    Some(ExitCode::from(code))
}

#[tokio::main(flavor = "current_thread")]
async fn run(program: Command) -> Result<u8> {
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mut terminated = unix::signal(SignalKind::terminate())?;
    let child_exits = unix::signal(SignalKind::child())?;

    let socket = net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut from_clk = BufReader::new(UnixStream::from_std(socket.try_clone()?)?);
    let mut line = String::new();
    from_clk.read_line(&mut line).await?;
    let instructions: Instructions = serde_json::from_str(&line)?;

    // The lock comes first: either a resumed run waits for it, or this reaper sees that clk is
    // dead.
    let _lock = match &instructions.children_lock {
        Some(path) => Some(lock_shared(path.as_ref())?),
        None => None,
    };
    ensure!(
        is_open_and_silent(&socket),
        "stopped before the command began"
    );

    let mut tree = ProcessTree {
        root: start(program, instructions)?,
        root_status: None,
        child_exits,
    };
    let is_asked_to_stop = tokio::select! {
        () = tree.wait_for_root() => false,
        byte = from_clk.read_u8() => byte.is_ok(),
        _ = terminated.recv() => true,
    };
    if is_asked_to_stop {
        tree.signal(Signal::TERM);
        let clk_is_gone = async { while from_clk.read_u8().await.is_ok() {} };
        tokio::select! {
            _ = timeout(TERM_TO_KILL, tree.wait_for_all()) => {}
            () = clk_is_gone => {}
        }
    }
    timeout(GIVE_UP_AFTER, tree.kill())
        .await
        .context("the command left a process that cannot be killed")?;
    Ok(tree.root_status.map_or(CANNOT_RUN, shell_code))
}

fn lock_shared(path: &Path) -> Result<File> {
    let lock = survivors::open_lock(path)?;
    lock.lock_shared()?;
    Ok(lock)
}

fn is_open_and_silent(mut socket: &net::UnixStream) -> bool {
    let read = socket.read(&mut [0]);
    read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

fn start(mut program: Command, instructions: Instructions) -> Result<Pid> {
    let Instructions {
        view,
        alias,
        landlock,
        input,
        ..
    } = instructions;
    if let Some(view) = view {
        view.enter()?;
        if let Some(alias) = alias {
            alias.enter(view.root())?;
        }
    }
    // In a group of its own, a script's `kill 0` spares the reaper.
    program.process_group(0);
    if input.is_empty() {
        program.stdin(Stdio::null());
    } else {
        program.stdin(Stdio::piped());
    }
    let spawned = match landlock {
        Some(rules) => rules.spawn(&mut program),
        None => program.spawn(),
    };
    let mut child =
        spawned.with_context(|| format!("cannot run {}", program.get_program().display()))?;
    if let Some(mut stdin) = child.stdin.take() {
        // A program need not read its input, so the result does not matter.
        std::thread::spawn(move || stdin.write_all(&input));
    }
    Ok(Pid::from_child(&child))
}

/// The program and its descendants. Orphans become the reaper's children, so when it has no child,
/// all are gone.
struct ProcessTree {
    root: Pid,
    root_status: Option<ExitStatus>,
    child_exits: unix::Signal,
}

impl ProcessTree {
    /// Collects the children that have exited, and tells whether any still lives.
    fn reap(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.root => {
                    self.root_status = Some(ExitStatus::from_raw(status.as_raw()));
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    async fn wait_for_root(&mut self) {
        while self.reap() && self.root_status.is_none() {
            self.child_exits.recv().await;
        }
    }

    async fn wait_for_all(&mut self) {
        while self.reap() {
            self.child_exits.recv().await;
        }
    }

    async fn kill(&mut self) {
        // The group needs no search, and without /proc it is all that can be reached.
        rustix::process::kill_process_group(self.root, Signal::KILL).ok();
        while self.reap() {
            self.signal(Signal::KILL);
            timeout(BETWEEN_KILLS, self.wait_for_all()).await.ok();
        }
    }

    /// Failures are ignored: a process may exit at any moment.
    fn signal(&self, signal: Signal) {
        let descendants = table::descendants(rustix::process::getpid());
        if descendants.is_empty() {
            rustix::process::kill_process_group(self.root, signal).ok();
        }
        for pid in descendants {
            rustix::process::kill_process(pid, signal).ok();
        }
    }
}

/// The exit code, or 128 plus the signal.
pub fn shell_code(status: ExitStatus) -> u8 {
    match (status.code(), status.signal()) {
        (Some(code), _) => code as u8,
        (None, Some(signal)) => 128 + signal as u8,
        (None, None) => CANNOT_RUN,
    }
}
