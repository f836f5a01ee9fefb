//! Actions as ACTION blocks: the form in which people, and models without tools, read a call.

use crate::events::{Action, FileAction, FileEdit};

pub fn as_blocks(actions: &[Action]) -> String {
    let blocks = actions
        .iter()
        .map(|action| format!("\nACTION: {}END_ACTION\n", kind_and_fields(action)));
    blocks.collect()
}

fn kind_and_fields(action: &Action) -> String {
    match action {
        Action::File(action) => of_file(action),
        Action::Run { command } => format!("run\n{}", body("CMD", command)),
        Action::Start { command } => format!("start\n{}", body("CMD", command)),
        Action::Read { path, lines } => {
            let lines = lines.map(|(first, last)| field("LINES", &format!("{first}-{last}")));
            format!("read\n{}{}", field("PATH", path), lines.unwrap_or_default())
        }
        Action::Search { pattern, path } => {
            let path = path.as_ref().map(|path| field("PATH", path));
            format!(
                "search\n{}{}",
                field("PATTERN", pattern),
                path.unwrap_or_default()
            )
        }
        Action::Done { reason } => format!("done\n{}", field("REASON", reason)),
        Action::Blocked { reason } => format!("blocked\n{}", field("REASON", reason)),
    }
}

fn of_file(FileAction { path, edit }: &FileAction) -> String {
    // A file's last newline is implied. An edit's is part of what it replaces.
    let content = |text: &str| body("CONTENT", text.strip_suffix('\n').unwrap_or(text));
    let (kind, rest) = match edit {
        FileEdit::Write(text) => ("write", content(text)),
        FileEdit::Append(text) => ("append", content(text)),
        FileEdit::Replace { old, new } => ("edit", body("OLD", old) + &body("NEW", new)),
        FileEdit::Delete => ("delete", String::new()),
        FileEdit::Move { to } => ("move", field("TO", to)),
    };
    format!("{kind}\n{}{rest}", field("PATH", path))
}

fn field(name: &str, text: &str) -> String {
    format!("{name}: {}\n", text.replace(['\n', '\r'], " "))
}

/// In a heredoc, so that no line of it can pass for a marker.
fn body(name: &str, text: &str) -> String {
    let mut tag = "EOF".to_owned();
    while text.contains(&tag) {
        tag.push('_');
    }
    if text.is_empty() {
        return format!("{name}: <<{tag}\n{tag}\n");
    }
    format!("{name}: <<{tag}\n{text}\n{tag}\n")
}
