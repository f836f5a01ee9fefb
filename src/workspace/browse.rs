//! What agents can see of the project: `ACTION: read` and `ACTION: search`.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use regex::{Regex, RegexBuilder};

use super::excerpt::show;
use super::git::list_files;
use super::rejection::Rejection;
use super::resolve::{Links, resolve};
use super::{files, picture};
use crate::events::{ApplierOutcome, Change, RelPath};
use crate::text::headline;

const MAX_SEARCH_HITS: usize = 60;
const MAX_LISTED_FILES: usize = 200;
/// From 0 to 1: how alike two names must be for one to be suggested in place of the other.
const MIN_SIMILARITY: f64 = 0.6;

/// Shows a file or lists a folder. `written` is the path as the agent wrote it, and `drafts` what
/// the agent has written that is in no tree.
pub fn read(
    root: &Path,
    written: &str,
    lines: Option<(u32, u32)>,
    drafts: &[Change],
) -> ApplierOutcome {
    if is_glob(root, written) {
        return match files_in(root, written) {
            Ok(paths) => listing("The glob matches", &paths),
            Err(rejection) => rejection.into(),
        };
    }
    let path = match resolve(root, written, Links::Follow) {
        Ok(path) => path,
        Err(rejection) => return rejection.into(),
    };
    let found = match drafts.iter().find(|draft| draft.path == path) {
        Some(draft) => Ok(draft.after.clone()),
        None => files::read(root, &path),
    };
    match found {
        Ok(Some(file)) if let Some(picture) = picture::show(&path, &file.content) => picture,
        Ok(Some(file)) => {
            let (text, version) = show(&path, &file, lines);
            ApplierOutcome::Saw {
                text: text.into(),
                file: Some(version),
            }
        }
        Ok(None) if root.join(&*path).is_dir() => {
            listing(&format!("Folder {path}/ holds"), &list_files(root, &path))
        }
        Ok(None) => {
            let suggestion = suggest_name(root, &path);
            Rejection::new(format!("{path} does not exist.{suggestion}")).into()
        }
        Err(error) => Rejection::new(format!("{path} cannot be read: {error}.")).into(),
    }
}

/// Shows a file in the commands' temporary folder, if `written` names one. They see `folder` at
/// `seen_at`.
pub fn read_scratch(
    temp: (&Path, &Path),
    written: &str,
    lines: Option<(u32, u32)>,
) -> Option<ApplierOutcome> {
    let (folder, inner) = in_scratch(temp, written)?;
    let mut outcome = read(&folder, inner, lines, &[]);
    // It is no version of the project's file of that name.
    if let ApplierOutcome::Saw { file, .. } | ApplierOutcome::Rejected { file, .. } = &mut outcome {
        *file = None;
    }
    Some(outcome)
}

/// The same for a search.
pub fn search_scratch(
    temp: (&Path, &Path),
    pattern: &str,
    written: &str,
) -> Option<ApplierOutcome> {
    let (folder, inner) = in_scratch(temp, written)?;
    Some(search(&folder, pattern, Some(inner)))
}

/// The temporary folder, and what `written` names in it.
fn in_scratch<'a>(
    (folder, seen_at): (&Path, &Path),
    written: &'a str,
) -> Option<(PathBuf, &'a str)> {
    let mut prefixes = [Path::new("$TMPDIR"), seen_at].into_iter();
    let inner = prefixes.find_map(|prefix| Path::new(written).strip_prefix(prefix).ok())?;
    Some((folder.canonicalize().ok()?, inner.to_str()?))
}

fn listing(subject: &str, paths: &[RelPath]) -> ApplierOutcome {
    let mut text = format!("{subject} {} files:\n", paths.len());
    for path in paths.iter().take(MAX_LISTED_FILES) {
        text += &format!("{path}\n");
    }
    ApplierOutcome::Saw {
        text: text.into(),
        file: None,
    }
}

/// A sentence, with a space before it, that names the file most like `missing`. Empty if none is
/// like it.
pub(super) fn suggest_name(root: &Path, missing: &RelPath) -> String {
    let similarity =
        |path: &RelPath| strsim::normalized_levenshtein(path.file_name(), missing.file_name());
    let best = list_files(root, "")
        .into_iter()
        .filter(|path| similarity(path) > MIN_SIMILARITY)
        .max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    match best {
        Some(path) => format!(" The nearest name is {path}."),
        None => String::new(),
    }
}

/// The files in the folder `written`, or those that it matches if it is a glob.
fn files_in(root: &Path, written: &str) -> Result<Vec<RelPath>, Rejection> {
    if !is_glob(root, written) {
        return Ok(list_files(root, &resolve(root, written, Links::Follow)?));
    }
    // As in `.gitignore`, one with no folder matches at any depth.
    let in_project = Path::new(written)
        .strip_prefix(root)
        .ok()
        .and_then(Path::to_str);
    let pattern = in_project.unwrap_or(written).trim_start_matches("./");
    let anywhere = if pattern.contains('/') { "" } else { "**/" };
    let glob = GlobBuilder::new(&format!("{anywhere}{pattern}"))
        .literal_separator(true)
        .build();
    let glob = glob.map_err(|error| Rejection::new(format!("PATH is no glob: {error}.")))?;
    let matcher = glob.compile_matcher();
    let mut paths = list_files(root, "");
    paths.retain(|path| matcher.is_match(&**path));
    Ok(paths)
}

/// Brackets alone do not count: web frameworks put them in the names of files.
fn is_glob(root: &Path, written: &str) -> bool {
    written.contains(['*', '?', '{']) && !root.join(written).exists()
}

/// Finds the lines that match, in the project or in the folder or glob `under`.
pub fn search(root: &Path, pattern: &str, under: Option<&str>) -> ApplierOutcome {
    let paths = match files_in(root, under.unwrap_or_default()) {
        Ok(paths) => paths,
        Err(rejection) => return rejection.into(),
    };
    let Ok(regex) = search_regex(pattern) else {
        return Rejection::new("The pattern is too large. Search for something shorter.").into();
    };
    let has_no_files = paths.is_empty();
    let mut report = String::new();
    let mut hits = 0;
    for path in paths {
        let Ok(Some(file)) = files::read(root, &path) else {
            continue;
        };
        let text = files::as_text(&file).unwrap_or_default();
        for (number, line) in (1..).zip(text.lines()) {
            if !regex.is_match(line) {
                continue;
            }
            hits += 1;
            if hits <= MAX_SEARCH_HITS {
                report += &format!("{path}:{number}: {}\n", headline(line, 200));
            }
        }
    }
    let text = match hits {
        0 if has_no_files => "The search found nothing, since PATH has no files.".to_owned(),
        // Without the pattern, so that one fruitless search after another is no new evidence.
        0 => "The search found nothing.".to_owned(),
        1..=MAX_SEARCH_HITS => format!("The search found:\n{report}"),
        _ => format!("The search found {hits} lines. The first {MAX_SEARCH_HITS}:\n{report}"),
    };
    ApplierOutcome::Saw {
        text: text.into(),
        file: None,
    }
}

/// Models write `main(` as readily as a regular expression, so either reading counts.
fn search_regex(pattern: &str) -> Result<Regex, regex::Error> {
    let ignores_case = !pattern.contains(char::is_uppercase);
    let build = |source: &str| {
        RegexBuilder::new(source)
            .case_insensitive(ignores_case)
            .build()
    };
    let literal = regex::escape(pattern);
    build(&format!("{literal}|(?:{pattern})")).or_else(|_| build(&literal))
}
