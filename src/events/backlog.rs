//! The messages of a project's backlog, which has a log of its own.

use std::ops::Add;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::assessment::ProofStatus;
use super::endings::Status;
use super::ids::{CommitId, ItemNumber, ProviderName, RefName, RequirementId, RunId, Time};
use super::model::Money;
use super::text::Text;

/// How many items can run at once.
pub const MAX_JOBS: u32 = 64;

/// An event as the backlog's log holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Time,
    pub event: BacklogEvent,
}

/// Something that happened to the backlog as a whole, or to one item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BacklogEvent {
    /// The item gets the next number.
    Added(NewItem),
    /// A night begins, with nothing spent.
    NightBegan(NightRules),
    /// Another process has taken the unfinished night up.
    NightResumed(NightRules),
    /// The night's process is still there, and its clock running.
    StillAtWork,
    /// The items that are live may finish, and no others begin.
    WindDownOrdered,
    NightEnded(NightEnd),
    Item(ItemNumber, ItemEvent),
}

/// Something that happened to an item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemEvent {
    /// Its run begins or goes on, and may spend `grant` more. That is reserved until it reports.
    Started {
        run: RunId,
        grant: Limits,
    },
    /// The run's process is gone, and this is what its log says.
    Reported(Box<RunReport>),
    /// It takes its turn just before that item, or else last.
    Moved {
        before: Option<ItemNumber>,
    },
    /// The owner wants the night that is at work to take it next, even if it was stopped.
    CalledUp,
    /// The owner has answered, or said something that the run has yet to hear.
    Told(Text),
    /// The owner wants more done, perhaps with other settings.
    SentBack {
        words: Text,
        settings: ItemSettings,
    },
    /// So does its pull request. `marks` stand for the comments and checks that are in `words`.
    Reviewed {
        words: Text,
        marks: Vec<Text>,
    },
    /// The owner's branch is about to move to this commit.
    LandingBegan(CommitId),
    /// It did not land for this reason, and is to be built again on its branch as that is now.
    KeptOut(Text),
    Accepted(Acceptance),
    Rejected,
    /// This commit is about to be pushed to this branch of the remote.
    PushBegan {
        branch: Text,
        commit: CommitId,
    },
    /// The pull request has the work as far as the run's commit `head`.
    Published {
        request: PullRequest,
        head: CommitId,
    },
}

/// What the owner puts on the backlog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewItem {
    pub text: Text,
    pub source: ItemSource,
    /// Earlier items, so there can be no cycle.
    pub after: Vec<ItemNumber>,
    /// The branch that it is cut from, and lands on.
    pub target: RefName,
    pub settings: ItemSettings,
}

/// Where an item came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ItemSource {
    Typed,
    Checklist,
    /// The forge's issue of this number.
    Issue(u64),
}

/// The run flags that were given for one item.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ItemSettings {
    /// Keys and values, as `--set` takes them.
    pub flags: Vec<(Text, Text)>,
    /// What those say of the item's own budget.
    pub cap: Limits,
}

/// What a night may do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NightRules {
    pub jobs: u32,
    pub budget: Limits,
    pub max_time_s: Option<u64>,
    pub item_cap: Limits,
    /// The run flags for all its items.
    pub flags: Vec<(Text, Text)>,
    /// If there are any, it works only on these, and on those that they come after.
    pub only: Vec<ItemNumber>,
}

/// Why a night's process has ended. After any end but the first, the night can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NightEnd {
    /// Nothing can go on without the owner.
    Finished,
    /// Something outside the items must be mended first, such as a key.
    Interrupted,
    BudgetSpent,
    Stopped,
    /// It was for some items only, and others could go on.
    PartFinished,
}

/// What a budget counts, beside time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Tokens,
    Money,
}

/// A value for each [`Resource`]. Money is in millionths of a dollar, as in [`Money`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PerResource<T> {
    pub tokens: T,
    pub money: T,
}

/// What has been spent.
pub type Amount = PerResource<u64>;
/// What may be spent. `None` is no limit.
pub type Limits = PerResource<Option<u64>>;

impl<T: Copy> PerResource<T> {
    pub fn from_fn(value_of: impl Fn(Resource) -> T) -> Self {
        Self {
            tokens: value_of(Resource::Tokens),
            money: value_of(Resource::Money),
        }
    }

    pub fn of(&self, resource: Resource) -> T {
        match resource {
            Resource::Tokens => self.tokens,
            Resource::Money => self.money,
        }
    }
}

impl Amount {
    pub fn cost(&self) -> Money {
        Money(self.money)
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_fn(|resource| self.of(resource).saturating_add(other.of(resource)))
    }
}

impl Limits {
    /// What is left after `spent`.
    pub fn less(self, spent: Amount) -> Self {
        Self::from_fn(|resource| Some(self.of(resource)?.saturating_sub(spent.of(resource))))
    }

    /// The tighter of each pair.
    pub fn within(self, other: Self) -> Self {
        Self::from_fn(|resource| {
            self.of(resource)
                .into_iter()
                .chain(other.of(resource))
                .min()
        })
    }

    /// These, and `other`'s where these have none.
    pub fn or(self, other: Self) -> Self {
        Self::from_fn(|resource| self.of(resource).or(other.of(resource)))
    }
}

/// All that the backlog needs of a run's log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunReport {
    /// `None` if it has crashed, or never began.
    pub status: Option<Status>,
    pub cause: Text,
    /// Why its process could not begin or finish, if it said.
    pub error: Option<Text>,
    /// How often it has begun or been resumed.
    pub sittings: u32,
    /// With the most that the calls in flight at a crash may have cost.
    pub spent: Amount,
    pub has_unpriced_calls: bool,
    /// What its budget lacked for the next call.
    pub lacked: Option<Resource>,
    /// The providers at their usage limit, and until when.
    pub limited: Vec<(ProviderName, Time)>,
    pub base: CommitId,
    pub head: CommitId,
    pub requirements: Vec<RequirementStatus>,
    pub untested_changes: usize,
    /// Agents' questions for the owner, and why they gave up.
    pub questions: Vec<Text>,
    /// The commands that prove it, other than the project's suite.
    pub checks: Vec<Text>,
    /// Whether it has installed packages, which the owner's checkout may lack.
    pub has_own_packages: bool,
    /// How `head` differs from `base`.
    pub size: Option<DiffSize>,
}

/// How much a diff changes. `added` and `removed` count lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiffSize {
    pub files: usize,
    pub added: usize,
    pub removed: usize,
}

/// How a requirement stood when the work was last assessed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequirementStatus {
    pub id: RequirementId,
    pub text: Text,
    pub status: ProofStatus,
}

/// How an item came to be accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Acceptance {
    /// The owner's branch has it, at this commit.
    Landed(CommitId),
    /// Its pull request was merged.
    Merged,
}

/// A pull request, or GitLab's merge request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullRequest {
    pub number: u64,
    pub url: Text,
}
