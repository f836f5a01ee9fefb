//! What a run is asked to do, by whom, and in which order.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::blocks::PostDraft;
use super::ids::{
    AgentName, Candidate, ExchangeId, ProviderName, RelPath, RequirementId, RulesVersion, RunId,
    Seq, StageId, TaskId, Time, TreeId,
};
use super::model::Effort;
use super::settings::{Isolation, Settings};
use super::text::Text;

/// A run's first event: everything that it inherits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub run: RunId,
    pub clk_version: Text,
    pub idea: Arc<Idea>,
    pub job: Job,
    pub settings: Arc<Settings>,
    /// No model is involved, so the run proves nothing about the idea.
    pub dry_run: bool,
    pub roster: Vec<Arc<Role>>,
    /// The providers that the chief may give to a role.
    pub providers: Vec<ProviderName>,
    /// Settings, workflows and the brief, by their paths under `.clk/`.
    pub inherited: Vec<(RelPath, Text)>,
    #[serde(default)]
    pub rules: RulesVersion,
    /// A few lines on each of the project's latest runs, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<Text>,
    /// The providers that other runs have found at their usage limit, and until when.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limited: Vec<(ProviderName, Time)>,
}

/// What the owner asked for, in their own words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Idea {
    pub title: Text,
    pub statement: Text,
    pub captured_at: Text,
    pub tags: Vec<Text>,
    /// The items of the file given to `--spec`. Each is a requirement.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checklist: Vec<Text>,
}

/// What a run is to do with its idea.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    /// Cast, run the workflow, review, refine, gate.
    #[default]
    Build,
    /// A build that pauses once the chief has planned it.
    Plan,
    /// Exactly the owner's workflow.
    Workflow(Arc<Workflow>),
    Loop(LoopMode),
}

/// The two kinds of loop: ralph refines, and autoresearch answers questions by experiment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LoopMode {
    Ralph,
    Autoresearch,
}

impl LoopMode {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A member of the team. Each role has an agent that makes its calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Role {
    pub name: AgentName,
    pub role: Text,
    /// Empty for a role that nobody wrote a prompt for; it gets a default.
    pub prompt: Text,
    pub provider: Option<ProviderName>,
    pub model: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    pub capabilities: Vec<Text>,
    pub sources: Vec<Text>,
}

/// The stages of a plan. Their dependencies form no cycle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Workflow {
    pub name: Text,
    pub description: Text,
    pub stages: Vec<Stage>,
}

/// One piece of a workflow, for one agent. Each attempt at it is a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stage {
    pub id: StageId,
    pub agent: AgentName,
    pub objective: Text,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<StageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation: Option<Text>,
    /// Selectors of the blackboard posts that the agent is shown.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Text>,
    /// Keys that the agent's posts are to produce.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
}

/// Where a workflow came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    Chief,
    Owner,
    /// The chief gave no usable one.
    Bundled,
}

/// What a task is for. A task is a bounded conversation with one agent or, with no `agent`, a
/// measurement by the harness.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub task: TaskId,
    pub purpose: Purpose,
    pub agent: Option<AgentName>,
    pub objective: Text,
    pub exchange: ExchangeId,
    pub isolation: Isolation,
    /// Set if the iteration tries several.
    pub candidate: Option<Candidate>,
    /// The earlier attempt that an iteration of a tree search starts from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_from: Option<TaskId>,
}

impl Assignment {
    /// In the project's tree, and in an exchange of its own.
    pub fn new(task: TaskId, purpose: Purpose, agent: Option<AgentName>, objective: Text) -> Self {
        let exchange = ExchangeId(task.clone());
        Self {
            task,
            purpose,
            agent,
            objective,
            exchange,
            isolation: Isolation::Shared,
            candidate: None,
            start_from: None,
        }
    }
}

/// The kinds of work. Each has a file in `kernel/work/` that starts, judges and records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    /// Get the repository ready.
    Survey,
    /// Look for the project's test command.
    FindGate,
    /// Run the gate before any work, to count the tests that pass.
    GateBaseline,
    Gate,
    /// Measure the metric before the first iteration.
    MetricBaseline,
    /// The chief casts the team and writes the workflow.
    Cast,
    Stage,
    /// The chief looks for a way round a stage that failed.
    Recovery {
        of: StageId,
    },
    /// qa reads the finished work.
    Review,
    /// One try of a loop, counted from 1.
    Iteration {
        mode: LoopMode,
        index: u32,
    },
    /// An agent answers the question that another posted as event `question`.
    Answer {
        asker: TaskId,
        question: Seq,
    },
    /// Run the suite on the base, to learn the result of each test.
    Baseline,
    /// qa writes the checks of these requirements, before they are built.
    Specify {
        requirements: Vec<RequirementId>,
    },
    /// qa amends or upholds the checks of a requirement.
    Dispute {
        requirement: RequirementId,
    },
    /// Commit those of qa's tests that builders may see.
    AddTests,
    /// Hold every requirement against its evidence.
    Assess,
    /// The chief plans again, for what is not met yet. The first plan was cycle 1.
    Cycle {
        index: u32,
    },
    /// Take the next hunk of the product's diff back, to see whether any check or test notices.
    Probe,
    /// Measure a loop's whole gain anew.
    Confirm,
}

/// The command that must pass for a run to be done. It is pinned once the work has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gate {
    pub command: Text,
    pub source: GateSource,
}

/// Who named the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GateSource {
    Owner,
    Project,
    Chief,
}

/// Why finished work is taken up again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReworkCause {
    Gate,
    Veto,
    Owner,
}

/// A blackboard post, stamped by the harness.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Post {
    pub draft: PostDraft,
    pub author: AgentName,
    pub task: TaskId,
    pub tree: TreeId,
    /// The reads and commands that its author had seen. None means "unsourced".
    pub sources: Vec<Seq>,
}
