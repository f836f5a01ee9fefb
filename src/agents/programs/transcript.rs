//! A prompt as the two texts that a program takes: a system prompt and one message.

use crate::agents::provider::messages_with_closing;
use crate::events::{Prompt, Speaker};

/// It comes first, so that no prompt begins with `/` and is taken for a command.
const INTRODUCTION: &str = "Here is a conversation, turn by turn. The assistant's turns are yours.";
const INSTRUCTION: &str =
    "Write the assistant's next turn, in answer to the last user turn. Leave out the turn tags.";

const NO_TOOLS: &str = "Call no tools. Your working folder is empty and is not the project: \
    the text of your reply is the only way to read, change or run anything.";
const NATIVE_TOOLS: &str = "Your working folder is the project. You may read and edit its files \
    directly with your own tools; do not repeat such an edit in your reply. Leave .git and .clk \
    alone. For everything else, commands included, use the blocks described above.";

const CLKS_TOOLS: &str = "Use only the tools that clk serves. They work on the project. Your own \
    working folder is empty, and any other tool of yours is refused.";
const TASK_INTRODUCTION: &str = "Here is your task, and any turns that you have taken on it. \
    Calls that you made in those are shown as ACTION blocks, and have been carried out.";
const TASK_INSTRUCTION: &str = "Go on from the last user turn, with your tools.";

/// The system messages, and then what the program may do with its own tools.
pub fn system(prompt: &Prompt) -> String {
    let mut parts = Vec::new();
    for message in &prompt.messages {
        if message.role == Speaker::System {
            parts.push(&*message.content);
        }
    }
    parts.push(if prompt.model.native_tools {
        NATIVE_TOOLS
    } else if prompt.model.acting.is_text() {
        NO_TOOLS
    } else {
        CLKS_TOOLS
    });
    parts.join("\n\n")
}

/// All other messages and the closing, each message between tags.
pub fn conversation(prompt: &Prompt) -> String {
    let messages = messages_with_closing(prompt);
    // A tag that no message holds, so that none can close its turn or forge another.
    let mut tag = "turn".to_owned();
    let is_taken = |tag: &str| {
        let end = format!("</{tag}>");
        messages
            .iter()
            .any(|message| message.as_text().contains(&end))
    };
    while is_taken(&tag) {
        tag.push('_');
    }

    let (introduction, instruction) = if prompt.model.acting.is_text() {
        (INTRODUCTION, INSTRUCTION)
    } else {
        (TASK_INTRODUCTION, TASK_INSTRUCTION)
    };
    let mut text = format!("{introduction}\n\n");
    for message in &messages {
        let speaker = match message.role {
            Speaker::System => continue,
            Speaker::User => "user",
            Speaker::Assistant => "assistant",
        };
        let content = message.as_text();
        text += &format!("<{tag} of=\"{speaker}\">\n{content}\n</{tag}>\n\n");
    }
    text + instruction + "\n"
}
