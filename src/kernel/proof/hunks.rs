//! Untested changes: hunks of the product's diff that can be taken back with nothing noticing.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;
use std::ops::Range;

use similar::{Algorithm, DiffTag};

use super::case::Case;
use super::checks;
use super::trees::{Replacements, text_of};
use super::trials::{Pending, Trial, TrialRun, Trials};
use crate::events::{Change, Check, CheckAuthor, Exit, File, Hunk, HunkFate};
use crate::pattern::regex;
use crate::protocol::inline_tests;
use crate::text::abridged;

const PATCH_BYTES: usize = 1500;

/// One hunk, and how to make its file as it would be without it.
pub struct Reversion<'a> {
    change: &'a Change,
    /// The hunk's lines in the old file, and in the new one.
    old: Range<usize>,
    new: Range<usize>,
}

/// The hunks of the product's diff, less those that no test is meant to notice: lock files, prose,
/// and code that has only moved with its file.
pub fn reversions<'a>(case: &'a Case) -> Vec<Reversion<'a>> {
    let no_code = regex!(r"(?i)[.-]lock(?:\.json|\.yaml)?$|\.(?:sum|md|rst|adoc)$");
    let changes = case.product_changes();
    let changes = Vec::from_iter(changes.filter(|change| !no_code.is_match(&change.path)));
    let mut hunks = Vec::from_iter(changes.iter().copied().flat_map(hunks_of));
    // This runs at each step of the probe, and most work deletes no file.
    if changes.iter().any(|change| change.after.is_none()) {
        let renames = Renames::among(&changes);
        hunks.retain(|hunk| !renames.explain(hunk));
    }
    hunks
}

/// A renamed file is logged as one that is deleted and one that is added.
struct Renames<'a> {
    deleted_texts: Vec<&'a str>,
    added_lines: BTreeSet<&'a str>,
}

impl<'a> Renames<'a> {
    fn among(changes: &[&'a Change]) -> Self {
        let deleted = changes.iter().filter(|change| change.after.is_none());
        let added = changes.iter().filter(|change| change.before.is_none());
        Self {
            deleted_texts: Vec::from_iter(deleted.filter_map(|change| text_of(&change.before))),
            added_lines: BTreeSet::from_iter(added.flat_map(|change| lines(&change.after))),
        }
    }

    fn explain(&self, hunk: &Reversion) -> bool {
        let Change { before, after, .. } = hunk.change;
        match (before, after) {
            (None, Some(_)) => {
                let added = lines(after)[hunk.new.clone()].concat();
                let added = added.trim_end();
                self.deleted_texts.iter().any(|text| text.contains(added))
            }
            // As for git, it is a rename if half of the file is still there.
            (Some(_), None) => {
                let old_lines = lines(before).into_iter();
                let (kept, lost): (Vec<_>, Vec<_>) = old_lines
                    .filter(|line| does_something(line))
                    .partition(|line| self.added_lines.contains(line));
                kept.len() >= lost.len()
            }
            _ => false,
        }
    }
}

fn lines(file: &Option<File>) -> Vec<&str> {
    text_of(file)
        .unwrap_or_default()
        .split_inclusive('\n')
        .collect()
}

fn hunks_of(change: &Change) -> Vec<Reversion<'_>> {
    let is_binary = |file: &Option<File>| file.is_some() && text_of(file).is_none();
    if is_binary(&change.before) || is_binary(&change.after) {
        return Vec::new();
    }
    let (old_lines, new_lines) = (lines(&change.before), lines(&change.after));
    let mut stretches = Vec::new();
    for step in similar::capture_diff_slices(Algorithm::Patience, &old_lines, &new_lines) {
        match step.as_tag_tuple() {
            (DiffTag::Equal, ..) => {}
            (DiffTag::Insert, old, new) => {
                let parts = definitions(&new_lines, new);
                stretches.extend(parts.into_iter().map(|part| (old.clone(), part)));
            }
            (_, old, new) => stretches.push((old, new)),
        }
    }
    let tests = inline_test_lines(change);
    stretches.retain(|(old, new)| {
        let mut changed = old_lines[old.clone()].iter().chain(&new_lines[new.clone()]);
        !tests.contains(&new.start) && changed.any(|line| does_something(line))
    });
    stretches
        .into_iter()
        .map(|(old, new)| Reversion { change, old, new })
        .collect()
}

