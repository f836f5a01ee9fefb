//! What tools generate and nobody means to commit, whether or not a `.gitignore` says so.

use std::borrow::Cow;
use std::path::Path;

use crate::events::RelPath;
use crate::workspace::{files, paths};

/// In the syntax of `.gitignore`, as far as [`is_generated`] reads it.
const RULES: [&str; 16] = [
    "/target/",
    "node_modules/",
    "__pycache__/",
    ".venv/",
    "venv/",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".tox/",
    "*.egg-info/",
    "*.pyc",
    ".coverage",
    ".DS_Store",
    ".env",
    ".env.local",
    files::TEMPORARY,
];

/// Tools that leave one of these in a folder can make all of it again.
const FOLDER_MARKS: [&str; 3] = ["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];

/// What these names stand for is a build's output, if git ignores them.
const BUILD_NAMES: [&str; 13] = [
    "target",
    "build",
    "dist",
    "obj",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".gradle",
    ".cache",
    ".parcel-cache",
    ".turbo",
    "coverage",
    "htmlcov",
];
const BUILD_ENDINGS: [&str; 3] = [".o", ".class", ".tsbuildinfo"];

/// What a test run writes beside its results, and belongs in the commit all the same.
const LOCK_FILES: [&str; 8] = [
    "Cargo.lock",
    "package-lock.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "go.sum",
    "uv.lock",
    "poetry.lock",
    "Gemfile.lock",
];

pub fn is_lock_file(path: &RelPath) -> bool {
    LOCK_FILES.contains(&path.file_name())
}

/// Whether a committed file is, by its name, a tool's work that nobody reads.
pub fn is_written_by_tool(path: &RelPath) -> bool {
    let endings = [
        ".lock",
        "-lock.json",
        ".min.js",
        ".min.css",
        ".js.map",
        ".pb.go",
        "_pb2.py",
    ];
    is_lock_file(path) || endings.iter().any(|ending| path.ends_with(ending))
}

/// Whether an item that is not committed is a tool's, and no loss. `has` looks for a name in it.
pub fn can_be_made_again(path: &Path, is_ignored: bool, has: impl Fn(&str) -> bool) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // The rules keep a file of keys out of commits, but only its owner can write it.
    let is_by_rule = is_generated(&name, path.iter().count()) && !name.starts_with(".env");
    let is_build =
        BUILD_NAMES.contains(&&*name) || BUILD_ENDINGS.iter().any(|end| name.ends_with(end));
    let is_marked = || FOLDER_MARKS.iter().any(|mark| has(mark));
    // A repository is somebody's work, even if it has been built in.
    (is_by_rule || (is_ignored && is_build) || is_marked()) && !has(".git")
}

/// Whether the path is in an installed package, and is no cache of one.
pub fn is_installed(path: &Path) -> bool {
    let names: Vec<_> = path.iter().map(|name| name.to_string_lossy()).collect();
    let holds_packages = |name: &Cow<str>| name == "node_modules" || name == "site-packages";
    let is_cache =
        |name: &Cow<str>| name == "__pycache__" || (name.starts_with('.') && name != ".pnpm");
    let inside = names
        .iter()
        .position(holds_packages)
        .map(|at| &names[at + 1..]);
    inside.is_some_and(|inside| !inside.is_empty() && !inside.iter().any(is_cache))
}

/// The rules as the text of an ignore file.
pub fn ignore_file() -> String {
    RULES.join("\n") + "\n"
}

/// Whether a rule covers a file or folder of this name. At `depth` 1 it is at the project's top.
pub fn is_generated(name: &str, depth: usize) -> bool {
    RULES.iter().any(|rule| {
        let rule = rule.trim_end_matches('/');
        match rule.split_at(1) {
            ("/", top_name) => depth == 1 && name == top_name,
            ("*", suffix) => name.ends_with(suffix),
            _ => name == rule,
        }
    })
}

/// The files under `folder` that are neither ignored nor generated, sorted. It needs no repository.
pub fn list_files(root: &Path, folder: &str) -> Vec<RelPath> {
    let walk = ignore::WalkBuilder::new(root.join(folder))
        .hidden(false)
        // Where there is a repository, rules from above it do not count.
        .require_git(root.join(".git").exists())
        .parents(!folder.is_empty())
        .filter_entry(|entry| {
            let name = entry.file_name().to_string_lossy();
            name != ".git" && name != paths::FOLDER && !is_generated(&name, entry.depth())
        })
        .build();
    let mut found = Vec::new();
    for entry in walk.flatten() {
        if entry.file_type().is_some_and(|kind| !kind.is_dir())
            && let Ok(relative) = entry.path().strip_prefix(root)
        {
            found.extend(relative.to_str().map(RelPath::new));
        }
    }
    found.sort();
    found
}
