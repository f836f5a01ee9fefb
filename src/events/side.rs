//! What a command changes beside the files that the log holds: ignored data, large files, other
//! repositories, permissions and empty folders.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::files::Change;
use super::ids::RelPath;
use super::text::Bytes;

/// Changes that no commit shows, recorded so that they can be made and taken back exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SideChanges {
    /// In order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub swaps: Vec<Swap>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub permissions: Vec<Permissions>,
    /// Build tools go by these. A revert gives files the present time, so that they build again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub times: Vec<Modified>,
}

impl SideChanges {
    pub fn is_empty(&self) -> bool {
        self.swaps.is_empty() && self.permissions.is_empty() && self.times.is_empty()
    }

    /// What takes them back.
    pub fn reversed(&self) -> Self {
        let swaps = self.swaps.iter().rev().map(Swap::reversed);
        let permissions = self.permissions.iter().map(|entry| Permissions {
            before: entry.after,
            after: entry.before,
            ..entry.clone()
        });
        Self {
            swaps: swaps.collect(),
            permissions: permissions.collect(),
            times: Vec::new(),
        }
    }
}

/// One item takes another's place. Neither is copied or deleted: whichever is not in the project
/// lies on the shelf, under its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    pub path: RawPath,
    pub before: Option<ItemId>,
    pub after: Option<ItemId>,
    pub kind: SwapKind,
}

impl Swap {
    pub fn reversed(&self) -> Self {
        Self {
            before: self.after,
            after: self.before,
            ..self.clone()
        }
    }
}

/// What the items of a [`Swap`] are worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SwapKind {
    /// Dependencies or a build's output, which a tool can make again.
    Generated,
    /// An ignored file, or one that a check has left. A new one stays when the work is reverted.
    ByProduct,
    /// Work that no commit can hold, such as a file that is too large.
    Work,
}

/// Tells one version of a file, or one folder, from another without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemId {
    File(Digest),
    /// It stays the same whatever happens inside the folder.
    Folder(Digest),
}

impl fmt::Display for ItemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::File(digest) | Self::Folder(digest)) = self;
        write!(f, "{digest:.16}")
    }
}

/// The permission bits of a file or folder. `None` is "it does not exist".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permissions {
    pub path: RawPath,
    pub is_folder: bool,
    pub before: Option<u32>,
    pub after: Option<u32>,
}

/// When a command last wrote one of the files that the log holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Modified {
    pub path: RelPath,
    /// Seconds since 1970, and nanoseconds.
    pub at: (i64, i64),
}

/// A path inside the project, which need not be UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RawPath(Bytes);

impl RawPath {
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self(path.as_ref().as_os_str().as_bytes().into())
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }
}

impl fmt::Display for RawPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_path().display().fmt(f)
    }
}

/// All that one step changes in the project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    pub changes: Vec<Change>,
    pub side: SideChanges,
}

impl Transition {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.side.is_empty()
    }

    pub fn reversed(&self) -> Self {
        Self {
            changes: self.changes.iter().map(Change::reversed).collect(),
            side: self.side.reversed(),
        }
    }
}
