//! Puts the parts of a prompt together, and shares out the model's context among them.

use std::mem;
use std::path::Path;

use anyhow::Result;

use super::closing::closing;
use super::conversation;
use super::history::history;
use super::index::Index;
use super::kinds::Recipe;
use super::opening::opening;
use super::sections::Sections;
use super::system::system_message;
use super::texts::{self, Style};
use crate::events::{Acting, FileVersion, Message, Model, Prompt, Purpose, Speaker, Text};
use crate::kernel::{State, Task};

/// However large the context, a prompt stops here: every turn pays for it again.
const MAX_PROMPT_BYTES: usize = 360_000;
const MAX_OPENING_BYTES: usize = 90_000;
/// However small the context, the task and its turns get this much.
const MIN_ROOM_BYTES: usize = 1500;

/// The prompt for `task`'s next turn. `root` is where the task's files are, and `instructions` the
/// owner's file for loops.
pub fn compose(
    state: &State,
    task: &Task,
    mut model: Model,
    root: &Path,
    instructions: &Path,
    index: &mut Index,
) -> Result<Prompt> {
    let recipe = Recipe::of(task.purpose());
    // A small model is best at copying an example, and such work needs no tools.
    if model.is_small() && !recipe.compact_has_protocol {
        model.acting = Acting::Text;
    }
    let style = if model.is_small() || task.prompting.shrinks > 0 {
        Style::Compact
    } else {
        Style::Full
    };
    let composer = Composer {
        state,
        task,
        root,
        instructions,
        recipe,
        style,
        model,
    };
    if composer.model.acting.is_text() {
        composer.for_blocks(index)
    } else {
        composer.for_tools(index)
    }
}

struct Composer<'a> {
    state: &'a State,
    task: &'a Task,
    root: &'a Path,
    instructions: &'a Path,
    recipe: Recipe,
    style: Style,
    model: Model,
}

impl Composer<'_> {
    fn for_blocks(self, index: &mut Index) -> Result<Prompt> {
        let Self { state, task, .. } = self;
        let mut messages = vec![Message::new(Speaker::System, self.system())];
        messages.extend(self.examples());
        let room = self.room_after(&messages);

        let mut closing = self.closing();
        let earlier_opening = &task.prompting.opening;
        let (opening, shown) = match earlier_opening {
            Some(opening) => (opening.clone(), Vec::new()),
            None => {
                let (mut text, shown) = self.opening(room, index)?;
                // Such a closing is only the time at which the task began, which stays true.
                if task.history.is_empty() && !state.exchanges.is_nudged(&task.assignment.exchange)
                {
                    text += &mem::take(&mut closing);
                }
                (Text::from(text), shown)
            }
        };
        messages.push(Message::new(Speaker::User, opening.clone()));

        // A small model copies its own failed replies, so it gets only the earlier opening, which shows
        // the files as they were before the mistake.
        let afresh = self.model.is_small() && earlier_opening.is_some() && task.is_in_a_rut();
        let mut cut = Vec::from_iter(task.quoted.keys().cloned());
        if afresh {
            closing = format!("\n\n{}", texts::AFRESH.trim());
        } else {
            let history = history(
                task,
                room.saturating_sub(opening.len()).max(room / 4),
                self.style,
            );
            messages.extend(history.messages);
            cut = history.cut;
            if let Some(results) = history.without_reply {
                closing = format!("\n\n# Where you had got to\n\n{results}{closing}");
            }
        }
        Ok(Prompt {
            messages,
            opening,
            shown,
            cut,
            model: self.model,
            afresh,
            closing: closing.into(),
        })
    }

    fn for_tools(self, index: &mut Index) -> Result<Prompt> {
        let closing = self.closing();
        let whole_room = self.room_after(&[]);
        if let Some(prompt) = conversation::continued(self.task, &self.model, &closing, whole_room)
        {
            return Ok(prompt);
        }

        let mut system = self.system();
        // A stage's examples teach only ACTION blocks. The others show what a last reply must hold.
        if *self.task.purpose() != Purpose::Stage {
            system += &texts::quoted_examples(&self.examples());
        }
        let mut messages = vec![Message::new(Speaker::System, system)];
        let room = self.room_after(&messages);
        let (opening, shown) = self.opening(room, index)?;
        let facts = conversation::facts(self.task, room / 3);
        let images = self.task.history.last().map(|turn| turn.images.clone());
        messages.push(Message {
            images: images.unwrap_or_default(),
            ..Message::new(Speaker::User, format!("{opening}{facts}{closing}"))
        });
        Ok(Prompt {
            messages,
            opening: opening.into(),
            shown,
            cut: conversation::lost_from_view(self.task, room / 3),
            model: self.model,
            afresh: false,
            closing: Text::default(),
        })
    }

    fn system(&self) -> String {
        system_message(
            self.state,
            self.task,
            &self.recipe,
            self.style,
            self.model.acting,
            self.root,
        )
    }

    fn opening(&self, room: usize, index: &mut Index) -> Result<(String, Vec<FileVersion>)> {
        let sections = Sections {
            state: self.state,
            task: self.task,
            root: self.root,
            instructions: self.instructions,
            style: self.style,
            room: (room / 2).min(MAX_OPENING_BYTES),
        };
        opening(&sections, &self.recipe, index)
    }

    fn closing(&self) -> String {
        closing(self.state, self.task, self.style, self.model.acting)
    }

    /// From the second overflow of the context on, each one costs an example and its reply.
    fn examples(&self) -> Vec<Message> {
        let file = texts::examples_for(self.recipe.examples.get(self.style), self.state.proves());
        let mut examples = texts::example_messages(&file);
        let dropped = 2 * self.task.prompting.shrinks.saturating_sub(1) as usize;
        examples.truncate(examples.len().saturating_sub(dropped));
        examples
    }

    /// The bytes that are left for the opening and the turns. Each overflow leaves a quarter of them.
    fn room_after(&self, fixed: &[Message]) -> usize {
        let model = &self.model;
        let input_tokens = model.context_tokens.saturating_sub(model.max_output_tokens);
        let window = (input_tokens * Prompt::BYTES_PER_TOKEN) as usize;
        let usable = match model.acting {
            Acting::ProgramCalls => window,
            Acting::Text | Acting::ApiCalls => window.min(MAX_PROMPT_BYTES) * 9 / 10,
        };
        let taken: usize = fixed.iter().map(|message| message.content.len()).sum();
        let room = usable.saturating_sub(taken) >> (2 * self.task.prompting.shrinks);
        room.max(MIN_ROOM_BYTES)
    }
}
