//! Syntax colours, as a few classes that the style sheet knows in both themes.

use std::ops::Range;
use std::sync::LazyLock;

use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use crate::events::RelPath;

/// How far before a line the parser begins, so that it knows of a string or comment that is open.
const LEAD_LINES: usize = 1500;
/// Some grammars take very long on minified code.
const MAX_LINE_BYTES: usize = 1000;

/// The first that fits wins.
const CLASSES: [(&str, &str); 14] = [
    ("comment", "comment"),
    ("string", "string"),
    ("constant", "constant"),
    ("keyword.operator.logical", "keyword"),
    ("keyword.operator", ""),
    ("keyword", "keyword"),
    ("storage", "keyword"),
    ("entity.name.function", "function"),
    ("support.function", "function"),
    ("variable.function", "function"),
    ("entity", "type"),
    ("support", "type"),
    ("variable.language", "constant"),
    ("markup.heading", "function"),
];

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

static SCOPES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let scopes = CLASSES.iter();
    scopes
        .filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, *class)))
        .collect()
});

/// The stretches of a line, by their bytes, each with its class. That may be empty.
pub type Spans = Vec<(Range<usize>, &'static str)>;

/// Colours some of one file's lines, which must be asked for in rising order.
pub struct Highlighter<'a> {
    syntax: &'static SyntaxReference,
    lines: Vec<&'a str>,
    parser: ParseState,
    scopes: ScopeStack,
    /// The line that the parser takes next, counted from 0.
    next: usize,
}

impl<'a> Highlighter<'a> {
    /// `None` for a language that it does not know.
    pub fn new(path: &RelPath, text: &'a str) -> Option<Self> {
        let name = path.file_name();
        let ending = name.rsplit('.').next()?;
        let syntax = SYNTAXES
            .find_syntax_by_extension(name)
            .or_else(|| SYNTAXES.find_syntax_by_extension(ending))
            .or_else(|| SYNTAXES.find_syntax_by_first_line(text.lines().next()?))?;
        Some(Self {
            syntax,
            lines: text.lines().collect(),
            parser: ParseState::new(syntax),
            scopes: ScopeStack::new(),
            next: 0,
        })
    }

    /// `number` counts from 1. `None` if the line cannot be coloured.
    pub fn spans(&mut self, number: u32) -> Option<Spans> {
        let wanted = (number as usize).checked_sub(1)?;
        if wanted > self.next + LEAD_LINES {
            self.parser = ParseState::new(self.syntax);
            self.scopes = ScopeStack::new();
            self.next = wanted - LEAD_LINES;
        }
        let mut spans = None;
        while self.next <= wanted {
            spans = self.parse_next();
            self.next += 1;
        }
        spans
    }

    fn parse_next(&mut self) -> Option<Spans> {
        let line = self.lines.get(self.next)?;
        if line.len() > MAX_LINE_BYTES {
            return None;
        }
        let steps = self
            .parser
            .parse_line(&format!("{line}\n"), &SYNTAXES)
            .ok()?;
        let mut spans = Spans::new();
        for (range, step) in ScopeRangeIterator::new(&steps, line) {
            self.scopes.apply(step).ok()?;
            let range = range.start..range.end.min(line.len());
            if range.is_empty() {
                continue;
            }
            let class = class_of(&self.scopes);
            match spans.last_mut() {
                Some((last, last_class)) if *last_class == class => last.end = range.end,
                _ => spans.push((range, class)),
            }
        }
        Some(spans)
    }
}

/// By the innermost scope that has one.
fn class_of(scopes: &ScopeStack) -> &'static str {
    let class = scopes.as_slice().iter().rev().find_map(|scope| {
        let known = SCOPES.iter().find(|(kind, _)| kind.is_prefix_of(*scope));
        known.map(|(_, class)| *class)
    });
    class.unwrap_or_default()
}
