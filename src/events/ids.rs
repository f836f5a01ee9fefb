//! Names and numbers that must not be mixed up.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::Text;

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[schemars(inline)]
        #[serde(transparent)]
        pub struct $name(Text);

        impl $name {
            pub fn new(name: impl Into<Text>) -> Self {
                Self(name.into())
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

names! {
    /// A run's folder name. Ids sort in the order in which the runs began.
    RunId,
    /// Lower-case letters, digits and `_`.
    AgentName,
    /// Letters, digits, `_`, `-` and `.`.
    StageId,
    /// `R` and a number.
    RequirementId,
    /// A key of providers.json.
    ProviderName,
    /// A normalised path inside the project, with `/` between its parts.
    RelPath,
    /// A git commit's hash, in hexadecimal.
    CommitId,
    /// A git tree's hash. Two commits with the same files have the same one.
    TreeId,
    /// The hash of a file's content in git.
    BlobId,
    /// A full git reference, such as `refs/clk/<run>/<task>`.
    RefName,
}

impl AgentName {
    /// The roles that every project has.
    pub const BASELINE: [&str; 3] = ["chief", "qa", "ralph"];

    pub fn chief() -> Self {
        Self::new("chief")
    }

    pub fn qa() -> Self {
        Self::new("qa")
    }

    pub fn ralph() -> Self {
        Self::new("ralph")
    }

    /// Who works on a stage that names nobody.
    pub fn engineer() -> Self {
        Self::new("engineer")
    }

    /// Not a role: the addressee of a question for the person who runs clk.
    pub fn owner() -> Self {
        Self::new("owner")
    }

    pub fn is_chief(&self) -> bool {
        *self == Self::chief()
    }

    pub fn is_baseline(&self) -> bool {
        Self::BASELINE.contains(&&**self)
    }
}

impl RunId {
    /// The id of a run that begins at this time, for a backlog's item or for none.
    pub fn beginning(at: Time, item: Option<ItemNumber>) -> Self {
        let time = at.timestamp().strftime("%Y%m%d-%H%M%S-%3f");
        Self::new(match item {
            Some(item) => format!("{time}-item{item}"),
            None => time.to_string(),
        })
    }

    /// The backlog's item that the run works on.
    pub fn item(&self) -> Option<ItemNumber> {
        self.split_once("-item")?.1.parse().ok()
    }
}

/// An item's place in the backlog, counted from 1. The owner knows it as the item's id.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct ItemNumber(pub u32);

impl FromStr for ItemNumber {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim().parse();
        number
            .map(Self)
            .map_err(|_| "an item's id is a number, as `clk backlog list` shows")
    }
}

impl fmt::Display for ItemNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl RequirementId {
    pub fn numbered(number: u32) -> Self {
        Self::new(format!("R{number}"))
    }

    pub fn number(&self) -> u32 {
        self.trim_start_matches('R').parse().unwrap_or_default()
    }
}

impl CommitId {
    pub fn short(&self) -> &str {
        self.get(..10).unwrap_or(self)
    }
}

impl RelPath {
    pub fn file_name(&self) -> &str {
        self.rsplit('/').next().unwrap_or(self)
    }
}

/// An event's place in its log, counted from 1.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Seq(pub u64);

impl Seq {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Milliseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Time(pub u64);

impl Time {
    pub fn plus_ms(self, ms: u64) -> Self {
        Self(self.0.saturating_add(ms))
    }

    pub fn ms_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        i64::try_from(self.0)
            .ok()
            .and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok())
            .unwrap_or(jiff::Timestamp::MAX)
    }
}

impl From<std::time::SystemTime> for Time {
    fn from(time: std::time::SystemTime) -> Self {
        Self(
            time.duration_since(std::time::UNIX_EPOCH)
                .map_or(0, |since| since.as_millis() as u64),
        )
    }
}

/// UTC, so that a projection comes back byte for byte in any time zone.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.timestamp().strftime("%Y-%m-%dT%H:%M:%SZ"))
    }
}

/// Which of clk's rules a stretch of a run was decided by. `replay --verify` goes by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RulesVersion(pub u32);

impl RulesVersion {
    pub const FIRST: Self = Self(1);
}

/// Logs that name no version were made under the first.
impl Default for RulesVersion {
    fn default() -> Self {
        Self::FIRST
    }
}

impl fmt::Display for RulesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One attempt at a stage, or at one of the harness's own steps such as `cast` or `gate`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct TaskId {
    pub stage: StageId,
    pub attempt: u32,
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.attempt {
            1 => self.stage.fmt(f),
            attempt => f.pad(&format!("{}#{attempt}", self.stage)),
        }
    }
}

/// One of an iteration's rival attempts, counted from 0 and shown as a letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Candidate(pub u8);

impl Candidate {
    pub const MOST: u8 = 26;
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        char::from(b'a' + self.0 % Self::MOST).fmt(f)
    }
}

/// A chain of turns that the watchdog judges as one, named after the task that began it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExchangeId(pub TaskId);

/// Names a request. It is the same however often the run is interrupted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct RequestId {
    pub task: TaskId,
    pub turn: u32,
    /// Counts through the whole task.
    pub step: u32,
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{}.{}.{}",
            self.task.stage, self.task.attempt, self.turn, self.step
        )
    }
}

/// Who sends or receives a message.
///
/// The envelope stores a party by its position here, so a new one goes last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Party {
    Owner,
    Supervisor,
    Journal,
    Conductor,
    Watchdog,
    Prompter,
    Agent(#[serde(with = "plain_name")] AgentName),
    Applier,
    Committer,
    Projector,
    #[serde(rename = "Courier")]
    Notifier,
}

/// A name as a bare string, which is all that bincode can read back.
mod plain_name {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::AgentName;

    pub fn serialize<S: Serializer>(name: &AgentName, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(name)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<AgentName, D::Error> {
        String::deserialize(deserializer).map(AgentName::new)
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Owner => "owner",
            Self::Supervisor => "supervisor",
            Self::Journal => "journal",
            Self::Conductor => "conductor",
            Self::Watchdog => "watchdog",
            Self::Prompter => "prompter",
            Self::Agent(name) => name,
            Self::Applier => "applier",
            Self::Committer => "committer",
            Self::Projector => "projector",
            Self::Notifier => "courier",
        })
    }
}
