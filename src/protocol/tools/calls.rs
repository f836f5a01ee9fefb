//! From a call of a tool to actions. Any dialect's names are understood, whichever was offered.

use serde_json::Value;

use super::patch;
use crate::events::{Action, FileAction, FileEdit, Text, ToolCall};
use crate::text::headline;

const PATH: &[&str] = &["path", "file_path", "file", "dir_path"];
const OLD: &[&str] = &["old_string", "oldText", "old_str", "old"];
const NEW: &[&str] = &["new_string", "newText", "new_str", "new"];

/// The error tells the model what is wrong with its call.
pub fn actions_of(call: &ToolCall) -> Result<Vec<Action>, String> {
    let meaning = match serde_json::from_str(&call.arguments) {
        Ok(object @ Value::Object(_)) => meaning(&call.name.to_lowercase(), &Arguments(&object)),
        _ => Err("its arguments are not a JSON object".to_owned()),
    };
    meaning.map_err(|why| {
        format!(
            "The call of `{}` is unusable: {why}.",
            headline(&call.name, 60)
        )
    })
}

fn meaning(tool: &str, arguments: &Arguments) -> Result<Vec<Action>, String> {
    let reason = || arguments.optional(&["reason"]).unwrap_or_default().into();
    let action = match tool.trim_end_matches("_file") {
        "read" => Action::Read {
            path: arguments.text(PATH)?,
            lines: arguments.lines(),
        },
        "glob" => Action::Read {
            path: arguments.glob(&arguments.text(&["pattern"])?),
            lines: None,
        },
        "grep" | "grep_files" | "grep_search" | "search" => search(arguments)?,
        "bash" | "shell" | "shell_command" | "run" | "run_command" | "run_shell_command" => {
            run(arguments)?
        }
        "write" => arguments.on_file(FileEdit::Write(arguments.content()?))?,
        "append" => arguments.on_file(FileEdit::Append(arguments.content()?))?,
        "delete" => arguments.on_file(FileEdit::Delete)?,
        "move" => arguments.on_file(FileEdit::Move {
            to: arguments.text(&["to"])?,
        })?,
        "edit" | "replace" | "str_replace" => return edits(arguments),
        "apply_patch" => return patch::actions(&arguments.text(&["input", "patch"])?),
        "done" => Action::Done { reason: reason() },
        "blocked" => Action::Blocked { reason: reason() },
        _ => return Err("there is no such tool".to_owned()),
    };
    Ok(vec![action])
}

fn search(arguments: &Arguments) -> Result<Action, String> {
    let path = match arguments.optional(&["glob", "include", "include_pattern"]) {
        Some(glob) if glob.contains('/') => Some(arguments.glob(glob)),
        Some(glob) => Some(arguments.glob(&format!("**/{glob}"))),
        None => arguments.optional(PATH).map(Text::from),
    };
    Ok(Action::Search {
        pattern: arguments.text(&["pattern"])?,
        path,
    })
}

fn run(arguments: &Arguments) -> Result<Action, String> {
    let mut command = arguments.text(&["command", "cmd"])?;
    if let Some(folder) = arguments
        .optional(&["workdir", "dir_path"])
        .filter(|folder| *folder != ".")
    {
        let folder = shlex::try_quote(folder).map_err(|error| error.to_string())?;
        command = format!("cd {folder} || exit\n{command}").into();
    }
    let flags = ["run_in_background", "is_background"];
    if flags.iter().any(|flag| arguments.0[flag] == true) {
        Ok(Action::Start { command })
    } else {
        Ok(Action::Run { command })
    }
}

fn edits(arguments: &Arguments) -> Result<Vec<Action>, String> {
    let pairs = match arguments.0["edits"].as_array() {
        Some(pairs) if !pairs.is_empty() => pairs,
        _ => std::slice::from_ref(arguments.0),
    };
    let mut actions = Vec::new();
    for pair in pairs.iter().map(Arguments) {
        let (old, new) = (pair.text(OLD)?, pair.text(NEW)?);
        actions.push(arguments.on_file(FileEdit::Replace { old, new })?);
    }
    Ok(actions)
}

/// A JSON object. Each getter takes all the names under which models give one argument.
struct Arguments<'a>(&'a Value);

impl<'a> Arguments<'a> {
    /// Models fill in an empty text for an argument that they mean to leave out.
    fn optional(&self, names: &[&str]) -> Option<&'a str> {
        let mut given = names.iter().filter_map(|name| self.0[name].as_str());
        given.find(|text| !text.is_empty())
    }

    fn text(&self, names: &[&str]) -> Result<Text, String> {
        match names.iter().find_map(|name| self.0[name].as_str()) {
            Some(text) => Ok(text.replace("\r\n", "\n").into()),
            None => Err(format!("it lacks the text `{}`", names[0])),
        }
    }

    fn content(&self) -> Result<Text, String> {
        let content = self.text(&["content", "contents"])?;
        let is_whole = content.is_empty() || content.ends_with('\n');
        Ok(if is_whole {
            content
        } else {
            format!("{content}\n").into()
        })
    }

    fn number(&self, name: &str) -> Option<u32> {
        let number = self.0[name].as_u64().filter(|number| *number > 0)?;
        Some(u32::try_from(number).unwrap_or(u32::MAX))
    }

    fn lines(&self) -> Option<(u32, u32)> {
        let first = self
            .number("offset")
            .or(self.number("start_line"))
            .unwrap_or(1);
        let by_count = self
            .number("limit")
            .map(|count| first.saturating_add(count - 1));
        let last = by_count.or(self.number("end_line")).unwrap_or(u32::MAX);
        Some((first, last.max(first))).filter(|range| *range != (1, u32::MAX))
    }

    /// `pattern` under the folder that the call names, if it names one.
    fn glob(&self, pattern: &str) -> Text {
        match self.optional(PATH) {
            Some(folder) => format!("{}/{pattern}", folder.trim_end_matches('/')).into(),
            None => pattern.into(),
        }
    }

    fn on_file(&self, edit: FileEdit) -> Result<Action, String> {
        Ok(Action::File(FileAction {
            path: self.text(PATH)?,
            edit,
        }))
    }
}
