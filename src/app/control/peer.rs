//! Who may be at the other end of a run's socket.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use anyhow::{Result, ensure};
use rustix::process::{Pid, geteuid};
use tokio::net::UnixStream;

use crate::exec::process::callers;

/// The sockets' folder is in `/tmp`, where another user could have made it first.
pub fn require_private(folder: &Path) -> io::Result<()> {
    let found = fs::symlink_metadata(folder)?;
    if found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0 {
        return Ok(());
    }
    let problem = format!("{} is not a folder of yours alone", folder.display());
    Err(io::Error::new(io::ErrorKind::PermissionDenied, problem))
}

/// The owner is the run's user, in any process that no run has started for an agent. Those run
/// as the same user, and neither a read-only mount nor Landlock keeps them from connecting.
pub fn require_owner(connection: &UnixStream) -> Result<()> {
    let peer = connection.peer_cred()?;
    ensure!(
        peer.uid() == geteuid().as_raw(),
        "the run is another user's"
    );
    let sender = peer.pid().and_then(Pid::from_raw);
    ensure!(
        !sender.is_some_and(callers::is_agents) && peer.pid().is_some_and(is_owners),
        "a process that a run started cannot speak as its owner"
    );
    Ok(())
}

/// Whether `pid` is known not to descend from one of this run's agents or commands. A command's
/// orphans become its reaper's children, so they still do.
/// Of a process that has gone nothing is known: it may have left its connection to a child.
#[cfg(target_os = "linux")]
fn is_owners(mut pid: i32) -> bool {
    /// The parent of the first process, and the pid of any that is outside this PID namespace.
    const NONE: i32 = 0;
    let parent_of = |pid| Some(procfs::process::Process::new(pid).ok()?.stat().ok()?.ppid);
    let own = rustix::process::getpid().as_raw_nonzero().get();
    while pid != NONE {
        let Some(parent) = parent_of(pid) else {
            return false;
        };
        if parent == own {
            return Pid::from_raw(pid).is_some_and(callers::runs_owners_line);
        }
        // With `hidepid`, another user's process is there but cannot be read.
        if parent_of(parent).is_none() && parent_of(pid) == Some(parent) {
            return true;
        }
        pid = parent;
    }
    true
}

/// Only on Linux can clk tell whose process it is. docs/safety.md says so.
#[cfg(not(target_os = "linux"))]
fn is_owners(_pid: i32) -> bool {
    true
}
