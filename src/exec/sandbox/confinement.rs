//! A run's sandbox, and how each command is confined in it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::alias::Alias;
use super::landlock::LandlockRules;
use super::machine::{Backend, Machine};
use super::policy::{Policy, SHARED_TEMP, StandIn};
use super::view::View;
use super::{policy, seatbelt};
use crate::events::settings;

/// A run's sandbox: a policy, the backend that enforces it, and a private temporary folder.
#[derive(Clone)]
pub struct Sandbox {
    machine: Arc<Machine>,
    policy: Arc<Policy>,
    /// Removed with the last clone.
    temp: Arc<TempDir>,
}

/// How to start one command in the sandbox.
pub struct Confinement {
    /// The words that go before the command's own.
    pub wrapper: Vec<OsString>,
    pub view: Option<View>,
    pub alias: Option<Alias>,
    pub landlock: Option<LandlockRules>,
    /// The private temporary folder, as the command sees it.
    pub temp: PathBuf,
}

impl Sandbox {
    /// `env` is the commands' environment, which says where their home, caches and tools are.
    pub fn choose(
        settings: &settings::Sandbox,
        root: &Path,
        env: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let policy = Arc::new(Policy::new(settings, root, env)?);
        Ok(Self {
            machine: Arc::new(Machine::new(settings, policy.clone())?),
            policy,
            temp: private_temp()?,
        })
    }

    /// For a run in a worktree.
    pub fn with_alias(mut self, alias: Alias) -> Self {
        Arc::make_mut(&mut self.policy).alias = Some(alias);
        self
    }

    /// For a command in a scratch copy. It shares no temporary folder with other commands, which
    /// could leave something there for it, or find what it has left.
    pub(in crate::exec) fn for_copy(&self, stand_in: StandIn) -> Result<Self> {
        let mut policy = Policy::clone(&self.policy);
        policy.stand_in = Some(stand_in);
        Ok(Self {
            policy: Arc::new(policy),
            temp: private_temp()?,
            ..self.clone()
        })
    }

    pub(in crate::exec) fn seeing(&self, view: Option<View>, hidden: Vec<PathBuf>) -> Self {
        let mut policy = Policy::clone(&self.policy);
        policy.view = view;
        policy.out_of_sight = hidden;
        Self {
            policy: Arc::new(policy),
            ..self.clone()
        }
    }

    /// The private temporary folder, where it is and where commands see it.
    pub(in crate::exec) fn temp(&self) -> (&Path, &Path) {
        let real = self.temp.path();
        if self.shields_state() {
            (real, Path::new(SHARED_TEMP))
        } else {
            (real, real)
        }
    }

    /// Where a command works that is to see the scratch copy, if there is one.
    pub(in crate::exec) fn working_folder(&self) -> &Path {
        match &self.policy.stand_in {
            Some(stand_in) if !self.shields_state() => &stand_in.copy,
            _ => &self.policy.root,
        }
    }

    pub(in crate::exec) fn for_worktree(&self, worktree: &Path) -> Self {
        Self {
            policy: Arc::new(self.policy.for_worktree(worktree)),
            ..self.clone()
        }
    }

    /// The line that a run prints at its start.
    pub fn describe(&self) -> String {
        let network = if self.policy.network { "on" } else { "off" };
        let warning = "commands are NOT confined and can read and change all that you can";
        match self.machine.backend() {
            Backend::Bubblewrap(_) => format!("sandbox: bubblewrap, network {network}"),
            Backend::Landlock if self.has_views() => {
                format!("sandbox: Landlock, network {network}")
            }
            Backend::Landlock => {
                format!("sandbox: Landlock, network {network}; .git and .clk are writable")
            }
            Backend::Seatbelt => format!("sandbox: Seatbelt, network {network}"),
            Backend::Unavailable if cfg!(target_os = "macos") => {
                format!("warning: Seatbelt does not work here: {warning}")
            }
            Backend::Off => format!("warning: the sandbox is off: {warning}"),
            Backend::Unavailable => {
                format!("warning: neither bubblewrap nor Landlock works here: {warning}")
            }
        }
    }

    pub fn has_views(&self) -> bool {
        self.lack_of_view().is_none()
    }

    pub fn lack_of_view(&self) -> Option<&str> {
        self.machine.lack_of_view()
    }

    pub fn is_confining(&self) -> bool {
        !matches!(self.machine.backend(), Backend::Off | Backend::Unavailable)
    }

    /// Whether it mounts `.git` and `.clk` read-only. Only such a sandbox can put a copy in the
    /// checkout's place.
    pub fn shields_state(&self) -> bool {
        matches!(self.machine.backend(), Backend::Bubblewrap(_))
    }

    /// How to start a command that is to run in `folder`.
    pub(in crate::exec) fn confine(&self, folder: &Path) -> io::Result<Confinement> {
        let temp = self.temp.path();
        // An earlier command may have removed it.
        policy::create_private(temp)?;
        let mut confinement = Confinement {
            wrapper: Vec::new(),
            view: self.policy.view.clone(),
            alias: self.policy.alias_in_force().cloned(),
            landlock: None,
            temp: temp.into(),
        };
        match self.machine.backend() {
            Backend::Bubblewrap(bubblewrap) => {
                confinement.wrapper =
                    bubblewrap.wrapper(&self.policy, temp, &folder.canonicalize()?);
                confinement.temp = SHARED_TEMP.into();
            }
            Backend::Landlock => {
                confinement.landlock = Some(LandlockRules::new(&self.policy, temp))
            }
            Backend::Seatbelt => {
                confinement.wrapper = seatbelt::wrapper(&self.policy, temp, folder)
            }
            Backend::Off | Backend::Unavailable => {}
        }
        Ok(confinement)
    }
}

fn private_temp() -> Result<Arc<TempDir>> {
    let temp = tempfile::Builder::new()
        .prefix("clk-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .context("cannot create a temporary folder for commands; check TMPDIR")?;
    Ok(Arc::new(temp))
}
