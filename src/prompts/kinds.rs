//! All of a prompt that depends on the kind of work. No other file here looks at a [`Purpose`].
//!
//! A kind that this file does not name gets its agent's role, the protocol, the usual sections of
//! the opening, and its objective as the task.

use super::sections::Sections;
use super::texts::{StyledText, fenced, styled};
use crate::events::settings::Goal;
use crate::events::{Candidate, LoopMode, Purpose, ReworkCause, Stage, StageId, Workflow};
use crate::kernel::{Number, StageState, State, start_of};
use crate::protocol::workflow;
use crate::text::{abridged, headline, list};

/// How many other unfinished stages the chief sees when it recovers one.
const OTHER_STAGES_SHOWN: usize = 16;

/// Which texts and sections the prompts of one kind of work have.
pub struct Recipe {
    /// What follows the protocol in the system message.
    pub instructions: Option<StyledText>,
    /// Worked turns. They have real paths, because a small model copies a placeholder as readily
    /// as it copies the format.
    pub examples: StyledText,
    /// Whether a small model is told the protocol of actions. A large one always is.
    pub compact_has_protocol: bool,
    /// Whether a small model sees the project's files even though it does not build.
    pub compact_has_files: bool,
    /// Whether qa, if it is the agent, sees the run's diff and the results of its checks.
    pub qa_reviews: bool,
    pub lists_providers: bool,
    pub shows_experiments: bool,
    pub shows_open_questions: bool,
    pub subject: Subject,
}

/// The stage of the workflow that a task is about.
#[derive(PartialEq)]
pub enum Subject {
    None,
    /// The task carries out the stage whose id it bears.
    OwnStage,
    OtherStage(StageId),
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            instructions: None,
            examples: StyledText::same(""),
            compact_has_protocol: true,
            compact_has_files: false,
            qa_reviews: false,
            lists_providers: false,
            shows_experiments: false,
            shows_open_questions: false,
            subject: Subject::None,
        }
    }
}

impl Recipe {
    pub fn of(purpose: &Purpose) -> Self {
        match purpose {
            Purpose::Cast => Self {
                instructions: Some(styled!("cast.md")),
                examples: styled!("cast.examples.md"),
                compact_has_protocol: false,
                lists_providers: true,
                ..Self::default()
            },
            Purpose::Stage => Self {
                examples: styled!("work.examples.md"),
                qa_reviews: true,
                subject: Subject::OwnStage,
                ..Self::default()
            },
            Purpose::Recovery { of } => Self {
                instructions: Some(styled!("recovery.md")),
                examples: StyledText::same(include_str!("texts/recovery.examples.md")),
                compact_has_protocol: false,
                subject: Subject::OtherStage(of.clone()),
                ..Self::default()
            },
            Purpose::Review => Self {
                instructions: Some(styled!("review.md")),
                examples: StyledText::same(include_str!("texts/review.examples.md")),
                compact_has_protocol: false,
                qa_reviews: true,
                ..Self::default()
            },
            Purpose::Iteration { mode, .. } => match mode {
                LoopMode::Ralph => Self {
                    instructions: Some(styled!("ralph.md")),
                    examples: StyledText::same(include_str!("texts/ralph.examples.md")),
                    shows_experiments: true,
                    ..Self::default()
                },
                LoopMode::Autoresearch => Self {
                    instructions: Some(styled!("autoresearch.md")),
                    examples: StyledText::same(include_str!("texts/autoresearch.examples.md")),
                    shows_experiments: true,
                    shows_open_questions: true,
                    ..Self::default()
                },
            },
            Purpose::Answer { .. } => Self {
                instructions: Some(StyledText::same(include_str!("texts/answer.md"))),
                compact_has_protocol: false,
                compact_has_files: true,
                ..Self::default()
            },
            Purpose::Specify { .. } => Self {
                instructions: Some(styled!("specify.md")),
                examples: styled!("specify.examples.md"),
                compact_has_protocol: false,
                compact_has_files: true,
                ..Self::default()
            },
            Purpose::Dispute { .. } => Self {
                instructions: Some(StyledText::same(include_str!("texts/dispute.md"))),
                examples: StyledText::same(include_str!("texts/dispute.examples.md")),
                compact_has_files: true,
                ..Self::default()
            },
            Purpose::Cycle { .. } => Self {
                instructions: Some(styled!("cycle.md")),
                examples: StyledText::same(include_str!("texts/cycle.examples.md")),
                compact_has_protocol: false,
                ..Self::default()
            },
            _ => Self::default(),
        }
    }
}

