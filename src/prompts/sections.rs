//! The sections of an opening that tell of the run. Each stays within its share of the room, so a
//! prompt does not grow with the run. One that has nothing to say is empty.

use std::path::Path;

use anyhow::Result;

use super::index::Index;
use super::texts::{Style, fenced};
use crate::events::{AgentName, Job, Stage, StageId};
use crate::kernel::{Posting, Progress, StageState, State, Task};
use crate::protocol::workflow;
use crate::text::{abridged, count, headline, list};
use crate::workspace::git::Repo;

const OWNER_INPUTS_SHOWN: usize = 10;
const PENDING_SHOWN: usize = 8;
const DECISIONS_SHOWN: usize = 12;
const POSTS_SHOWN: usize = 20;
const CHECKS_SHOWN: usize = 20;
const SUBJECTS_SHOWN: usize = 4;
/// Less of a file's diff than this would say nothing.
const MIN_PATCH_BYTES: usize = 400;

/// What the sections of one task's opening are written from.
pub struct Sections<'a> {
    pub state: &'a State,
    pub task: &'a Task,
    /// Where the task's files are.
    pub root: &'a Path,
    /// The owner's file of standing instructions for loops.
    pub instructions: &'a Path,
    pub style: Style,
    /// The bytes that the whole opening should take.
    pub room: usize,
}