/// Splits added lines before each that begins at the margin after a blank one, so that a tested
/// function does not vouch for the untested one beside it.
fn definitions(lines: &[&str], added: Range<usize>) -> Vec<Range<usize>> {
    let begins_one = |at: &usize| {
        lines[at - 1].trim().is_empty() && !lines[*at].starts_with(char::is_whitespace)
    };
    let mut starts = vec![added.start];
    starts.extend((added.start + 1..added.end).filter(begins_one));
    starts.push(added.end);
    starts
        .array_windows()
        .map(|[start, end]| *start..*end)
        .collect()
}

fn inline_test_lines(change: &Change) -> Range<usize> {
    let text = text_of(&change.after).unwrap_or_default();
    let line_of = |offset: usize| text[..offset].matches('\n').count();
    inline_tests::span(&change.path, text)
        .map_or(0..0, |span| line_of(span.start)..line_of(span.end))
}

/// No test could notice a blank line or a comment.
fn does_something(line: &str) -> bool {
    let is_comment = regex!(r"^\s*(?://|# |#$)").is_match(line);
    !line.trim().is_empty() && !is_comment
}

impl Reversion<'_> {
    fn hunk(&self) -> Hunk {
        let mut patch = String::new();
        for line in &lines(&self.change.before)[self.old.clone()] {
            patch += &format!("-{}\n", line.trim_end());
        }
        for line in &lines(&self.change.after)[self.new.clone()] {
            patch += &format!("+{}\n", line.trim_end());
        }
        Hunk {
            path: self.change.path.clone(),
            line: self.new.start as u32 + 1,
            patch: abridged(&patch, PATCH_BYTES).into(),
        }
    }

    fn file_without_it(&self) -> Option<File> {
        let Change { before, after, .. } = self.change;
        let mut reverted = lines(after);
        reverted.splice(self.new.clone(), lines(before)[self.old.clone()].to_vec());
        if before.is_none() && reverted.is_empty() {
            return None;
        }
        Some(File {
            mode: after.as_ref().or(before.as_ref())?.mode,
            content: reverted.concat().into_bytes().into(),
        })
    }
}

/// Runs the checks and then the suite without the hunk, until one of them notices.
pub fn try_without(case: &Case, trials: &Trials, hunk: &Reversion) -> Pending<HunkFate> {
    let mut all: Vec<_> = case
        .requirements
        .iter()
        .flat_map(|required| required.checks.clone())
        .collect();
    let gates = case
        .chiefs_gate
        .iter()
        .chain(case.gate.as_ref().map(|gate| &gate.command));
    all.extend(gates.map(|command| Check::new(command.clone(), CheckAuthor::Owner)));
    // The check that names the file is the likeliest to notice.
    let name = hunk
        .change
        .path
        .file_name()
        .split('.')
        .next()
        .unwrap_or_default();
    all.sort_by_key(|check| !check.command.contains(name));

    for check in &all {
        let trial =
            |files: Replacements| -> Trial { checks::trial(check, case.commit_with(files)) };
        let mut files = checks::files_of(case, check);
        let with_it = trials.first_run(&trial(files.clone()))?;
        files.insert(hunk.change.path.clone(), hunk.file_without_it());
        let without_it = trials.first_run(&trial(files))?;
        if matches!(without_it.exit, Exit::TimedOut | Exit::Refused) {
            return Continue(HunkFate::Unknown);
        }
        if is_worse(&without_it, &with_it) {
            return Continue(HunkFate::Noticed);
        }
    }
    Continue(HunkFate::Unnoticed(hunk.hunk()))
}

/// A suite with old failures fails either way, and so its counts decide.
fn is_worse(run: &TrialRun, usual: &TrialRun) -> bool {
    let passing = |run: &TrialRun| run.measured.tests.map(|tests| tests.passed);
    (usual.passed() && !run.passed()) || (!usual.passed() && passing(run) < passing(usual))
}