/// The opening's last section, "Your task". `stage` is the one that the task is about.
pub fn task_text(sections: &Sections<'_>, stage: Option<&StageState>) -> String {
    let task = sections.task;
    let objective = abridged(task.assignment.objective.trim(), sections.room);
    let paragraphs = match (task.purpose(), stage) {
        (Purpose::Cast, _) => cast_task(sections, &objective),
        (Purpose::Stage, Some(stage)) => stage_task(sections, stage, objective),
        (Purpose::Recovery { .. }, Some(stage)) => recovery_task(sections, stage, &objective),
        (Purpose::Review, _) => {
            let mut paragraphs = sections.review_questions();
            paragraphs.push(format!("Review the work on this idea: {objective}"));
            paragraphs
        }
        (Purpose::Specify { requirements }, _) => sections.specify_task(requirements),
        (Purpose::Dispute { requirement }, _) => sections.dispute_task(requirement),
        (Purpose::Cycle { .. }, _) => sections.cycle_task(&objective),
        (Purpose::Iteration { mode, .. }, _) => iteration_task(sections, *mode, &objective),
        _ => vec![objective],
    };
    paragraphs.join("\n\n")
}

fn cast_task(sections: &Sections<'_>, idea: &str) -> Vec<String> {
    let state = sections.state;
    let mut paragraphs = vec![format!("Plan this idea: {idea}")];
    match gate_command(state) {
        Some(gate) => paragraphs.push(format!("The gate is `{gate}`.")),
        None if state.proves() => {}
        None => paragraphs.push("There is no gate yet, so propose one.".to_owned()),
    }
    if !state.proof.requirements.is_empty() {
        paragraphs.push("Its requirements are listed above. Do not list them again.".to_owned());
    }
    paragraphs
}

fn stage_task(sections: &Sections<'_>, stage: &StageState, objective: String) -> Vec<String> {
    let spec = &stage.spec;
    let mut paragraphs = Vec::new();
    if sections.is_full()
        && let Some(ending) = &stage.ending
        && !ending.is_accepted()
    {
        let reason = headline(ending.reason(), 400);
        let failure = stage.last_failure.as_deref().unwrap_or_default();
        let failure = abridged(failure, sections.room / 10);
        let text = format!("An earlier attempt was set aside: {reason}\n{failure}");
        paragraphs.push(text.trim_end().to_owned());
    }
    if objective.is_empty() {
        paragraphs.push(format!("Do your part of the idea, as stage {}.", spec.id));
    } else {
        paragraphs.push(objective);
    }
    if sections.is_full() && stage.rework == Some(ReworkCause::Owner) {
        paragraphs.extend(sections.present_shortfall());
    }
    if let Some(check) = &spec.validation {
        paragraphs.push(format!("Your work is checked with `{check}`."));
    }
    if sections.is_full()
        && let Some(gate) = gate_command(sections.state)
    {
        let demand = if sections.state.proves() {
            "must show no new failure"
        } else {
            "must pass"
        };
        paragraphs.push(format!(
            "When all stages are done, the gate `{gate}` {demand}."
        ));
    }
    if !spec.outputs.is_empty() {
        let outputs = list(&spec.outputs);
        paragraphs.push(format!(
            "Later stages need a POST from you with the line PRODUCES: {outputs}"
        ));
    }
    paragraphs
}

fn recovery_task(sections: &Sections<'_>, failed: &StageState, reasons: &str) -> Vec<String> {
    let Sections { state, room, .. } = sections;
    let Stage { id, agent, .. } = &*failed.spec;
    let mut paragraphs = vec![format!("Stage {id}, by {agent}, has failed: {reasons}")];
    if let Some(failure) = &failed.last_failure {
        let failure = fenced(&abridged(failure, room / 6));
        paragraphs.push(format!("Its last failure:\n{failure}"));
    }

    let mut unfinished = Workflow {
        name: "engineering".into(),
        stages: vec![Stage::clone(&failed.spec)],
        ..Workflow::default()
    };
    if sections.is_full() {
        let others = state
            .stages
            .unfinished()
            .filter(|other| other.spec.id != *id);
        for other in others.take(OTHER_STAGES_SHOWN) {
            unfinished.stages.push(Stage::clone(&other.spec));
        }
    }
    let yaml = fenced(&abridged(&workflow::render(&unfinished), room / 4));
    paragraphs.push(format!("The unfinished stages:\n{yaml}"));

    if let Some(role) = state.roster.get(agent)
        && !role.prompt.is_empty()
    {
        let prompt = fenced(&abridged(&role.prompt, room / 8));
        paragraphs.push(format!("The prompt of {agent}:\n{prompt}"));
    }
    paragraphs
}

