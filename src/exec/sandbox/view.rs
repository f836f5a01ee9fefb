//! A command's own view of the project: an overlay at the project's path, which only it sees.
//!
//! It reads the project's files, and all that it writes goes to a folder of its own. The reaper
//! mounts the overlay, so a view works under either sandbox.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::exec::command::own_binary;

/// The first argument of the process that finds out whether views work here.
const PROBE_ARGUMENT: &str = "__try-view";
const PROBE_ANSWER: &str = "mounted";

/// Where a view is mounted, and where it keeps what its command writes.
#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    root: OsString,
    folder: OsString,
}

impl View {
    pub fn new(root: &Path, folder: &Path) -> Self {
        Self {
            root: root.into(),
            folder: folder.into(),
        }
    }

    pub fn root(&self) -> &Path {
        self.root.as_ref()
    }

    pub fn folder(&self) -> &Path {
        self.folder.as_ref()
    }

    /// Holds each file that the command has written, and a whiteout for each that it has deleted.
    pub fn written(&self) -> PathBuf {
        self.folder().join("upper")
    }

    /// A file that is as old as the view.
    pub fn birthmark(&self) -> PathBuf {
        self.folder().join("began")
    }

    /// Names what has left the view for the shelf, until the log knows of that.
    pub fn packing_list(&self) -> PathBuf {
        self.folder().with_added_extension("shelved")
    }

    /// Makes its folder. Those of `hidden` that lie in the project will not exist for the command.
    pub fn create(&self, hidden: &[PathBuf]) -> io::Result<()> {
        let written = self.written();
        fs::create_dir_all(&written)?;
        fs::set_permissions(&written, fs::metadata(self.root())?.permissions())?;
        for path in hidden {
            let is_in_hidden = hidden
                .iter()
                .any(|other| path != other && path.starts_with(other));
            if let Ok(inner) = path.strip_prefix(self.root())
                && !is_in_hidden
            {
                let whiteout = written.join(inner);
                fs::create_dir_all(whiteout.parent().unwrap_or(&written))?;
                system::make_whiteout(&whiteout)?;
            }
        }
        fs::write(self.birthmark(), "")
    }

    /// Makes it what this process and its children see. The process must have only one thread.
    pub fn enter(&self) -> Result<()> {
        let here = std::env::current_dir()?;
        system::mount(self).context("cannot give the command a view of its own")?;
        // The old working folder is the one beneath the mount.
        Ok(std::env::set_current_dir(here)?)
    }

    /// Whether a folder under [`Self::written`] has replaced the project's, and not added to it.
    pub fn is_replacement(folder: &Path) -> bool {
        system::is_opaque(folder)
    }

    /// Whether a file under [`Self::written`] began as one of the project's.
    pub fn is_copy(file: &Path) -> bool {
        system::has_origin(file)
    }
}

/// Tries a view of `root`, and in it `program`, if that has any words.
pub(super) fn probe(root: &Path, program: &[OsString]) -> Result<()> {
    system::require_no_mount_inside(root)?;
    let places = [root.join(".clk"), root.join(".git")];
    let place = places.iter().find(|place| place.is_dir());
    let folder = tempfile::tempdir_in(place.map_or(root, |place| place))?;
    let view = View::new(root, folder.path());
    view.create(&[folder.path().to_owned()])?;
    system::require_attributes(&view.birthmark())?;
    let tried = Command::new(own_binary())
        .arg(PROBE_ARGUMENT)
        .args([root, folder.path()])
        .args(program)
        .current_dir(root)
        .env_clear()
        .output()?;
    ensure!(
        tried.status.success() && tried.stdout.starts_with(PROBE_ANSWER.as_bytes()),
        "{}",
        String::from_utf8_lossy(&tried.stderr).trim()
    );
    Ok(())
}

