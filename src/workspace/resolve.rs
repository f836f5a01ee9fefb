//! From a path as an agent wrote it to a place inside the project, or the reason why it is none.

use std::path::{Component, Path, PathBuf};

use super::paths;
use super::rejection::Rejection;
use crate::events::RelPath;
use crate::pattern::regex;
use crate::text::headline;

const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 1024;

/// What a path means if its last part is a link. Links before that are always followed.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Follow,
    /// Name a link itself, as `delete` does.
    Keep,
}

/// What is wrong with a path. Each text goes on from the path itself.
#[derive(Debug, PartialEq, thiserror::Error)]
enum BadPath {
    #[error("cannot be a file's path. PATH takes one path, on one line.")]
    Malformed,
    #[error("is not a path. PATH takes the file's real name and nothing else.")]
    Prose,
    #[error("is outside the project. Give a path relative to the project's folder.")]
    Outside,
    #[error("goes through a link that leads nowhere.")]
    DanglingLink,
    #[error("is inside .git or .clk, which belong to the harness.")]
    Reserved,
    #[error("lies under something that is a file, not a folder.")]
    UnderFile,
}

/// The project folder itself is the empty path.
pub fn resolve(root: &Path, written: &str, links: Links) -> Result<RelPath, Rejection> {
    find(root, written, links)
        .map_err(|why| Rejection::new(format!("`{}` {why}", headline(written, 120))))
}

fn find(root: &Path, written: &str, links: Links) -> Result<RelPath, BadPath> {
    if written.len() > MAX_PATH_BYTES
        || written.split('/').any(|name| name.len() > MAX_NAME_BYTES)
        || written.contains(char::is_control)
    {
        return Err(BadPath::Malformed);
    }
    // A file that exists is taken at its name, however odd that is.
    let mut written = written.to_owned();
    if root.join(&written).symlink_metadata().is_err() {
        written = written.replace('\\', "/");
        if reads_like_prose(&written) {
            return Err(BadPath::Prose);
        }
    }
    let has_drive_letter = written.get(1..3) == Some(":/");
    if written.starts_with("~/") || has_drive_letter {
        return Err(BadPath::Outside);
    }

    let path = follow(root, Path::new(&written), links)?;
    let relative = path.strip_prefix(root).ok().and_then(Path::to_str);
    let relative = relative.ok_or(BadPath::Outside)?;
    if relative.split('/').any(is_reserved) {
        return Err(BadPath::Reserved);
    }
    let mut folders = Path::new(relative).ancestors().skip(1);
    if folders.any(|folder| root.join(folder).is_file()) {
        return Err(BadPath::UnderFile);
    }
    Ok(RelPath::new(relative))
}

/// The absolute path with its links and `..` resolved. Its end need not exist.
fn follow(root: &Path, written: &Path, links: Links) -> Result<PathBuf, BadPath> {
    let mut path = root.to_owned();
    let mut parts = written.components().peekable();
    while let Some(part) = parts.next() {
        match part {
            Component::CurDir => continue,
            Component::ParentDir => {
                path.pop();
            }
            part => path.push(part),
        }
        if path.is_symlink() && (links == Links::Follow || parts.peek().is_some()) {
            path = path.canonicalize().map_err(|_| BadPath::DanglingLink)?;
        }
    }
    Ok(path)
}

/// Some file systems ignore case, and dots and spaces at the end of a name.
fn is_reserved(name: &str) -> bool {
    let name = name.to_lowercase();
    [".git", paths::FOLDER].contains(&name.trim_end_matches(['.', ' ']).trim_end())
}

fn reads_like_prose(path: &str) -> bool {
    let words = path.split_whitespace().count();
    let has_extension = path.rsplit_once('.').is_some_and(|(_, end)| {
        (1..=5).contains(&end.len()) && end.chars().all(char::is_alphanumeric)
    });
    let is_placeholder = path.starts_with("path/to/")
        || path.starts_with("rel/path")
        || (path.starts_with('<') && path.ends_with('>'));
    let has_verb =
        regex!(r"(?i)(?:^| )(?:is|are|here|here's|updated?|modified|following|below|should|will) ");
    is_placeholder
        || (words > 2 && has_verb.is_match(path))
        || words > 6
        || (words > 1 && path.ends_with(['.', ':', '!', '?', ')']))
        || (words > 2 && !has_extension)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use tempfile::TempDir;

    use super::*;

    fn project() -> (TempDir, PathBuf) {
        let base = tempfile::tempdir().unwrap();
        let root = base.path().canonicalize().unwrap().join("project");
        fs::create_dir_all(root.join(".git")).unwrap();
        fs::write(root.join("file"), "").unwrap();
        symlink(base.path(), root.join("to-parent")).unwrap();
        symlink(".git", root.join("to-git")).unwrap();
        symlink("file", root.join("to-file")).unwrap();
        symlink("../absent", root.join("to-nothing")).unwrap();
        (base, root)
    }

    #[test]
    fn a_path_inside_the_project_is_made_plain() {
        let (_base, root) = project();
        let absolute = format!("{}/src/a.rs", root.display());
        for (written, expected) in [
            ("./src//a.rs", "src/a.rs"),
            ("x/../a", "a"),
            ("src\\a.rs", "src/a.rs"),
            (&absolute, "src/a.rs"),
            ("to-file", "file"),
            ("My Notes.md", "My Notes.md"),
        ] {
            assert_eq!(
                find(&root, written, Links::Follow),
                Ok(RelPath::new(expected))
            );
        }
        assert_eq!(
            find(&root, "to-parent", Links::Keep),
            Ok(RelPath::new("to-parent"))
        );
    }

    #[test]
    fn any_other_path_is_refused_with_its_reason() {
        let (_base, root) = project();
        for (written, why) in [
            ("../a", BadPath::Outside),
            ("/etc/passwd", BadPath::Outside),
            ("~/a", BadPath::Outside),
            ("to-parent/a", BadPath::Outside),
            ("to-git/config", BadPath::Reserved),
            ("to-nothing", BadPath::DanglingLink),
            (".GIT/config", BadPath::Reserved),
            ("a/.git/x", BadPath::Reserved),
            (".clk/lock", BadPath::Reserved),
            ("file/a", BadPath::UnderFile),
            ("the file that we made", BadPath::Prose),
            ("a\nb", BadPath::Malformed),
        ] {
            assert_eq!(find(&root, written, Links::Follow), Err(why), "{written}");
        }
    }
}
