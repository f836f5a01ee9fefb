//! A model that was trained on tools may call one though none was offered. Such calls become ACTION
//! blocks, so that the parser carries them out or tells the model what is wrong with them.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

/// The calls of one reply, by their place in it.
#[derive(Default)]
pub struct ToolCalls(BTreeMap<usize, ToolCall>);

#[derive(Default)]
struct ToolCall {
    name: String,
    /// A JSON object.
    arguments: String,
}

impl ToolCalls {
    /// A stream brings each call in pieces.
    pub fn add(&mut self, index: usize, name: &str, arguments: &str) {
        let call = self.0.entry(index).or_default();
        call.name += name;
        call.arguments += arguments;
    }

    pub fn as_actions(&self) -> String {
        self.0.values().map(ToolCall::as_action).collect()
    }
}

impl ToolCall {
    fn as_action(&self) -> String {
        let arguments: Map<String, Value> =
            serde_json::from_str(&self.arguments).unwrap_or_default();
        let mut block = format!("\nACTION: {}\n", kind_of(&self.name));
        for (name, value) in &arguments {
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned);
            match field_of(name) {
                // A line of the file could otherwise pass for a marker, or a fence be taken off.
                Some(field @ ("CONTENT" | "OLD" | "NEW" | "CMD")) => block += &exact(field, &text),
                Some(field) => block += &format!("{field}: {}\n", text.replace(['\n', '\r'], " ")),
                None => {}
            }
        }
        block + "END_ACTION\n"
    }
}

fn kind_of(tool: &str) -> String {
    let name: String = tool
        .chars()
        .filter(|c| c.is_ascii_alphanumeric() || *c == '_')
        .collect();
    let name = name.to_lowercase();
    let kind = match name.trim_end_matches("_file") {
        "bash" | "shell" | "run_command" | "run_shell_command" => "run",
        "grep" => "search",
        "replace" | "str_replace" => "edit",
        "" => "unnamed",
        kind => kind,
    };
    kind.to_owned()
}

fn field_of(argument: &str) -> Option<&'static str> {
    Some(match &*argument.to_lowercase() {
        "path" | "file" | "file_path" => "PATH",
        "content" | "contents" => "CONTENT",
        "old" | "old_str" | "old_string" => "OLD",
        "new" | "new_str" | "new_string" => "NEW",
        "cmd" | "command" => "CMD",
        "pattern" => "PATTERN",
        "lines" => "LINES",
        "reason" => "REASON",
        "to" => "TO",
        _ => return None,
    })
}

fn exact(field: &str, text: &str) -> String {
    let mut tag = "EOF".to_owned();
    while text.contains(&tag) {
        tag.push('_');
    }
    // A file's last newline is implied. An edit's is part of what it replaces.
    let text = if field == "CONTENT" {
        text.strip_suffix('\n').unwrap_or(text)
    } else {
        text
    };
    if text.is_empty() {
        return format!("{field}: <<{tag}\n{tag}\n");
    }
    format!("{field}: <<{tag}\n{text}\n{tag}\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::events::{Action, Block, FileAction, FileEdit, Finish};
    use crate::protocol::reply::{Parsed, parse};

    fn parsed(name: &str, arguments: &str) -> Parsed {
        let mut calls = ToolCalls::default();
        let (head, tail) = arguments.split_at(arguments.len() / 2);
        calls.add(0, name, head);
        calls.add(0, "", tail);
        parse(&calls.as_actions(), Finish::Complete)
    }

    #[test]
    fn a_call_keeps_its_texts_exactly() {
        let (old, new) = ("```\nEOF\nEND_ACTION\n", "\n  NEW:");
        let arguments = json!({"file_path": "a.md", "old_string": old, "new_string": new});
        let edit = FileEdit::Replace {
            old: old.into(),
            new: new.into(),
        };
        let action = Action::File(FileAction {
            path: "a.md".into(),
            edit,
        });
        assert_eq!(
            parsed("Edit", &arguments.to_string()).blocks,
            [Block::Action(action)]
        );
    }

    #[test]
    fn one_that_cannot_be_carried_out_is_a_fault() {
        assert!(parsed("browse", "{}").faults[0].contains("is not an action"));
        assert!(
            parsed("write_file", r#"{"path": "a", "content": "ha"#).faults[0].contains("has no")
        );
    }
}
