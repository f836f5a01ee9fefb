//! What the simulated model is asked and what it answers.

use crate::events::{
    AgentName, Failure, FailureKind, Job, ProviderName, Stage, StageId, Time, Workflow,
};

pub const DONE: &str = "ACTION: done\nEND_ACTION\n";
pub const BLOCKED: &str = "ACTION: blocked\nREASON: no way in\nEND_ACTION\n";
pub const ACCEPT: &str = "VERDICT: accept\n";
pub const MINUTE: u64 = 60_000;
pub const HOUR: u64 = 60 * MINUTE;

#[derive(Clone, Debug)]
pub struct Ask {
    pub agent: String,
    pub stage: String,
    /// Earlier calls by this agent in this stage.
    pub turn: usize,
    /// Earlier calls in the run.
    pub number: usize,
    /// All that the kernel has for the agent to hear.
    pub prompt: String,
    pub provider: ProviderName,
    pub max_output_tokens: u64,
    pub at: Time,
}

pub struct Answer {
    pub result: Result<String, Failure>,
    pub takes_ms: u64,
    /// What the provider reports, if it is not what clk estimated.
    pub input_tokens: Option<u64>,
}

impl<T: Into<String>> From<T> for Answer {
    fn from(text: T) -> Self {
        after(1000, text)
    }
}

pub fn after(takes_ms: u64, text: impl Into<String>) -> Answer {
    Answer {
        result: Ok(text.into()),
        takes_ms,
        input_tokens: None,
    }
}

pub fn failure(kind: FailureKind, retry_at: Option<Time>) -> Answer {
    Answer {
        result: Err(Failure {
            retry_at,
            ..Failure::new(kind, "the provider says no")
        }),
        takes_ms: 0,
        input_tokens: None,
    }
}

pub fn write(path: &str, content: impl std::fmt::Display) -> String {
    format!("ACTION: write\nPATH: {path}\nCONTENT:\n{content}\nEND_ACTION\n")
}

/// Writes the file that is named after the stage.
pub fn deliver(ask: &Ask) -> String {
    write(&ask.stage, "made")
}

pub fn run(command: &str) -> String {
    format!("ACTION: run\nCMD: {command}\nEND_ACTION\n")
}

pub fn read(path: &str) -> String {
    format!("ACTION: read\nPATH: {path}\nEND_ACTION\n")
}

pub fn question(to: &str, body: impl std::fmt::Display) -> String {
    format!("POST: question\nTO: {to}\nBODY:\n{body}\nEND_POST\n")
}

pub fn note(body: impl std::fmt::Display) -> String {
    format!("POST: note\nBODY:\n{body}\nEND_POST\n")
}

pub fn role(name: &str, prompt: impl std::fmt::Display) -> String {
    format!("PROPOSE_ROLE: {name}\nROLE: Works\nPROMPT:\n{prompt}\nEND_ROLE\n")
}

pub fn plan(stages: &[Stage]) -> String {
    let yaml = crate::protocol::workflow::render(&workflow(stages));
    format!("PROPOSE_WORKFLOW: flow\nYAML:\n{yaml}\nEND_WORKFLOW\n")
}

pub fn stage(id: &str) -> Stage {
    Stage {
        id: StageId::new(id),
        agent: AgentName::engineer(),
        objective: format!("Do {id}").into(),
        ..Stage::default()
    }
}

impl Stage {
    pub fn needs(mut self, id: &str) -> Self {
        self.depends_on.push(StageId::new(id));
        self
    }

    pub fn by(self, agent: &str) -> Self {
        Self {
            agent: AgentName::new(agent),
            ..self
        }
    }

    pub fn checked(self, validation: &str) -> Self {
        Self {
            validation: Some(validation.into()),
            ..self
        }
    }
}

/// Stages `s0`, `s1` and so on, each of which needs the one before.
pub fn chain(length: usize) -> Vec<Stage> {
    let link = |at: usize| {
        at.checked_sub(1)
            .iter()
            .fold(stage(&format!("s{at}")), |s, n| s.needs(&format!("s{n}")))
    };
    (0..length).map(link).collect()
}

fn workflow(stages: &[Stage]) -> Workflow {
    Workflow {
        name: "flow".into(),
        stages: stages.to_vec(),
        ..Workflow::default()
    }
}

/// The owner's workflow.
/// Stage `n` needs those earlier stages whose bits are set in its mask.
pub fn graph(masks: impl Iterator<Item = u16>) -> Vec<Stage> {
    let node = |(at, mask): (usize, u16)| {
        let needed = (0..at).filter(|earlier| mask >> earlier & 1 == 1);
        needed.fold(stage(&format!("s{at}")), |stage, earlier| {
            stage.needs(&format!("s{earlier}"))
        })
    };
    masks.enumerate().map(node).collect()
}

pub fn flow(stages: &[Stage]) -> Job {
    Job::Workflow(workflow(stages).into())
}