fn iteration_task(sections: &Sections<'_>, mode: LoopMode, goal: &str) -> Vec<String> {
    let mut paragraphs = Vec::new();
    if sections.is_full()
        && let Some(gate) = gate_command(sections.state)
    {
        paragraphs.push(if sections.state.proves() {
            format!("Every check must still pass, and the gate `{gate}` must show no new failure.")
        } else {
            format!("The gate `{gate}` must pass.")
        });
    }
    paragraphs.extend(metric_so_far(sections.state));
    for limit in &sections.state.settings.metric.limits {
        paragraphs.push(format!("A change must keep this limit: `{limit}`."));
    }
    if let Some(start) = start_of(sections.state, sections.task).filter(|start| !start.is_kept()) {
        paragraphs.push(format!(
            "Your files are those of attempt {}, not the best so far. Build on it: it may lead \
             somewhere better.",
            start.label()
        ));
    }
    paragraphs.extend(sections.task.assignment.candidate.map(candidates_angle));
    let step = match mode {
        LoopMode::Ralph => "Make one improvement",
        LoopMode::Autoresearch => "Run one experiment",
    };
    paragraphs.push(format!("{step} toward this goal: {goal}"));
    paragraphs
}

fn metric_so_far(state: &State) -> Option<String> {
    let metric = &state.settings.metric;
    let command = metric.command.as_ref()?;
    let best = Number(state.refinement.best()?);
    let noise = Number(state.refinement.standing()?.spread);
    let better = match metric.goal {
        Some(Goal::Maximize) => "higher",
        Some(Goal::Minimize) | None => "lower",
    };
    Some(format!(
        "The metric is what `{command}` prints, and {better} is better. The best so far is {best}, \
         and the noise is {noise}."
    ))
}

/// Candidates cannot see each other, so each is told where to look.
fn candidates_angle(candidate: Candidate) -> String {
    let mut angles = include_str!("texts/angles.md").lines().cycle();
    let angle = angles.nth(candidate.0.into()).unwrap_or_default();
    format!(
        "You are candidate {candidate}. Others try at the same time, and only the best is kept. \
         {angle}"
    )
}

fn gate_command(state: &State) -> Option<&str> {
    Some(&state.gate.pinned.as_ref()?.command)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{Block, Finish, RequirementId, Speaker};
    use crate::prompts::texts::{Style, example_messages};
    use crate::protocol::reply;

    fn assert_is_taken(reply: &str) {
        let parsed = reply::parse(reply, Finish::Unknown);
        assert_eq!(parsed.faults, [""; 0], "{reply}");
        assert!(!parsed.blocks.is_empty(), "{reply}");
        for block in parsed.blocks {
            if let Block::Workflow { name, yaml } = block {
                workflow::check(&workflow::parse(&yaml, &name).unwrap()).unwrap();
            }
        }
    }

    #[test]
    fn every_example_is_a_reply_that_clk_would_take() {
        let iteration = |mode| Purpose::Iteration { mode, index: 1 };
        let recovery = Purpose::Recovery {
            of: StageId::new("build"),
        };
        for purpose in [
            Purpose::Cast,
            Purpose::Stage,
            Purpose::Review,
            recovery,
            Purpose::Specify {
                requirements: Vec::new(),
            },
            Purpose::Dispute {
                requirement: RequirementId::numbered(1),
            },
            Purpose::Cycle { index: 2 },
            iteration(LoopMode::Ralph),
            iteration(LoopMode::Autoresearch),
        ] {
            for style in [Style::Full, Style::Compact] {
                let examples = example_messages(Recipe::of(&purpose).examples.get(style));
                let last_speaker = examples.last().map(|last| last.role);
                assert_eq!(last_speaker, Some(Speaker::Assistant), "{purpose:?}");
                for example in examples {
                    if example.role == Speaker::Assistant {
                        assert_is_taken(&example.content);
                    }
                }
            }
        }
    }
}
