//! What was asked for, and the checks that are pinned to prove it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::files::Change;
use super::ids::{RelPath, RequirementId};
use super::text::Text;

/// How many a spec can have, and a run from its agents.
pub const MAX_REQUIREMENTS: usize = 200;

/// One thing that was asked for. No agent can reword or withdraw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    pub id: RequirementId,
    pub text: Text,
    pub source: RequirementSource,
}

/// Who put a requirement on the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequirementSource {
    /// Nobody listed any, so the idea as a whole is one.
    Idea,
    /// The file given to `--spec`.
    Spec,
    Chief,
    Qa,
    Owner,
}

/// A command that proves a requirement, if it fails before the work and passes after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub command: Text,
    pub author: CheckAuthor,
    /// The files that it needs and that were held back. While one is, builders do not see it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_back_files: Vec<RelPath>,
}

impl Check {
    pub fn new(command: Text, author: CheckAuthor) -> Self {
        Self {
            command,
            author,
            held_back_files: Vec::new(),
        }
    }
}

/// Who chose a check. It is never a builder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckAuthor {
    Owner,
    Chief,
    Qa,
}

/// How some requirements are to be proved.
///
/// A requirement's checks here replace those that agents had given it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Specification {
    pub checks: Vec<(RequirementId, Check)>,
    /// qa's test files. They are in no tree yet.
    pub files: Vec<Change>,
    /// Those of the files that builders are not to see.
    pub held_back: Vec<RelPath>,
    /// The requirements that no command can show, each with the reason.
    pub judged: Vec<(RequirementId, Text)>,
    /// Why some checks were not pinned.
    pub refusals: Vec<Text>,
}

/// qa's word that the old tests in some files pin behaviour that was meant to change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// A path, or a glob.
    pub path: Text,
    pub reason: Text,
}
