//! Running a shell line on this machine.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::child::{ChildBuilder, ChildProcess};
use super::marker::Marker;
use super::reaper::Instructions;
use super::{child, marker, reaper, survivors};
use crate::events::{Command, Exit};
use crate::exec::command::{CommandEnd, CommandOutput, RequestKey, UNATTENDED_ENV};
use crate::exec::matches::{Matcher, Matches};
use crate::exec::output::OutputBuffer;
use crate::exec::sandbox::{Sandbox, StandIn, View, create_private};

/// Tells a worktree's commands where the project's ignored files are. `CLK_` is kept for settings.
const PROJECT_VARIABLE: &str = "PROJECT_ROOT";

/// Models write for bash, so it is the shell wherever there is one.
pub fn shell_program() -> &'static str {
    let mut shells = ["/bin/bash", "/usr/bin/bash"].into_iter();
    shells
        .find(|shell| Path::new(shell).is_file())
        .unwrap_or("/bin/sh")
}

/// How long to read on after a command, should something out of the reaper's reach hold its pipe.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(1);

/// A command's process, or what to report of a line that the system cannot take.
pub type Started = Result<ChildProcess, CommandOutput>;

/// Runs the commands of one run, in its sandbox.
#[derive(Clone)]
pub struct Runner {
    /// The run's checkout, also for a command in one of its worktrees.
    root: PathBuf,
    children_lock: PathBuf,
    sandbox: Sandbox,
    env: Arc<BTreeMap<String, String>>,
}

impl Runner {
    /// `env` is the commands' whole environment: nothing of clk's own is passed on.
    pub fn new(
        root: &Path,
        children_lock: &Path,
        sandbox: Sandbox,
        env: BTreeMap<String, String>,
    ) -> Self {
        Self {
            root: root.into(),
            children_lock: children_lock.into(),
            sandbox,
            env: Arc::new(env),
        }
    }

    /// The same for a worktree, whose commands can read the project and not change it.
    pub fn for_worktree(&self, worktree: &Path) -> Self {
        let mut env = BTreeMap::clone(&self.env);
        env.insert(PROJECT_VARIABLE.to_owned(), self.root.display().to_string());
        Self {
            sandbox: self.sandbox.for_worktree(worktree),
            env: Arc::new(env),
            ..self.clone()
        }
    }

    /// The same for commands that are to see a scratch copy, and not the checkout.
    pub fn for_copy(&self, stand_in: StandIn) -> Result<Self> {
        Ok(Self {
            sandbox: self.sandbox.for_copy(stand_in)?,
            ..self.clone()
        })
    }

    /// The same for commands that are not to see `hidden`, as far as the sandbox can see to that.
    /// With a `view`, they work in that.
    pub fn seeing(&self, view: Option<View>, hidden: Vec<PathBuf>) -> Self {
        Self {
            sandbox: self.sandbox.seeing(view, hidden),
            ..self.clone()
        }
    }

    /// Whether commands in the checkout can have a view of their own.
    pub fn has_views(&self) -> bool {
        self.sandbox.has_views()
    }

    pub fn is_confined(&self) -> bool {
        self.sandbox.is_confining()
    }

    /// Whether commands are kept out of `.clk` and `.git`, and a scratch copy can take the
    /// checkout's place.
    pub fn shields_state(&self) -> bool {
        self.sandbox.shields_state()
    }

    /// Where its commands work, as they see it.
    pub fn folder(&self) -> &Path {
        self.sandbox.working_folder()
    }

    /// Its commands' temporary folder: where it is, and where they see it.
    pub fn temp(&self) -> (&Path, &Path) {
        self.sandbox.temp()
    }

    pub fn env_mut(&mut self) -> &mut BTreeMap<String, String> {
        Arc::make_mut(&mut self.env)
    }

    /// Returns once all the command's descendants are gone. Dropping the future kills them.
    ///
    /// `matcher` is fed the whole output.
    pub async fn run(
        &self,
        key: RequestKey<'_>,
        command: &Command,
        mut matcher: Matcher<'_>,
        cancel: &CancellationToken,
    ) -> Result<CommandEnd> {
        if cancel.is_cancelled() {
            return Ok(CommandEnd::Cancelled);
        }
        let folder = self.folder();
        let marker = Marker::of_request(&self.root, key);
        let (reader, writer) = io::pipe()?;
        let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut shell = self.shell(&command.line, folder, &marker)?;
        shell.process.stdout(writer.try_clone()?).stderr(writer);
        let mut child = match self.spawn(shell).await? {
            Ok(child) => child,
            Err(unusable) => return Ok(CommandEnd::Finished(unusable)),
        };

        let timeout = Duration::from_secs(command.timeout_s);
        let mut output = OutputBuffer::default();

        let exit = {
            let mut exited = pin!(wait_unless_cancelled(&mut child, timeout, cancel));
            tokio::select! {
                exit = &mut exited => exit?,
                read = output.read_all(&mut reader, |bytes| matcher.feed(bytes)) => {
                    read?;
                    exited.await?
                }
            }
        };
        if child.reaper_was_killed() {
            tokio::task::spawn_blocking(move || survivors::kill_marked(&marker)).await??;
        }
        let rest = output.read_all(&mut reader, |bytes| matcher.feed(bytes));
        if let Ok(read) = tokio::time::timeout(LAST_OUTPUT_WAIT, rest).await {
            read?;
        }
        Ok(match exit {
            Some(exit) => CommandEnd::Finished(CommandOutput {
                exit,
                text: output.into_text(),
                matches: matcher.finish(),
            }),
            None => CommandEnd::Cancelled,
        })
    }

