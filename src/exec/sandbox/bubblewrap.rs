//! Confinement by bubblewrap: a read-only view of the machine, with its own processes and /tmp.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::policy::{Policy, SHARED_TEMP, StandIn, accelerators, existing};

/// Not `--die-with-parent`: the reaper sees to that, and leaves a command time to act on TERM.
const ISOLATION: &str =
    "--ro-bind / / --dev /dev --proc /proc --unshare-pid --unshare-ipc --cap-drop ALL";

/// Root in a container often works on another user's files. It keeps that power, but cannot undo a
/// mount.
const FOR_ROOT: &str = "--cap-add CAP_DAC_OVERRIDE --cap-add CAP_CHOWN --cap-add CAP_FOWNER";

/// A `bwrap` that is known to work on this machine.
#[derive(Clone)]
pub struct Bubblewrap {
    program: PathBuf,
}

enum Mount {
    ReadOnly,
    Writable,
    WritableFrom(PathBuf),
    Device,
    Hidden,
    /// For a folder that only the command has at that path.
    HiddenFolder,
}

impl Bubblewrap {
    /// Tries it once, since many containers and some distributions forbid its namespaces.
    pub fn probe(policy: &Policy) -> Result<Self> {
        let candidates = existing(policy.tools.iter().map(|folder| folder.join("bwrap")));
        // One that lies in the project could be a command's work.
        let program = candidates
            .into_iter()
            .find(|program| !program.starts_with(&policy.root))
            .context("bwrap is not on PATH")?;
        let bubblewrap = Self { program };
        let trial = Command::new(&bubblewrap.program)
            .args(&bubblewrap.trial(policy)[1..])
            .env_clear()
            .output()
            .context("bwrap does not start")?;
        ensure!(
            trial.status.success(),
            "it fails here: {}",
            String::from_utf8_lossy(&trial.stderr).trim()
        );
        Ok(bubblewrap)
    }

    /// The words of a command that does nothing in it.
    pub fn trial(&self, policy: &Policy) -> Vec<OsString> {
        let mut words = vec![self.program.clone().into()];
        words.extend(isolation_options(policy).into_iter().map(OsString::from));
        words.extend(["/bin/sh", "-c", ":"].map(OsString::from));
        words
    }

    /// The words to put before a command that is to run in `folder`.
    pub fn wrapper(&self, policy: &Policy, temp: &Path, folder: &Path) -> Vec<OsString> {
        let mut words = vec![self.program.clone().into()];
        words.extend(isolation_options(policy).into_iter().map(OsString::from));
        for (path, mount) in mounts(policy, temp, folder) {
            let (option, source) = match &mount {
                Mount::ReadOnly => ("--ro-bind", Some(path.as_path())),
                Mount::Writable => ("--bind", Some(path.as_path())),
                Mount::WritableFrom(source) => ("--bind", Some(source.as_path())),
                Mount::Device => ("--dev-bind", Some(path.as_path())),
                Mount::HiddenFolder => ("--tmpfs", None),
                Mount::Hidden if path.is_dir() => ("--tmpfs", None),
                Mount::Hidden => ("--dev-bind", Some(Path::new("/dev/null"))),
            };
            words.push(option.into());
            words.extend(source.map(OsString::from));
            words.push(path.into());
        }
        words.extend(["--chdir".into(), folder.into(), "--".into()]);
        words
    }
}

fn isolation_options(policy: &Policy) -> Vec<&'static str> {
    let mut options: Vec<_> = ISOLATION.split(' ').collect();
    if rustix::process::geteuid().is_root() {
        options.extend(FOR_ROOT.split(' '));
    }
    if !policy.network {
        options.push("--unshare-net");
    }
    options
}

/// Sorted by path, a folder is mounted before what lies in it, so the innermost rule wins. Of two
/// rules for one path, the later wins.
fn mounts(policy: &Policy, temp: &Path, folder: &Path) -> BTreeMap<PathBuf, Mount> {
    let mut mounts = BTreeMap::new();
    // The private /tmp would cover a home or tools that live in the shared one.
    let needed = policy.home.iter().chain(&policy.tools);
    for path in existing(needed.filter(|path| path.starts_with(SHARED_TEMP))) {
        if !path.starts_with(&policy.root) {
            mounts.insert(path, Mount::ReadOnly);
        }
    }
    if let Some(project) = &policy.project {
        mounts.insert(project.clone(), Mount::ReadOnly);
    }
    if let Some(alias) = &policy.alias {
        let is_in_force = policy.alias_in_force().is_some();
        let repository = if is_in_force {
            &alias.git_mount
        } else {
            &alias.git_folder
        };
        mounts.insert(alias.owners_root.clone(), Mount::ReadOnly);
        mounts.insert(repository.clone(), Mount::ReadOnly);
    }
    mounts.insert(SHARED_TEMP.into(), Mount::WritableFrom(temp.into()));
    for path in accelerators() {
        mounts.insert(path, Mount::Device);
    }
    for path in policy.hidden() {
        mounts.insert(path, Mount::Hidden);
    }
    for path in policy.writable() {
        mounts.insert(path, Mount::Writable);
    }
    for path in existing([policy.root.join(".git"), policy.root.join(".clk")]) {
        mounts.insert(path, Mount::ReadOnly);
    }
    mounts.insert(folder.into(), Mount::Writable);
    for path in existing(&policy.out_of_sight) {
        if policy.view.is_some() && path.starts_with(&policy.root) {
            // In the view, there is nothing to mount on.
            mounts.retain(|mounted, _| !mounted.starts_with(&path));
        } else if let Some(alias) = policy.alias_in_force() {
            mounts.insert(alias.place_of(&path), Mount::HiddenFolder);
        } else {
            mounts.insert(path, Mount::Hidden);
        }
    }
    if let Some(stand_in) = &policy.stand_in {
        put_in_place(stand_in, &policy.root, &mut mounts);
        if let Some(alias) = policy.alias_in_force() {
            let place = &alias.owners_root;
            mounts.insert(place.clone(), Mount::WritableFrom(stand_in.copy.clone()));
            for path in stand_in.shared.iter().chain([&".git".into()]) {
                mounts.insert(
                    place.join(path),
                    Mount::WritableFrom(policy.root.join(path)),
                );
            }
        }
    }
    mounts
}

fn put_in_place(stand_in: &StandIn, root: &Path, mounts: &mut BTreeMap<PathBuf, Mount>) {
    mounts.remove(&root.join(".clk"));
    mounts.retain(|path, mount| {
        !path.starts_with(root) || *path == root.join(".git") || matches!(mount, Mount::Hidden)
    });
    mounts.remove(&stand_in.copy);
    mounts.insert(root.into(), Mount::WritableFrom(stand_in.copy.clone()));
    for path in &stand_in.shared {
        mounts.insert(root.join(path), Mount::Writable);
    }
}
