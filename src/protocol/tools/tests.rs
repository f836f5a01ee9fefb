use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::*;
use crate::events::{Action, Block, FileAction, FileEdit, Finish, ToolCall};
use crate::protocol::reply::parse;

fn call(name: &str, arguments: Value) -> Result<Vec<Action>, String> {
    actions_of(&ToolCall {
        name: name.into(),
        arguments: arguments.to_string().into(),
        ..ToolCall::default()
    })
}

fn on(path: &str, edit: FileEdit) -> Action {
    Action::File(FileAction {
        path: path.into(),
        edit,
    })
}

fn replacing(old: &str, new: &str) -> FileEdit {
    FileEdit::Replace {
        old: old.into(),
        new: new.into(),
    }
}

#[test]
fn every_tool_that_is_offered_is_understood_and_reads_back_from_its_text() {
    for tool in Dialect::VARIANTS.iter().flat_map(|dialect| dialect.tools()) {
        let value = |name: &str| match name {
            "edits" => json!([{ "oldText": "a", "newText": "b" }]),
            "input" => json!("*** Begin Patch\n*** Delete File: a\n*** End Patch"),
            _ => json!("a"),
        };
        let arguments = Map::from_iter(
            tool.required
                .iter()
                .map(|name| (name.to_string(), value(name))),
        );
        let actions = call(tool.name, arguments.into()).unwrap();
        let blocks = parse(&as_blocks(&actions), Finish::Unknown).blocks;
        assert_eq!(blocks, [Block::Action(actions[0].clone())], "{}", tool.name);
    }
}

#[test]
fn a_call_keeps_its_texts_exactly() {
    let (old, new) = ("```\nEOF\nEND_ACTION\n", "\n  NEW:");
    let actions = call(
        "Edit",
        json!({ "file_path": "a.md", "old_string": old, "new_string": new }),
    )
    .unwrap();
    assert_eq!(actions, [on("a.md", replacing(old, new))]);
    let blocks = parse(&as_blocks(&actions), Finish::Complete).blocks;
    assert_eq!(blocks, [Block::Action(actions[0].clone())]);
}

#[test]
fn ranges_folders_and_flags_are_read_in_each_dialects_way() {
    let read = |lines| {
        Ok(vec![Action::Read {
            path: "a".into(),
            lines,
        }])
    };
    assert_eq!(
        call("Read", json!({ "file_path": "a", "offset": 5, "limit": 3 })),
        read(Some((5, 7)))
    );
    assert_eq!(
        call("read_file", json!({ "file_path": "a", "end_line": 9 })),
        read(Some((1, 9)))
    );
    assert_eq!(
        call("read", json!({ "path": "a", "offset": 0, "limit": null })),
        read(None)
    );
    let search = Action::Search {
        pattern: "\"x\"".into(),
        path: Some("src/**/*.rs".into()),
    };
    assert_eq!(
        call(
            "Grep",
            json!({ "pattern": "\"x\"", "path": "src/", "glob": "*.rs" })
        ),
        Ok(vec![search])
    );
    let start = Action::Start {
        command: "cd 'a b' || exit\nserve".into(),
    };
    let arguments = json!({ "command": "serve", "dir_path": "a b", "is_background": true });
    assert_eq!(call("run_shell_command", arguments), Ok(vec![start]));
}

#[test]
fn a_patch_becomes_one_action_for_each_hunk() {
    let input = "*** Begin Patch\n*** Add File: new.py\n+a\n+\n*** Update File: old.py\n*** Move to: moved.py\n\
        @@ def f():\n x\n\n-y\n+z\n@@\n+end\n*** End of File\n*** Delete File: gone.py\n*** End Patch\n";
    let wanted = vec![
        on("new.py", FileEdit::Write("a\n\n".into())),
        on("old.py", replacing("x\n\ny\n", "x\n\nz\n")),
        on("old.py", FileEdit::Append("end\n".into())),
        on(
            "old.py",
            FileEdit::Move {
                to: "moved.py".into(),
            },
        ),
        on("gone.py", FileEdit::Delete),
    ];
    assert_eq!(call("apply_patch", json!({ "input": input })), Ok(wanted));
}

#[test]
fn a_call_that_cannot_be_carried_out_says_why() {
    let patch = |body: &str| json!({ "input": format!("*** Begin Patch\n{body}") });
    for (name, arguments, why) in [
        ("browse", json!({}), "no such tool"),
        ("write", json!("a"), "not a JSON object"),
        (
            "write",
            json!({ "path": "a", "content": 1 }),
            "lacks the text `content`",
        ),
        (
            "apply_patch",
            patch("*** Add File: a\n+half"),
            "`*** End Patch`",
        ),
        (
            "apply_patch",
            patch("*** Add File: a\né\n*** End Patch"),
            "the line `é`",
        ),
        ("apply_patch", patch("*** End Patch"), "changes nothing"),
    ] {
        let fault = call(name, arguments).unwrap_err();
        assert!(fault.contains(why), "{fault}");
    }
}