    /// Starts a line that goes on until the process is stopped or dropped.
    pub async fn start(&self, key: RequestKey<'_>, line: &str, output: File) -> Result<Started> {
        let mut shell = self.shell(line, self.folder(), &Marker::of_request(&self.root, key))?;
        shell.process.stdout(output.try_clone()?).stderr(output);
        self.spawn(shell).await
    }

    /// A new file in the commands' temporary folder, opened to write and to read. It takes its name
    /// last, since a command may have left a link there.
    pub fn scratch_file(&self, name: &str) -> io::Result<(File, File)> {
        let (folder, _) = self.temp();
        create_private(folder)?;
        let file = tempfile::NamedTempFile::new_in(folder)?;
        let reader = file.reopen()?;
        Ok((file.persist(folder.join(name))?, reader))
    }

    async fn spawn(&self, shell: ChildBuilder) -> Result<Started> {
        match shell.spawn().await {
            Ok(child) => Ok(Ok(child)),
            // That is its author's mistake, and no reason to halt.
            Err(error) if is_unusable_line(&error) => Ok(Err(CommandOutput {
                exit: Exit::Code(reaper::CANNOT_RUN.into()),
                text: error.to_string(),
                matches: Matches::new(),
            })),
            Err(error) => Err(cannot_start(self.folder(), error).into()),
        }
    }

    /// Blocks until no process is left of a request whose [`Self::run`] was dropped. Other
    /// requests' processes are neither ended nor waited for.
    pub fn end_request(&self, key: RequestKey) -> Result<()> {
        survivors::end_marked(&Marker::of_request(&self.root, key))
    }

    fn shell(&self, line: &str, folder: &Path, marker: &Marker) -> io::Result<ChildBuilder> {
        let confinement = self
            .sandbox
            .confine(folder)
            .map_err(|error| cannot_start(folder, error))?;
        let mut words = confinement.wrapper;
        words.extend([shell_program(), "-c", line].map(OsString::from));
        let instructions = Instructions {
            children_lock: Some(std::path::absolute(&self.children_lock)?.into()),
            view: confinement.view,
            alias: confinement.alias,
            landlock: confinement.landlock,
            input: Vec::new(),
        };
        let mut shell = ChildBuilder::new(words, instructions);
        shell
            .process
            .current_dir(folder)
            .env_clear()
            .envs(self.env.iter())
            .envs(UNATTENDED_ENV)
            .env("TMPDIR", confinement.temp)
            .env(marker::VARIABLE, marker.value());
        Ok(shell)
    }
}

/// Marks a child that runs the owner's own line. Its value is the parent's id, so that it says
/// nothing of the children of a clk that inherits it.
pub const OWNERS_LINE_VARIABLE: &str = "CLK_OWNERS_LINE_OF";

/// Runs a line of the owner's: unconfined, in clk's environment, its output discarded.
pub async fn run_with_input(
    line: &str,
    folder: &Path,
    input: &[u8],
    timeout: Duration,
) -> Result<Exit> {
    let mut shell = child::command(shell_program(), ["-c", line]).input(input);
    shell
        .process
        .current_dir(folder)
        .env(OWNERS_LINE_VARIABLE, std::process::id().to_string())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut child = shell
        .spawn()
        .await
        .map_err(|error| cannot_start(folder, error))?;
    Ok(child.wait_within(timeout).await?)
}

/// `None` if the child was stopped because of `cancel`.
async fn wait_unless_cancelled(
    child: &mut ChildProcess,
    timeout: Duration,
    cancel: &CancellationToken,
) -> io::Result<Option<Exit>> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => {
            child.stop().await?;
            Ok(None)
        }
        exit = child.wait_within(timeout) => Ok(Some(exit?)),
    }
}

/// Whether the system cannot take the line, because it is too long or holds a NUL.
fn is_unusable_line(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong
    )
}

fn cannot_start(folder: &Path, error: io::Error) -> io::Error {
    let message = format!("cannot start a command in {}: {error}", folder.display());
    io::Error::new(error.kind(), message)
}
