//! The tree search: which earlier attempt an iteration starts from, and which attempts are no news.

use crate::events::settings::Search;
use crate::events::{Change, Digest, File, RelPath, TaskId};
use crate::kernel::run::{Experiment, State};
use crate::kernel::task::{ChangeSet, Task};
use crate::pattern::regex;

/// Where an iteration could start. `None` is the tree that the search began on.
struct Node<'a> {
    attempt: Option<&'a Experiment>,
    value: f64,
    /// How often an iteration has started there, or anywhere that measures the same.
    tries: usize,
}

/// A start for each of the next iteration's candidates. `None` is the work that stands.
///
/// A better rank gives an attempt more turns, and each turn that it has had makes room for others.
pub fn choose_starts(state: &State, candidates: usize) -> Vec<Option<TaskId>> {
    let mut nodes = nodes(state);
    let mut starts = Vec::new();
    for _ in 0..candidates {
        let priority = |rank: usize, node: &Node| {
            // One that has just beaten its own start may be on the way up another hill.
            let is_climbing = node.tries < 2 && node.attempt.is_some_and(|tried| tried.is_progress);
            let rank = if is_climbing { 0 } else { rank };
            (1 + rank) * (1 + node.tries).pow(2)
        };
        let ranked = nodes.iter_mut().enumerate();
        let chosen = ranked.min_by_key(|(rank, node)| priority(*rank, node));
        starts.push(chosen.and_then(|(_, node)| {
            node.tries += 1;
            Some(node.attempt?.task.clone())
        }));
    }
    starts
}

/// The best first.
fn nodes(state: &State) -> Vec<Node<'_>> {
    if state.settings.loops.search == Search::Climb {
        return Vec::new();
    }
    let attempts = state.refinement.comparable();
    let measured = attempts
        .iter()
        .filter_map(|tried| Some((Some(tried), tried.metric?)));
    let has_kept = attempts.iter().any(Experiment::is_kept);
    let root = state.refinement.best().filter(|_| !has_kept);
    let mut nodes = Vec::new();
    for (attempt, value) in root.map(|value| (None, value)).into_iter().chain(measured) {
        let children = attempts
            .iter()
            .filter(|child| child.parent_metric == Some(value));
        let tries = children.count();
        nodes.push(Node {
            attempt,
            value,
            tries,
        });
    }
    let metric = &state.settings.metric;
    let cost = |node: &Node| metric.gain(node.value, 0.0);
    nodes.sort_by(|one, other| cost(one).total_cmp(&cost(other)));
    nodes
}

/// The attempt that the task started from, unless that was the work that stood.
pub fn start_of<'a>(state: &'a State, task: &Task) -> Option<&'a Experiment> {
    let start = task.assignment.start_from.as_ref()?;
    let mut attempts = state.refinement.comparable().iter();
    attempts.rfind(|tried| tried.task == *start)
}

/// What turns the work that stands into the attempt that the task starts from.
pub fn changes_to_start(state: &State, task: &Task) -> Vec<Change> {
    let Some(start) = start_of(state, task) else {
        return Vec::new();
    };
    let mut changes = files_that_stood(state, task).reversed();
    changes.add(&start.files.to_vec());
    changes.to_vec()
}

/// How the task's work differs from the tree that the search began on. Only a tree search needs it.
pub fn files_of(state: &State, task: &Task) -> ChangeSet {
    if state.settings.loops.search == Search::Climb {
        return ChangeSet::default();
    }
    let mut files = files_that_stood(state, task);
    files.add(&task.set_aside);
    files.add(&task.work.to_vec());
    files
}

fn files_that_stood(state: &State, task: &Task) -> ChangeSet {
    let mut attempts = state.refinement.comparable().iter();
    let stood = attempts.rfind(|tried| tried.is_kept() && tried.ended_at < task.start.seq);
    stood
        .map(|kept| ChangeSet::clone(&kept.files))
        .unwrap_or_default()
}

/// Says which tree the task's work repeats, if that has been measured already.
pub fn find_twin(state: &State, task: &Task) -> Option<String> {
    if state.settings.loops.search == Search::Climb || state.settings.metric.command.is_none() {
        return None;
    }
    let own = likeness(&files_of(state, task));
    if own == likeness(&ChangeSet::default()) {
        return Some("the tree that the search began on".to_owned());
    }
    let mut attempts = state.refinement.comparable().iter();
    let twin = attempts.find(|tried| tried.likeness == own && tried.metric.is_some())?;
    Some(format!("attempt {}", twin.label()))
}

/// The same for changes that differ only in spacing, blank lines and lines of comment. Any other
/// difference may matter, however small: a single digit does.
pub fn likeness(files: &ChangeSet) -> Digest {
    let mut marks = String::new();
    for change in files.iter() {
        let after = gist(&change.path, &change.after);
        if after != gist(&change.path, &change.before) {
            marks += &format!("{} {after:?}\n", change.path);
        }
    }
    Digest::of(marks)
}

fn gist(path: &RelPath, file: &Option<File>) -> Option<Digest> {
    let file = file.as_ref()?;
    let (Ok(text), Some(comment)) = (str::from_utf8(&file.content), comment_mark(path)) else {
        return Some(file.digest());
    };
    let mut gist = format!("{:?}", file.mode);
    for line in text.lines() {
        let code = line.trim();
        if code.is_empty() || code.starts_with(comment) {
            continue;
        }
        // In some languages the indentation has a meaning, and in a string every space has.
        let indentation = line.len() - line.trim_start().len();
        let words = regex!(r#"["'`].*|[^\s"'`]+"#).find_iter(code);
        let words = Vec::from_iter(words.map(|word| word.as_str()));
        gist += &format!("\n{indentation} {}", words.join(" "));
    }
    Some(Digest::of(gist))
}

/// What begins a line of comment. In a file of any other kind, every byte may matter.
fn comment_mark(path: &RelPath) -> Option<&'static str> {
    match path.rsplit_once('.')?.1 {
        "py" | "rb" | "sh" | "pl" | "r" | "jl" | "toml" | "yaml" | "yml" => Some("# "),
        "rs" | "go" | "c" | "h" | "cc" | "cpp" | "hpp" | "cs" | "java" | "kt" | "swift" | "js"
        | "jsx" | "ts" | "tsx" => Some("// "),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::FileMode;

    fn are_alike(path: &str, one: &str, other: &str) -> bool {
        let [one, other] = [one, other].map(|text| {
            let (mode, content) = (FileMode::Regular, text.as_bytes().into());
            gist(&RelPath::new(path), &Some(File { mode, content }))
        });
        one == other
    }

    #[test]
    fn only_what_cannot_matter_is_passed_over() {
        assert!(are_alike("a.py", "a = 'b'\n", "# Why\r\n\na  =  'b'"));
        assert!(are_alike("a.rs", "a();\n", "// Why\na();\n"));
        assert!(!are_alike("a.py", "(a\n  // 1)", "(a\n  // 50)"));
        assert!(!are_alike("a.c", "# define A 1", "# define A 2"));
        assert!(!are_alike("a.go", "//go:noinline\nf()", "f()"));
        assert!(!are_alike("a.py", "len('a  b')", "len('a b')"));
        assert!(!are_alike("prompt.md", "# Be brief", "# Be exact"));
    }
}
