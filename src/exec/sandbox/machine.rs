//! Finding out, by trying, which backend works on this machine and whether views do.

use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::bubblewrap::Bubblewrap;
use super::policy::Policy;
use super::{landlock, seatbelt, view};
use crate::error::usage;
use crate::events::settings;
use crate::events::settings::SandboxMode;

/// What confines the commands.
pub enum Backend {
    Bubblewrap(Bubblewrap),
    Landlock,
    Seatbelt,
    /// The owner has turned the sandbox off.
    Off,
    /// The owner wants a sandbox, and none works on this machine.
    Unavailable,
}

/// What this machine can do for a sandbox. Each trial starts processes, so it is made only when its
/// answer is needed, which a run's first model call does not wait for.
pub struct Machine {
    policy: Arc<Policy>,
    wants_view: bool,
    backend: OnceLock<Backend>,
    lack_of_view: OnceLock<Option<String>>,
}

impl Machine {
    /// Settings that this machine may be unable to meet are tried at once, and refused if it is.
    pub fn new(settings: &settings::Sandbox, policy: Arc<Policy>) -> Result<Self> {
        let named = named_backend(settings.mode, &policy)?;
        let machine = Self {
            policy,
            wants_view: settings.view,
            backend: named.map(OnceLock::from).unwrap_or_default(),
            lack_of_view: OnceLock::new(),
        };
        // Landlock can only bar TCP, and would leave UDP and so DNS open.
        if !settings.network
            && !matches!(
                machine.backend(),
                Backend::Bubblewrap(_) | Backend::Seatbelt
            )
        {
            return Err(usage(
                "sandbox.network is false, but only bubblewrap can turn the network off, \
                 and it is not in use",
                "install bubblewrap and pass --set sandbox.mode=bubblewrap, \
                 or pass --set sandbox.network=true",
            ));
        }
        Ok(machine)
    }

    pub fn backend(&self) -> &Backend {
        self.backend.get_or_init(|| best_backend(&self.policy))
    }

    /// Why commands cannot have a view of their own, if they cannot.
    pub fn lack_of_view(&self) -> Option<&str> {
        self.lack_of_view.get_or_init(|| self.try_view()).as_deref()
    }

    fn try_view(&self) -> Option<String> {
        let program = match self.backend() {
            Backend::Off => return Some("the sandbox is off".to_owned()),
            Backend::Seatbelt => return Some("macOS has no overlay mounts".to_owned()),
            _ if !self.wants_view => return Some("sandbox.view is false".to_owned()),
            Backend::Bubblewrap(bubblewrap) => bubblewrap.trial(&self.policy),
            Backend::Landlock | Backend::Unavailable => Vec::new(),
        };
        let cause = view::probe(&self.policy.root, &program).err()?;
        Some(format!("no overlay can be mounted: {cause}"))
    }
}

fn best_backend(policy: &Policy) -> Backend {
    if seatbelt::is_available(policy) {
        return Backend::Seatbelt;
    }
    match Bubblewrap::probe(policy) {
        Ok(bubblewrap) => Backend::Bubblewrap(bubblewrap),
        Err(_) if landlock::is_available() => Backend::Landlock,
        Err(_) => Backend::Unavailable,
    }
}

/// `None` if the owner has left the choice to clk.
fn named_backend(mode: SandboxMode, policy: &Policy) -> Result<Option<Backend>> {
    match mode {
        SandboxMode::Auto => Ok(None),
        SandboxMode::Off => Ok(Some(Backend::Off)),
        SandboxMode::Seatbelt if seatbelt::is_available(policy) => Ok(Some(Backend::Seatbelt)),
        SandboxMode::Seatbelt => Err(usage(
            "sandbox.mode is seatbelt, which needs macOS, and no other sandbox round clk",
            "pass --set sandbox.mode=auto",
        )),
        SandboxMode::Bubblewrap => match Bubblewrap::probe(policy) {
            Ok(bubblewrap) => Ok(Some(Backend::Bubblewrap(bubblewrap))),
            Err(cause) => Err(usage(
                format!("sandbox.mode is bubblewrap, but {cause:#}"),
                "install bubblewrap, or pass --set sandbox.mode=auto",
            )),
        },
        SandboxMode::Landlock if landlock::is_available() => Ok(Some(Backend::Landlock)),
        SandboxMode::Landlock => Err(usage(
            "sandbox.mode is landlock, which needs Linux 5.19 or later with Landlock enabled",
            "pass --set sandbox.mode=auto",
        )),
    }
}
