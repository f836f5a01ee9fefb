//! A task's first message. What is pending leads, and the task comes last, next to the reply.

use anyhow::Result;

use super::index::Index;
use super::kinds::{self, Recipe, Subject};
use super::project_files::ProjectFiles;
use super::sections::Sections;
use crate::events::{AgentName, FileVersion, RelPath};
use crate::kernel::StageState;

/// How many files of earlier work are considered for showing.
const MAX_TOUCHED_FILES: usize = 20;

/// The text, and the versions of the files that it shows.
pub fn opening(
    sections: &Sections<'_>,
    recipe: &Recipe,
    index: &mut Index,
) -> Result<(String, Vec<FileVersion>)> {
    let Sections { state, task, .. } = sections;
    let stage = match &recipe.subject {
        Subject::None => None,
        Subject::OwnStage => state.stages.get(&task.id().stage),
        Subject::OtherStage(id) => state.stages.get(id),
    };
    let own_stage = (recipe.subject == Subject::OwnStage).then_some(&task.id().stage);
    let reviews = recipe.qa_reviews && task.assignment.agent == Some(AgentName::qa());
    let task_text = kinds::task_text(sections, stage);

    let mut files = ProjectFiles::default();
    if sections.is_full() || task.builds() || recipe.compact_has_files {
        // In a review, the diff takes most of the room.
        let room = if reviews {
            sections.room / 6
        } else {
            sections.room * 2 / 3
        };
        let metric = state.settings.metric.command.as_deref().unwrap_or_default();
        let about = format!("{}\n{metric}", subject_words(sections, stage));
        let touched = touched_files(sections, stage);
        files = ProjectFiles::select(index, sections.root, &about, &touched, room, sections.style);
    }
    let mut team = sections.team();
    if recipe.lists_providers {
        team += &sections.providers();
    }
    let map_title = if files.shown.is_empty() {
        "The file tree"
    } else {
        "Other files"
    };

    let mut written = Vec::new();
    let mut add = |title: &str, body: &str| {
        if !body.trim().is_empty() {
            written.push(format!("# {title}\n\n{}", body.trim_end()));
        }
    };
    add(
        "From the owner, which comes before all else",
        &sections.owner_input(),
    );
    if recipe.shows_experiments {
        add(
            "The owner's standing instructions",
            &sections.standing_instructions(),
        );
    }
    add("Pending tasks", &sections.pending(own_stage));
    add("The project", &sections.project());
    if state.proves() && (sections.is_full() || task.builds()) {
        add("Requirements", &sections.requirements());
        add("The old tests", &sections.old_tests());
    }
    add("How this project is worked on", &files.guidance);
    if sections.is_full() {
        add("Earlier runs in this project", &sections.memory());
        if !reviews {
            add(
                "The work that the owner sent back, as it was then",
                &sections.sent_back()?,
            );
        }
    }
    if sections.is_full() && (reviews || task.builds()) {
        add("Commit messages", &sections.commit_style(reviews, index));
    }
    add("The team", &team);
    add(map_title, &files.map);
    add("Files", &files.contents);
    add("The blackboard", &sections.posts(stage));
    if recipe.shows_experiments {
        add("Earlier iterations", &sections.experiments());
        if sections.is_full() {
            add("Changes that were reverted", &sections.reverted_diffs());
        }
        add("What the metric printed", &sections.metric_output());
    }
    if recipe.shows_open_questions {
        add("Open questions", &sections.open_questions());
    }
    if reviews {
        add("The changes", &sections.changes()?);
        add("Checks", &sections.checks());
    }
    add("Your task", &task_text);
    Ok((written.join("\n\n"), files.shown))
}

/// What people and agents have said of the task. clk's own wording would match files by chance.
fn subject_words(sections: &Sections<'_>, stage: Option<&StageState>) -> String {
    let state = sections.state;
    let mut texts = vec![&sections.task.assignment.objective];
    match stage {
        Some(stage) => texts.extend(
            [&stage.spec.objective]
                .into_iter()
                .chain(&stage.spec.validation)
                .chain(&stage.last_failure),
        ),
        None => {
            texts.extend(
                state
                    .proof
                    .requirements
                    .iter()
                    .map(|known| &known.spec.text),
            );
            texts.extend(state.stages.unfinished().map(|stage| &stage.spec.objective));
        }
    }
    if texts.iter().all(|text| text.trim().is_empty()) || state.stages.all().len() <= 1 {
        texts.push(&state.idea.statement);
    }
    let texts = texts
        .into_iter()
        .chain(state.owner_input.iter().map(|input| &input.text));
    texts.map(|text| format!("{text}\n")).collect()
}

/// The files that the task has changed, and those of the work that it builds on: its stage's
/// dependencies, or else all stages, the latest first.
fn touched_files(sections: &Sections<'_>, stage: Option<&StageState>) -> Vec<RelPath> {
    let stages = &sections.state.stages;
    let built_on: Vec<_> = match stage {
        Some(stage) if stage.rework.is_none() => {
            let dependencies = stage.spec.depends_on.iter();
            dependencies.filter_map(|id| stages.get(id)).collect()
        }
        _ => stages.all().iter().rev().collect(),
    };
    let own = sections.task.work.paths();
    let pinned = sections.pinned_paths();
    own.chain(pinned.iter().take(MAX_TOUCHED_FILES / 2))
        .chain(built_on.into_iter().flat_map(|stage| &stage.files))
        .take(MAX_TOUCHED_FILES)
        .cloned()
        .collect()
}
