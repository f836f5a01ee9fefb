//! The tools that a model is offered, under the names and with the arguments that it knows best.

use serde_json::{Map, Value, json};

use crate::events::Model;

/// A family of models, by the tools that it was trained on.
#[derive(Clone, Copy, Debug, strum::VariantArray)]
pub enum Dialect {
    Claude,
    Codex,
    Gemini,
    Pi,
    /// For any other model.
    Plain,
}

/// One tool, as an API or a program is told of it.
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub(super) required: &'static [&'static str],
    optional: &'static [&'static str],
}

const READ: &str = "Shows a file of the project, or lists a folder. A large file comes with an \
    outline. It also shows a picture, such as a screenshot, and files under $TMPDIR.";
const SEARCH: &str = "Shows the lines of the project's files that match a regular expression.";
const GLOB: &str = "Lists the project's files that match a glob, such as src/**/*.ts.";
const EDIT: &str = "Replaces a passage of a file. The old text must be copied from the file, \
    and occur only once in it.";
const WRITE: &str = "Creates a file, or replaces one that you have read in full.";
const PATCH: &str = "Adds, changes, moves and deletes files, by a patch that begins with \
    `*** Begin Patch`. Each hunk needs enough context to match only once.";
const RUN: &str = "Runs a shell command in the project's folder, with no input, and shows its \
    output. Nothing that it starts outlives it, unless it is run in the background.";
const BLOCKED: Tool = tool(
    "blocked",
    "Gives the task up, and says what stands in the way.",
    &["reason"],
    &[],
);

const CLAUDE: &[Tool] = &[
    tool("Read", READ, &["file_path"], &["offset", "limit"]),
    tool("Grep", SEARCH, &["pattern"], &["path", "glob"]),
    tool("Glob", GLOB, &["pattern"], &["path"]),
    tool(
        "Edit",
        EDIT,
        &["file_path", "old_string", "new_string"],
        &[],
    ),
    tool("Write", WRITE, &["file_path", "content"], &[]),
    tool("Bash", RUN, &["command"], &["run_in_background"]),
    BLOCKED,
];
const CODEX: &[Tool] = &[
    tool("read_file", READ, &["file_path"], &["offset", "limit"]),
    tool("grep_files", SEARCH, &["pattern"], &["path", "include"]),
    tool("apply_patch", PATCH, &["input"], &[]),
    tool(
        "shell_command",
        RUN,
        &["command"],
        &["workdir", "run_in_background"],
    ),
    BLOCKED,
];
const GEMINI: &[Tool] = &[
    tool(
        "read_file",
        READ,
        &["file_path"],
        &["start_line", "end_line"],
    ),
    tool(
        "grep_search",
        SEARCH,
        &["pattern"],
        &["dir_path", "include_pattern"],
    ),
    tool("glob", GLOB, &["pattern"], &["dir_path"]),
    tool(
        "replace",
        EDIT,
        &["file_path", "old_string", "new_string"],
        &[],
    ),
    tool("write_file", WRITE, &["file_path", "content"], &[]),
    tool(
        "run_shell_command",
        RUN,
        &["command"],
        &["dir_path", "is_background"],
    ),
    BLOCKED,
];
const PI: &[Tool] = &[
    tool("read", READ, &["path"], &["offset", "limit"]),
    tool("grep", SEARCH, &["pattern"], &["path", "glob"]),
    tool("edit", EDIT, &["path", "edits"], &[]),
    tool("write", WRITE, &["path", "content"], &[]),
    tool("bash", RUN, &["command"], &["run_in_background"]),
    BLOCKED,
];
const PLAIN: &[Tool] = &[
    tool("read", READ, &["path"], &["offset", "limit"]),
    tool("grep", SEARCH, &["pattern"], &["path"]),
    tool("edit", EDIT, &["path", "old_string", "new_string"], &[]),
    tool("write", WRITE, &["path", "content"], &[]),
    tool("bash", RUN, &["command"], &["run_in_background"]),
    BLOCKED,
];

const fn tool(
    name: &'static str,
    description: &'static str,
    required: &'static [&'static str],
    optional: &'static [&'static str],
) -> Tool {
    Tool {
        name,
        description,
        required,
        optional,
    }
}

impl Dialect {
    /// None for a model that writes ACTION blocks.
    pub fn tools_for(self, model: &Model) -> &'static [Tool] {
        if model.acting.is_text() {
            &[]
        } else {
            self.tools()
        }
    }
    pub fn tools(self) -> &'static [Tool] {
        match self {
            Self::Claude => CLAUDE,
            Self::Codex => CODEX,
            Self::Gemini => GEMINI,
            Self::Pi => PI,
            Self::Plain => PLAIN,
        }
    }
}

impl Tool {
    /// The JSON Schema of its arguments, in the subset that every API takes.
    pub fn parameters(&self) -> Map<String, Value> {
        object(self.required, self.optional)
    }

    /// As most APIs want a function described.
    pub fn declaration(&self) -> Value {
        json!({ "name": self.name, "description": self.description, "parameters": self.parameters() })
    }
}

fn object(required: &[&str], optional: &[&str]) -> Map<String, Value> {
    let names = required.iter().chain(optional);
    let properties = Map::from_iter(names.map(|name| (name.to_string(), schema_of(name))));
    Map::from_iter([
        ("type".to_owned(), json!("object")),
        ("properties".to_owned(), json!(properties)),
        ("required".to_owned(), json!(required)),
    ])
}

fn schema_of(argument: &str) -> Value {
    let (kind, description) = match argument {
        "edits" => return json!({ "type": "array", "items": object(&["oldText", "newText"], &[]) }),
        "path" | "file_path" | "dir_path" | "workdir" => {
            ("string", "Relative to the project's folder")
        }
        "glob" | "include" | "include_pattern" => ("string", "Only files that match this glob"),
        "offset" | "start_line" => ("integer", "The first line, counted from 1"),
        "end_line" => ("integer", "The last line"),
        "limit" => ("integer", "How many lines"),
        "run_in_background" | "is_background" => {
            ("boolean", "For a server that later commands need")
        }
        _ => return json!({ "type": "string" }),
    };
    json!({ "type": kind, "description": description })
}