impl Sections<'_> {
    pub fn is_full(&self) -> bool {
        self.style == Style::Full
    }

    pub fn owner_input(&self) -> String {
        let inputs: Vec<_> = self.state.owner_input.iter().collect();
        last(&inputs, OWNER_INPUTS_SHOWN)
            .iter()
            .map(|input| format!("- {}\n", abridged(&input.text, self.room / 4)))
            .collect()
    }

    /// The unfinished stages. `own_stage` is the one that the task carries out.
    pub fn pending(&self, own_stage: Option<&StageId>) -> String {
        let mut text = String::new();
        let total = self.state.stages.unfinished().len();
        if !self.is_full() && total <= 1 {
            return text;
        }
        for stage in self.state.stages.unfinished().take(PENDING_SHOWN) {
            let Stage { id, agent, .. } = &*stage.spec;
            let status = if own_stage == Some(id) {
                "your task"
            } else {
                stage.progress.name()
            };
            let objective = headline(&stage.spec.objective, 100);
            text += &format!("- {id} ({agent}, {status}): {objective}\n");
        }
        if total > PENDING_SHOWN {
            text += &format!("- and {} more\n", total - PENDING_SHOWN);
        }
        text
    }

    /// The idea, the chief's brief and its latest decisions.
    pub fn project(&self) -> String {
        let state = self.state;
        let idea = &state.idea.statement;
        let mut text = String::new();
        let idea_is_the_task = self.task.assignment.objective.trim() == idea.trim()
            || matches!(state.job, Job::Loop(_));
        if !idea_is_the_task {
            text += &format!("The idea: {}\n\n", abridged(idea, self.room / 4));
        }
        if let Some(folder) = &state.settings.git.folder {
            text += &format!(
                "The work is in the folder {folder}/. Paths and commands start from the repository's top.\n\n"
            );
        }
        if !self.is_full() {
            return text;
        }
        if let Some(brief) = &state.brief
            && let Ok(brief) = serde_json::from_str::<serde_json::Value>(brief)
        {
            let on_one_line = abridged(&brief.to_string(), self.room / 12);
            text += &format!("The brief: {on_one_line}\n\n");
        }
        for decision in last(&state.decisions, DECISIONS_SHOWN) {
            text += &format!("Decided: {}\n", headline(decision, 300));
        }
        text
    }

    pub fn memory(&self) -> String {
        if self.state.memory.is_empty() {
            return String::new();
        }
        let memos = Vec::from_iter(self.state.memory.iter().map(|memo| memo.trim_end()));
        format!(
            "Keep to what was decided and said there, unless your task says otherwise. \
             Their work may not be in your files.\n\n{}",
            abridged(&memos.join("\n\n"), self.room / 8)
        )
    }

    /// The change that the owner's feedback is about.
    pub fn sent_back(&self) -> Result<String> {
        let Some(reviewed) = &self.state.sent_back else {
            return Ok(String::new());
        };
        let patch = Repo::open(self.root)?.patch_between(&self.state.base(), reviewed)?;
        Ok(fenced(&abridged(&patch, self.room / 8)))
    }

    /// The project's own subjects, and for a review, the request for the whole change's message.
    pub fn commit_style(&self, is_review: bool, index: &mut Index) -> String {
        let subjects = index.commit_subjects(self.state.base());
        let mut text = String::new();
        if is_review {
            text += "If you accept, word the commit for the whole change, with a `COMMIT:` line and a body below it.\n";
        }
        if !subjects.is_empty() {
            text += "Write subjects as this project does:\n";
        }
        for subject in subjects.iter().take(SUBJECTS_SHOWN) {
            text += &format!("- {}\n", headline(subject, 80));
        }
        text
    }

    pub fn team(&self) -> String {
        if !self.is_full() {
            return String::new();
        }
        let roles = self.state.roster.values();
        roles
            .map(|role| format!("- {}: {}\n", role.name, headline(&role.role, 120)))
            .collect()
    }

    /// The providers that a role may be given, if there is a choice. It follows the team.
    pub fn providers(&self) -> String {
        let providers = &self.state.providers;
        if !self.is_full() || providers.len() <= 1 {
            return String::new();
        }
        format!(
            "\nA role may name its PROVIDER, one of: {}. Leave it out unless the idea asks for \
             one.\n",
            list(providers)
        )
    }

    /// The latest posts that matter to the task. `stage` is the one that it is about.
    pub fn posts(&self, stage: Option<&StageState>) -> String {
        let built = stage
            .filter(|_| self.task.builds())
            .map(|stage| &*stage.spec);
        let latest_first = self.state.blackboard.postings.iter().rev();
        let wanted: Vec<_> = latest_first
            .filter(|posting| self.wants_post(posting, built))
            .take(POSTS_SHOWN)
            .collect();
        let share = self.room / 4 / wanted.len().max(1);
        let mut text = String::new();
        for posting in wanted.into_iter().rev() {
            let post = &posting.post;
            let sourcing = if post.sources.is_empty() {
                "unsourced"
            } else {
                "after reading or running something"
            };
            let kind = &post.draft.kind;
            text += &format!(
                "{kind} by {} in {} ({sourcing}):",
                post.author, post.task.stage
            );
            if let Some(title) = &post.draft.title {
                text += &format!(" {title}");
            }
            text += &format!("\n{}\n\n", abridged(&post.draft.body, share));
        }
        text
    }

    /// A task that builds a stage gets what the stage's `inputs` select. Without any, it gets the
    /// posts of the stage's dependencies, the chief's, and those addressed to its agent.
    fn wants_post(&self, posting: &Posting, built: Option<&Stage>) -> bool {
        let post = &posting.post;
        let kind = &*post.draft.kind;
        let is_to_me = post.draft.to == self.task.assignment.agent;
        if kind == "sources" {
            return is_to_me;
        }
        match built {
            Some(stage) if !stage.inputs.is_empty() => {
                let id = posting.id();
                let mut selectors = stage.inputs.iter();
                selectors.any(|selector| workflow::selects(selector, &id, post))
            }
            _ if kind == "question" || kind == "answer" => false,
            Some(stage) => {
                is_to_me
                    || stage.depends_on.contains(&post.task.stage)
                    || post.author == AgentName::chief()
            }
            None => true,
        }
    }

    /// The diff since the run began.
    pub fn changes(&self) -> Result<String> {
        let Some(baseline) = &self.state.repo_baseline else {
            return Ok(String::new());
        };
        let mut patches = Repo::open(self.root)?.patches_since(&baseline.start.head)?;
        // Short ones first, so that what they leave of their share goes to the long ones.
        patches.sort_by_key(String::len);
        let mut bytes_left = self.room * 2 / 3;
        let mut diff = String::new();
        for (index, patch) in patches.iter().enumerate() {
            let files_left = patches.len() - index;
            let share = (bytes_left / files_left).max(MIN_PATCH_BYTES);
            if share > bytes_left {
                diff += &format!("… and {} more\n", count(files_left, "file"));
                break;
            }
            let shown = abridged(patch, share);
            bytes_left = bytes_left.saturating_sub(shown.len());
            diff += &shown;
        }
        if diff.is_empty() {
            return Ok("No file has changed.".to_owned());
        }
        Ok(fenced(&diff))
    }

    /// What the accepted stages' validations and the gate last said.
    pub fn checks(&self) -> String {
        let latest_first = self.state.stages.all().iter().rev();
        let validated = latest_first.filter(|stage| {
            stage.progress == Progress::Accepted && stage.spec.validation.is_some()
        });
        let mut text = String::new();
        for stage in validated.take(CHECKS_SHOWN) {
            if let Some(ending) = &stage.ending {
                let result = headline(ending.reason(), 300);
                text += &format!("- Stage {}: {result}\n", stage.spec.id);
            }
        }
        for stage in self.state.stages.unfinished().take(CHECKS_SHOWN) {
            if let Some(ending) = stage.ending.as_ref().filter(|_| self.state.proves()) {
                let reason = headline(ending.reason(), 300);
                text += &format!("- Stage {} did not finish: {reason}\n", stage.spec.id);
            }
        }
        if let Some(gate) = &self.state.gate.latest {
            text += &format!("- The gate {}\n", headline(&gate.summary, 300));
            if !gate.output.trim().is_empty() {
                let assessment = self.state.current_assessment();
                if assessment.is_some_and(|latest| !latest.awaiting_release.is_empty()) {
                    text += "This is what it prints with the old tests as they were:\n";
                }
                text += &fenced(&abridged(&gate.output, self.room / 12));
            }
        }
        text
    }
}

/// The last `count` items, or all if there are fewer.
pub fn last<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}
