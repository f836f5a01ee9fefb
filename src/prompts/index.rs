//! Which files matter to a task: an index of the words in their paths and in their code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::ranking::{Ranking, Words, words};
use crate::events::{CommitId, RelPath};
use crate::pattern::regex;
use crate::protocol::source::definition;
use crate::text::headline;
use crate::workspace::git::{self, Repo};

/// A project of up to this many files is listed again for every task, to notice the owner's new
/// files. A larger one is listed once in `RELIST_INTERVAL`.
const SMALL_PROJECT: usize = 200;
const RELIST_INTERVAL: Duration = Duration::from_secs(60);
/// Past this much source code, only paths and definitions are indexed, to bound time and memory.
const MAX_INDEXED_BYTES: usize = 8 << 20;
/// How many mentions in a file's code one in its path, or in a name that it defines, is worth.
const PATH_WEIGHT: f32 = 8.0;
const DEFINITION_WEIGHT: f32 = 3.0;
/// How many files a bare file name may stand for.
const MAX_NAMESAKES: usize = 3;
const MAX_SOURCE_BYTES: u64 = 400_000;
const MAX_DEFINITIONS: usize = 200;
const SOURCE_EXTENSIONS: [&str; 22] = [
    "rs", "py", "js", "jsx", "mjs", "ts", "tsx", "go", "java", "kt", "swift", "c", "h", "cc",
    "cpp", "hpp", "cs", "rb", "php", "scala", "sh", "lua",
];

/// The project's files and the names that they define. The prompter keeps one for a whole run, and
/// tells it of the files that the run changes. It is only a guide: contents are read afresh.
pub struct Index {
    root: PathBuf,
    last_listed: Option<Instant>,
    /// It has an entry for every file.
    definitions: BTreeMap<RelPath, Vec<String>>,
    ranking: Ranking,
    indexed_bytes: usize,
    commit_subjects: BTreeMap<CommitId, Vec<String>>,
}

impl Index {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            last_listed: None,
            definitions: BTreeMap::new(),
            ranking: Ranking::default(),
            indexed_bytes: 0,
            commit_subjects: BTreeMap::new(),
        }
    }

    /// Reads a file again that the run has changed.
    pub fn update(&mut self, path: &RelPath) {
        self.definitions.remove(path);
        self.ranking.remove(path);
        if self.root.join(&**path).symlink_metadata().is_ok() {
            self.add(path.clone());
        }
    }

    /// Takes in new files, and forgets those that are gone.
    pub(super) fn refresh(&mut self) {
        let is_recent = |listed: Instant| listed.elapsed() < RELIST_INTERVAL;
        if self.definitions.len() > SMALL_PROJECT && self.last_listed.is_some_and(is_recent) {
            return;
        }
        let present: BTreeSet<_> = git::list_files(&self.root, "").into_iter().collect();
        for (gone, _) in self
            .definitions
            .extract_if(.., |path, _| !present.contains(path))
        {
            self.ranking.remove(&gone);
        }
        for path in present {
            if !self.definitions.contains_key(&path) {
                self.add(path);
            }
        }
        self.last_listed = Some(Instant::now());
    }

    /// How the owner has worded the latest commits up to `base`.
    pub(super) fn commit_subjects(&mut self, base: CommitId) -> &[String] {
        self.commit_subjects.entry(base).or_insert_with_key(|base| {
            let subjects = Repo::open(&self.root).and_then(|repo| repo.recent_subjects(base));
            subjects.unwrap_or_default()
        })
    }

    pub(super) fn paths(&self) -> impl ExactSizeIterator<Item = &RelPath> {
        self.definitions.keys()
    }

    pub(super) fn definitions(&self, path: &RelPath) -> Option<&[String]> {
        self.definitions.get(path).map(Vec::as_slice)
    }

    /// The files that `text` names by their path or their file name.
    pub(super) fn named_in(&self, text: &str) -> Vec<RelPath> {
        let mentions: BTreeSet<_> = text
            .split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c))
            .map(|word| word.trim_end_matches('.').trim_start_matches("./"))
            .filter(|mention| !mention.is_empty())
            .collect();
        let mut named = Vec::new();
        for mention in mentions.into_iter().map(RelPath::new) {
            if self.definitions.contains_key(&mention) {
                named.push(mention);
            } else if mention.contains('.') {
                let namesakes = self.files_called(mention.file_name());
                named.extend(namesakes.take(MAX_NAMESAKES).cloned());
            }
        }
        named
    }

    /// The files that share words with `text`, best first. A rare word counts for more.
    pub(super) fn rank(&self, text: &str) -> Vec<RelPath> {
        self.ranking.rank(text)
    }

    fn files_called(&self, name: &str) -> impl Iterator<Item = &RelPath> {
        let first_word = words(name).into_iter().next().unwrap_or_default();
        let with_that_word: Vec<_> = self.ranking.files_with(&first_word).collect();
        with_that_word
            .into_iter()
            .filter(move |path| path.file_name() == name)
    }

    fn add(&mut self, path: RelPath) {
        let source = self.read_source(&path).unwrap_or_default();
        let mut file_words = Words::default();
        file_words.add(&path, PATH_WEIGHT);
        let mut names = Vec::new();
        for name in source.lines().filter_map(definition).take(MAX_DEFINITIONS) {
            file_words.add(name, DEFINITION_WEIGHT);
            names.push(headline(name, 60));
        }
        if self.indexed_bytes < MAX_INDEXED_BYTES {
            self.indexed_bytes += source.len();
            file_words.add(&source, 1.0);
        }
        self.ranking.insert(path.clone(), file_words, prior(&path));
        self.definitions.insert(path, names);
    }

    /// `None` for a file that is not source code, or is too large to have been written by hand.
    fn read_source(&self, path: &RelPath) -> Option<String> {
        if !is_source(path) {
            return None;
        }
        let file = self.root.join(&**path);
        let metadata = file.symlink_metadata().ok()?;
        if !metadata.is_file() || metadata.len() > MAX_SOURCE_BYTES {
            return None;
        }
        fs::read_to_string(file).ok()
    }
}

pub(super) fn is_source(path: &RelPath) -> bool {
    let extension = path.rsplit_once('.').map(|(_, extension)| extension);
    extension.is_some_and(|extension| SOURCE_EXTENSIONS.contains(&extension))
}

/// Tests and examples repeat a task's words, and are seldom what must change.
fn prior(path: &RelPath) -> f32 {
    let aside = regex!(r"(?i)(?:^|[/_.-])(?:tests?|specs?|examples?|benchmarks?|docs|vendor)[/_.]");
    if is_source(path) && !aside.is_match(path) {
        1.0
    } else {
        0.3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_found_by_what_it_defines_and_by_its_name() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("src")).unwrap();
        let sources = [
            ("a.py", "def parse_invoice(text):\n"),
            ("b.go", "func (s *Shop) ParseOrder() {}\n"),
            ("c.rs", "pub struct Cart;\n"),
        ];
        for (name, source) in sources {
            fs::write(root.path().join("src").join(name), source).unwrap();
        }
        let mut index = Index::new(root.path());
        index.refresh();
        assert_eq!(
            index.rank("Parse orders faster"),
            ["src/b.go", "src/a.py"].map(RelPath::new)
        );
        assert_eq!(index.named_in("See c.rs."), [RelPath::new("src/c.rs")]);
    }
}