/// Acts as the probe's process if this one was started as that.
pub fn try_view_if_asked() -> Option<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    if words.next()? != PROBE_ARGUMENT {
        return None;
    }
    let view = View {
        root: words.next()?,
        folder: words.next()?,
    };
    if let Err(error) = view.enter() {
        eprintln!("{}", error.root_cause());
        return Some(ExitCode::FAILURE);
    }
    println!("{PROBE_ANSWER}");
    let Some(program) = words.next() else {
        return Some(ExitCode::SUCCESS);
    };
    eprintln!("{}", Command::new(program).args(words).exec());
    Some(ExitCode::FAILURE)
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::{self, File};
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;

    use anyhow::{Context, Result, bail, ensure};
    use nix::mount::MsFlags;
    use nix::sched::{CloneFlags, unshare};
    use rustix::fs::{AtFlags, CWD, FileType, Mode, XattrFlags};

    use super::View;

    const NONE: Option<&str> = None;

    pub fn make_whiteout(path: &Path) -> io::Result<()> {
        let kind = FileType::CharacterDevice;
        Ok(rustix::fs::mknodat(CWD, path, kind, Mode::empty(), 0)?)
    }

    pub fn is_opaque(folder: &Path) -> bool {
        let mut value = [0];
        let length = rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut value);
        length == Ok(1) && value == *b"y"
    }

    pub fn has_origin(file: &Path) -> bool {
        rustix::fs::lgetxattr(file, "user.overlay.origin", &mut [0; 256]).is_ok()
    }

    pub fn require_attributes(file: &Path) -> Result<()> {
        rustix::fs::setxattr(file, "user.clk", b"", XattrFlags::empty())
            .context("the project's file system has no extended attributes")
    }

    /// An overlay would show an empty folder in its place.
    pub fn require_no_mount_inside(root: &Path) -> Result<()> {
        for mount in procfs::process::Process::myself()?.mountinfo()? {
            if mount.mount_point != root && mount.mount_point.starts_with(root) {
                bail!("{} is a mount point", mount.mount_point.display());
            }
        }
        Ok(())
    }

    pub fn mount(view: &View) -> Result<()> {
        if unshare(CloneFlags::CLONE_NEWNS).is_err() {
            enter_user_namespace(view.root())?;
        }
        let private = MsFlags::MS_REC | MsFlags::MS_SLAVE;
        nix::mount::mount(NONE, "/", NONE, private, NONE)?;

        // A volatile mount leaves a mark in its work folder, which can then serve no other.
        let work = tempfile::tempdir_in(view.folder())?.keep();
        // Named by their descriptors, the folders need no quoting.
        let layers = [
            File::open(view.root())?,
            File::open(view.written())?,
            File::open(work)?,
        ];
        let mut options = "userxattr,volatile".to_owned();
        for (name, layer) in ["lowerdir", "upperdir", "workdir"].iter().zip(&layers) {
            options += &format!(",{name}=/proc/self/fd/{}", layer.as_raw_fd());
        }
        let overlay = Some("overlay");
        nix::mount::mount(
            overlay,
            view.root(),
            overlay,
            MsFlags::empty(),
            Some(&*options),
        )?;
        // Its owner could not otherwise remove it.
        let _ = rustix::fs::chmodat(&layers[2], "work", Mode::RWXU, AtFlags::empty());
        Ok(())
    }

    fn enter_user_namespace(root: &Path) -> Result<()> {
        let user = rustix::process::geteuid().as_raw();
        let group = rustix::process::getegid().as_raw();
        let folder = fs::metadata(root)?;
        // In the namespace, files of any other user or group could not be changed.
        ensure!(
            (folder.uid(), folder.gid()) == (user, group),
            "the project belongs to another user or group"
        );
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io;
    use std::path::Path;

    use anyhow::{Result, bail};

    pub fn make_whiteout(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn is_opaque(_: &Path) -> bool {
        false
    }

    pub fn has_origin(_: &Path) -> bool {
        false
    }

    pub fn require_attributes(_: &Path) -> Result<()> {
        bail!("it needs Linux")
    }

    pub fn require_no_mount_inside(_: &Path) -> Result<()> {
        bail!("it needs Linux")
    }

    pub fn mount(_: &super::View) -> Result<()> {
        bail!("it needs Linux")
    }
}
