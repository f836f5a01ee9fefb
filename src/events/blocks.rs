//! What a reply says, once parsed. Blocks are logged, so a newer parser cannot change an old run.

use serde::{Deserialize, Serialize};

use super::ids::{AgentName, ProviderName};
use super::text::Text;

/// A part of a reply that means something to clk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Block {
    Action(Action),
    /// `PROPOSE_ROLE: name` … `END_ROLE`
    Role(RoleProposal),
    /// `PROPOSE_WORKFLOW: name` … `END_WORKFLOW`
    Workflow {
        name: Text,
        yaml: Text,
    },
    /// `PROPOSE_BRIEF:` … `END_BRIEF`, the product brief as the chief wrote it
    Brief(Text),
    /// `POST: type` … `END_POST`
    Post(PostDraft),
    /// `VERDICT: accept` or `VERDICT: revise`
    Verdict(QaVerdict),
    /// A line such as `DECISION: text`
    Signal(Signal, Text),
}

/// An `ACTION:` block: something that an agent wants done, or says of its task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    File(FileAction),
    Run {
        command: Text,
    },
    /// Runs it in the background, in place of any that the task has started before.
    Start {
        command: Text,
    },
    /// `lines` counts from 1 and includes both ends.
    Read {
        path: Text,
        lines: Option<(u32, u32)>,
    },
    Search {
        pattern: Text,
        path: Option<Text>,
    },
    Done {
        reason: Text,
    },
    Blocked {
        reason: Text,
    },
}

/// An action that changes one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileAction {
    /// As the agent wrote it, less quotes: not yet checked.
    pub path: Text,
    pub edit: FileEdit,
}

/// How a [`FileAction`] changes its file.
///
/// Bodies have LF line endings. Those of `Write` and `Append` end in one, unless they are empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileEdit {
    Write(Text),
    Append(Text),
    Replace {
        old: Text,
        new: Text,
    },
    Delete,
    /// To this path, which is not yet checked either.
    Move {
        to: Text,
    },
}

/// A role as the chief proposes it. What it leaves out stays as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RoleProposal {
    pub name: AgentName,
    pub role: Option<Text>,
    pub prompt: Option<Text>,
    pub provider: Option<ProviderName>,
    pub model: Option<Text>,
    pub capabilities: Vec<Text>,
    pub sources: Vec<Text>,
}

/// A blackboard post as its author wrote it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PostDraft {
    /// Free-form and lower-case. `question`, `answer` and `finding` mean something to the harness.
    pub kind: Text,
    pub title: Option<Text>,
    pub slug: Option<Text>,
    pub to: Option<AgentName>,
    pub produces: Vec<Text>,
    pub consumes: Vec<Text>,
    pub body: Text,
}

impl PostDraft {
    pub fn is_question(&self) -> bool {
        &*self.kind == "question"
    }
}

/// What qa makes of the work. It can veto, but never overrule a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QaVerdict {
    Accept,
    Revise,
}

/// The lines of the form `KEY: text` that clk takes note of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// `DECISION:` something that the chief settled, for decisions.md
    Decision,
    /// `PROPOSE_GATE:` the command that shall prove the run done
    Gate,
    /// `ALLOW:` a glob of protected files that the plan needs to change
    Allow,
    /// `QUESTION:` what an experiment is to answer
    Question,
    /// `HYPOTHESIS:` what an iteration tries and expects
    Hypothesis,
    /// `FINDING:` what an experiment showed
    Finding,
    /// `NEXT_QUESTION:` a question that the finding opens
    NextQuestion,
    /// `REQUIREMENT:` an id, and one thing that was asked for
    Requirement,
    /// `CHECK:` a requirement's id, and a command that proves it
    Check,
    /// `HOLD_BACK:` a file of qa's that builders are not to see
    HoldBack,
    /// `JUDGED:` a requirement's id, and why no command can show it
    Judged,
    /// `DISPUTE:` a requirement's id, and what is wrong with its check
    Dispute,
    /// `RELEASE:` a file of old tests, and why they no longer hold
    Release,
    /// `RUN_IT:` the command with which the owner can try the result
    RunIt,
    /// `UNMET:` a requirement's id, and what qa finds missing
    Unmet,
    /// `ANSWER_SO_FAR:` what the findings say about the goal of the research
    AnswerSoFar,
}
