//! clk's side of a reaper: starting a program under one, waiting for it and asking it to stop.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Pid;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};

use super::reaper::Instructions;
use super::{reaper, table};
use crate::events::Exit;
use crate::exec::command::own_binary;

/// An unconfined program under a reaper, with its stdout and stderr piped.
pub fn command(
    program: impl AsRef<OsStr>,
    args: impl IntoIterator<Item: AsRef<OsStr>>,
) -> ChildBuilder {
    let mut builder = ChildBuilder::new([program], Instructions::default());
    builder
        .process
        .args(args)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    builder
}

/// A program that is yet to be started under a reaper.
pub struct ChildBuilder {
    /// The program inherits the folder, environment, stdout and stderr that are set here.
    pub process: Command,
    instructions: Instructions,
}

impl ChildBuilder {
    pub(super) fn new(
        words: impl IntoIterator<Item: AsRef<OsStr>>,
        instructions: Instructions,
    ) -> Self {
        let mut process = Command::new(own_binary());
        process.arg0("clk").arg(reaper::ARGUMENT).args(words);
        Self {
            process,
            instructions,
        }
    }

    /// What the program reads on its standard input.
    pub fn input(mut self, input: &[u8]) -> Self {
        self.instructions.input = input.into();
        self
    }

    /// Has the reaper hold this lock for as long as any descendant lives. Outside a project, where
    /// the lock's folder does not exist, it holds none.
    pub fn holding(mut self, children_lock: &Path) -> Self {
        if children_lock.parent().is_some_and(Path::is_dir) {
            self.instructions.children_lock = Some(children_lock.into());
        }
        self
    }

    pub async fn spawn(self) -> io::Result<ChildProcess> {
        let Self {
            mut process,
            instructions,
        } = self;
        let (mut socket, reapers_end) = UnixStream::pair()?;
        process.stdin(OwnedFd::from(reapers_end.into_std()?));
        let mut reaper = process.spawn()?;
        // It holds the reaper's ends of the pipes, which would never close.
        drop(process);
        let line = serde_json::to_string(&instructions)? + "\n";
        // If the reaper has already exited, its exit code says why.
        socket.write_all(line.as_bytes()).await.ok();
        Ok(ChildProcess {
            stdout: reaper.stdout.take(),
            stderr: reaper.stderr.take(),
            reaper,
            socket,
        })
    }
}

/// A running program. Dropping it kills the program and all its descendants.
pub struct ChildProcess {
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    reaper: Child,
    socket: UnixStream,
}

impl ChildProcess {
    /// Waits until the program and its descendants are gone, stopping them after `timeout`.
    pub async fn wait_within(&mut self, timeout: Duration) -> io::Result<Exit> {
        match tokio::time::timeout(timeout, self.reaper.wait()).await {
            Ok(status) => Ok(Exit::Code(reaper::shell_code(status?).into())),
            Err(_) => {
                self.stop().await?;
                Ok(Exit::TimedOut)
            }
        }
    }

    /// `None` while the program runs.
    pub fn exit(&mut self) -> io::Result<Option<Exit>> {
        let status = self.reaper.try_wait()?;
        Ok(status.map(|status| Exit::Code(reaper::shell_code(status).into())))
    }

    /// Whether the program or one of its descendants has a TCP port open.
    pub fn is_listening(&self) -> bool {
        let reaper = self
            .reaper
            .id()
            .and_then(|id| Pid::from_raw(id.cast_signed()));
        reaper
            .into_iter()
            .flat_map(table::descendants)
            .any(table::is_listening)
    }

    /// Has them sent TERM and then KILL, and waits until they are gone.
    pub async fn stop(&mut self) -> io::Result<()> {
        // This fails only if the reaper has already exited.
        self.socket.write_u8(reaper::STOP).await.ok();
        self.reaper.wait().await?;
        Ok(())
    }

    pub(super) fn reaper_was_killed(&mut self) -> bool {
        matches!(self.reaper.try_wait(), Ok(Some(status)) if status.signal().is_some())
    }
}
