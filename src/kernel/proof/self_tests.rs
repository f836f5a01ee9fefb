//! The builder's own tests as evidence: they must fail with the rest of its change taken away.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;

use super::case::{Case, CaseRequirement};
use super::suite::TriedSuite;
use super::trials::{Pending, Trial, TrialRun, Trials};
use crate::events::{CommandKind, Text};

/// Words that say nothing of what a test is about.
const COMMON_WORDS: &str = "test tests the and for with that this are its not when from into each";

/// The builder's tests that pass on the commit and not without its other changes. With a runner
/// that names no tests, their files stand for them. A released test proves nothing.
pub fn telling_tests(case: &Case, trials: &Trials, suite: &TriedSuite) -> Pending<Vec<Text>> {
    if case.product_changes().next().is_none() {
        return Continue(Vec::new());
    }
    let mut new_ids = passed(&suite.on_commit).map(|now| &now - &all_ids(&suite.on_base));
    if let Some(ids) = &mut new_ids {
        ids.retain(|test| !case.may_be_qas(test));
    }
    let mut tests = case.builders_tests();
    if new_ids.is_none() {
        // Without names, a file's new tests cannot be told from its released ones.
        tests.retain(|path, _| !(case.had_file(path) && case.is_released(path)));
    }
    let files: Vec<_> = tests.keys().map(|path| Text::from(&**path)).collect();
    if tests.is_empty() {
        // A new source file can bring its own tests, which cannot run without it.
        let is_new_rust_file = |path: &str, is_new: bool| is_new && path.ends_with(".rs");
        let mut changes = case.product_changes();
        let has_own = changes.any(|change| is_new_rust_file(&change.path, change.before.is_none()));
        let ids = new_ids.filter(|_| has_own).unwrap_or_default();
        return Continue(ids.into_iter().map(Text::from).collect());
    }
    let alone = Trial::new(
        CommandKind::Gate,
        &suite.result.command,
        case.base_with(tests),
    );
    let alone = trials.first_run(&alone)?;
    if !alone.failed() {
        return Continue(Vec::new());
    }
    let Some(new_ids) = new_ids else {
        let was_sound = suite.on_base.passed()
            || suite.on_base.measured.fingerprint != alone.measured.fingerprint;
        let is_telling = suite.on_commit.passed() && was_sound;
        return Continue(if is_telling { files } else { Vec::new() });
    };
    let mut telling = &new_ids - &passed(&alone).unwrap_or_default();
    // An old test that has gained an assertion counts too.
    if let Some(results) = &alone.measured.results {
        let passed_twice = &passed(&suite.on_base).unwrap_or_default()
            & &passed(&suite.on_commit).unwrap_or_default();
        telling.extend(
            results
                .failed
                .iter()
                .filter(|test| passed_twice.contains(test) && !case.may_be_released(test)),
        );
    }
    Continue(telling.into_iter().map(Text::from).collect())
}

fn passed(run: &TrialRun) -> Option<BTreeSet<&str>> {
    let passed = &run.measured.results.as_ref()?.passed;
    (!passed.is_empty()).then(|| passed.iter().collect())
}

fn all_ids(run: &TrialRun) -> BTreeSet<&str> {
    let results = run.measured.results.iter();
    let lists = results.flat_map(|results| [&results.passed, &results.failed]);
    lists.flat_map(|ids| ids.iter()).collect()
}

/// One test must not vouch for a whole list. With several requirements, a test counts for one
/// only if its name has that one's id, or a word that no other requirement has.
pub fn about(case: &Case, requirement: &CaseRequirement, tests: &[Text]) -> Vec<Text> {
    let listed = case.requirements.iter();
    let others = listed.filter(|other| other.id != requirement.id);
    let mut other_texts: Vec<_> = others.map(|other| &other.text).collect();
    other_texts.extend(case.withdrawn.iter().map(|gone| &gone.text));
    if other_texts.is_empty() {
        return tests.to_vec();
    }
    let mut own_words = &words(&requirement.text) - &words(COMMON_WORDS);
    own_words.retain(|word| {
        word.len() > 2 || word.contains(|c: char| c.is_ascii_digit()) && word.len() > 1
    });
    for text in other_texts {
        own_words = &own_words - &words(text);
    }
    own_words.insert(requirement.id.to_lowercase());
    let is_about_it = |test: &&Text| !words(test).is_disjoint(&own_words);
    tests.iter().filter(is_about_it).cloned().collect()
}

/// In lower case. `testR2Mul` and `test_r2_mul` have the same.
fn words(text: &str) -> BTreeSet<String> {
    let word = crate::pattern::regex!(r"\p{Lu}?\p{Ll}+[0-9]*|\p{Lu}[0-9]+|\p{Lu}+");
    word.find_iter(text)
        .map(|word| word.as_str().to_lowercase())
        .collect()
}
