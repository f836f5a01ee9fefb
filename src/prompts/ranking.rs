//! Which files share the most telling words with a task, by Okapi BM25.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::events::RelPath;

/// How soon more mentions of a word stop counting, and how much a file's length weighs against them.
const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.5;
/// A word that more files than this have, and more than one in twenty, says nothing about a file.
const COMMON_WORD_FILES: usize = 200;

/// The words of one file, each with how often it counts.
#[derive(Default)]
pub struct Words(BTreeMap<String, f32>);

impl Words {
    pub fn add(&mut self, text: &str, weight: f32) {
        for word in words(text) {
            *self.0.entry(word).or_default() += weight;
        }
    }
}

/// The words of all files. A file that changes is entered again, and its old entry stays unused.
#[derive(Default)]
pub struct Ranking {
    entries: Vec<Entry>,
    current: BTreeMap<RelPath, u32>,
    /// For each word, the entries that have it, and how often.
    postings: HashMap<String, Vec<(u32, f32)>>,
    total_length: f32,
}

struct Entry {
    path: RelPath,
    length: f32,
    /// How likely a file of its kind is to be the one that a task needs.
    prior: f32,
}

impl Ranking {
    pub fn insert(&mut self, path: RelPath, words: Words, prior: f32) {
        let number = self.entries.len() as u32;
        let length = words.0.values().sum();
        for (word, count) in words.0 {
            self.postings.entry(word).or_default().push((number, count));
        }
        self.total_length += length;
        self.current.insert(path.clone(), number);
        self.entries.push(Entry {
            path,
            length,
            prior,
        });
    }

    pub fn remove(&mut self, path: &RelPath) {
        self.current.remove(path);
    }

    /// The files that have the word.
    pub fn files_with(&self, word: &str) -> impl Iterator<Item = &RelPath> {
        let postings = self.postings.get(word).into_iter().flatten();
        postings.filter_map(|(number, _)| self.current_path(*number))
    }

    /// Best first.
    pub fn rank(&self, text: &str) -> Vec<RelPath> {
        let total = self.entries.len();
        let usual_length = self.total_length / total as f32;
        let mut scores = BTreeMap::<u32, f32>::new();
        for word in BTreeSet::from_iter(words(text)) {
            let postings = self.postings.get(&word).map_or(&[][..], Vec::as_slice);
            if postings.len() > COMMON_WORD_FILES.max(total / 20) {
                continue;
            }
            let rarity = (1.0
                + (total as f32 - postings.len() as f32 + 0.5) / (postings.len() as f32 + 0.5))
                .ln();
            for &(number, count) in postings {
                let entry = &self.entries[number as usize];
                let size = 1.0 - LENGTH_PENALTY + LENGTH_PENALTY * entry.length / usual_length;
                let strength = count / (count + SATURATION * size);
                *scores.entry(number).or_default() += entry.prior * rarity * strength;
            }
        }
        let mut ranked = Vec::from_iter(scores);
        ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let paths = ranked
            .into_iter()
            .filter_map(|(number, _)| self.current_path(number));
        paths.cloned().collect()
    }

    fn current_path(&self, number: u32) -> Option<&RelPath> {
        let path = &self.entries[number as usize].path;
        (self.current.get(path) == Some(&number)).then_some(path)
    }
}

/// `parseHTTP_dates.py` is `parse`, `http`, `date` and `py`.
pub fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in text.chars() {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.extend(c.to_lowercase());
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(|word| singular(word).to_owned())
        .collect()
}

fn singular(word: &str) -> &str {
    match word.strip_suffix('s') {
        Some(stem) if stem.len() > 2 => stem,
        _ => word,
    }
}
