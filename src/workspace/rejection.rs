//! An action that is not carried out, and what its agent is told.

use super::excerpt;
use crate::events::{ApplierOutcome, CommitterOutcome, Conflict, File, FileVersion, RelPath};

/// Why an agent's action was not carried out. It is no error: the run goes on.
pub struct Rejection {
    /// In words for the agent.
    pub reason: String,
    /// Set if the reason quotes a file, which the agent has then seen.
    pub file: Option<FileVersion>,
}

impl Rejection {
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            file: None,
        }
    }

    /// For a reason that goes on to show `file`.
    pub(super) fn quoting(reason: &str, path: &RelPath, file: &File) -> Self {
        let (text, version) = excerpt::show(path, file, None);
        Self {
            reason: format!("{reason}\n{text}"),
            file: Some(version),
        }
    }
}

impl From<Rejection> for ApplierOutcome {
    fn from(Rejection { reason, file }: Rejection) -> Self {
        Self::Rejected {
            reason: reason.into(),
            file,
        }
    }
}

impl From<Rejection> for CommitterOutcome {
    fn from(Rejection { reason, file }: Rejection) -> Self {
        Self::Rejected {
            reason: reason.into(),
            file,
        }
    }
}

impl From<Rejection> for Conflict {
    fn from(Rejection { reason, file }: Rejection) -> Self {
        Self {
            reason: reason.into(),
            file,
        }
    }
}
