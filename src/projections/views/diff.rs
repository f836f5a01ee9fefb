//! A run's diff in the order in which to read it, with its untested changes marked.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use crate::events::Hunk;
use crate::events::backlog::DiffSize;
use crate::workspace::git::diff::{DiffLine, FileDiff, LineKind};

/// Files with untested changes come first, and generated ones last.
#[derive(Default, Serialize, JsonSchema)]
pub struct DiffView {
    pub files: Vec<MarkedFile>,
    /// How many untested changes have no lines here, as in a binary file or in code that only moved.
    pub untested_elsewhere: usize,
}

/// One file of a [`DiffView`].
#[derive(Serialize, JsonSchema)]
pub struct MarkedFile {
    #[serde(flatten)]
    pub diff: FileDiff,
    /// The stretches of `lines` that can be taken back with no check or test noticing.
    pub untested: Vec<Range<usize>>,
    /// How many more such changes it has that no line shows, as in a binary file.
    pub untested_unmarked: usize,
}

impl DiffView {
    pub fn new(files: Vec<FileDiff>, untested: &[Hunk]) -> Self {
        let mut files = Vec::from_iter(files.into_iter().map(|diff| {
            let own = untested.iter().filter(|hunk| hunk.path == diff.path);
            let own = Vec::from_iter(own);
            let stretches = own.iter().filter_map(|hunk| stretch_of(hunk, &diff.lines));
            let mut untested = Vec::from_iter(stretches);
            untested.sort_by_key(|stretch| stretch.start);
            MarkedFile {
                untested_unmarked: own.len() - untested.len(),
                diff,
                untested,
            }
        }));
        files.sort_by_key(|file| (file.diff.is_generated, file.untested_count() == 0));
        let marked: usize = files.iter().map(|file| file.untested.len()).sum();
        Self {
            files,
            untested_elsewhere: untested.len() - marked,
        }
    }

    pub fn size(&self) -> DiffSize {
        let diffs = || self.files.iter().map(|file| &file.diff);
        DiffSize {
            files: self.files.len(),
            added: diffs().map(|diff| diff.added).sum(),
            removed: diffs().map(|diff| diff.removed).sum(),
        }
    }
}

impl MarkedFile {
    pub fn untested_count(&self) -> usize {
        self.untested.len() + self.untested_unmarked
    }

    pub fn is_untested(&self, line: usize) -> bool {
        self.untested.iter().any(|stretch| stretch.contains(&line))
    }
}

/// From the first to the last of the changed lines that belong to the hunk.
fn stretch_of(hunk: &Hunk, lines: &[DiffLine]) -> Option<Range<usize>> {
    let signed = |sign| {
        hunk.patch
            .lines()
            .filter(move |line| line.starts_with(sign))
    };
    let added = hunk.line..hunk.line + signed('+').count() as u32;
    let has_removed = signed('-').next().is_some();

    let mut found: Option<Range<usize>> = None;
    let mut next_number = 1;
    for (place, line) in lines.iter().enumerate() {
        let belongs = match line.kind {
            LineKind::Added => line.new.is_some_and(|number| added.contains(&number)),
            LineKind::Removed => has_removed && next_number == hunk.line,
            LineKind::Heading | LineKind::Context => false,
        };
        if belongs {
            found.get_or_insert(place..place).end = place + 1;
        }
        next_number = line.new.map_or(next_number, |number| number + 1);
    }

    let mut found = found?;
    let is_abridged = hunk.patch.lines().any(|line| line.starts_with("[…"));
    if is_abridged {
        let rest = lines[found.end..].iter();
        found.end += rest.take_while(|line| line.kind == LineKind::Added).count();
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::RelPath;
    use crate::text::abridged;

    /// A diff from the top of a file, with a sign for each line.
    fn lines(signs: &str) -> Vec<DiffLine> {
        let (mut old, mut new) = (1.., 1..);
        let line = |sign| DiffLine {
            kind: match sign {
                '+' => LineKind::Added,
                '-' => LineKind::Removed,
                _ => LineKind::Context,
            },
            old: (sign != '+').then(|| old.next().unwrap()),
            new: (sign != '-').then(|| new.next().unwrap()),
            text: String::new(),
        };
        signs.chars().map(line).collect()
    }

    fn stretch(signs: &str, line: u32, patch: &str) -> Option<Range<usize>> {
        let (path, patch) = (RelPath::new("a"), patch.into());
        stretch_of(&Hunk { path, line, patch }, &lines(signs))
    }

    #[test]
    fn exactly_the_lines_of_an_untested_hunk_are_marked() {
        assert_eq!(stretch(" --++ + ", 2, "-a\n-b\n+c\n+d\n"), Some(1..5));
        assert_eq!(stretch(" + -- ", 4, "-a\n-b\n"), Some(3..5));
        assert_eq!(stretch("--", 1, "-a\n-b\n"), Some(0..2));
        // Of two new functions, only the first.
        assert_eq!(stretch(" ++++", 2, "+a\n+b\n"), Some(1..3));
        assert_eq!(stretch("   ", 2, "+a\n"), None);

        let long = abridged(&"+some code\n".repeat(50), 100);
        assert_eq!(
            stretch(&format!(" {} +", "+".repeat(50)), 2, &long),
            Some(1..51)
        );
    }
}
