//! A field's text, less the indentation and the fence that a model put round it.

use std::path::Path;

use super::fence::Fence;
use crate::protocol::lines::{indent, is_blank};

/// What kind of text a field holds, which says how likely it is that a fence is part of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Markdown,
    Plain,
    Code,
}

impl Syntax {
    pub fn of_file(path: &str) -> Self {
        let path = path.to_lowercase();
        let extension = Path::new(&path).extension();
        match extension.and_then(|extension| extension.to_str()) {
            Some("md" | "markdown" | "mdx") => Self::Markdown,
            Some("txt" | "rst") | None => Self::Plain,
            Some(_) => Self::Code,
        }
    }
}

/// The lines of one field, exactly as they are in the reply.
#[derive(Default)]
pub struct Body<'a> {
    /// What stood after the colon, on the field's own line.
    pub inline: &'a str,
    /// The lines below that.
    pub lines: Vec<&'a str>,
    /// The indentation of the field's own line.
    pub indent: usize,
    /// The width of that line's bullet.
    pub bullet: usize,
    /// It was given in the `<<TAG` form, so a fence in it is always text.
    pub verbatim: bool,
}

impl<'a> Body<'a> {
    /// The text that the model meant, without a last newline.
    pub fn text(&self, syntax: Syntax) -> String {
        let lines = self.inside_fence(syntax);
        lines.unwrap_or_else(|| self.dedented()).join("\n")
    }

    /// Those that [`Self::text`] leaves out. In an append they set the text apart.
    pub fn leading_blank_lines(&self, syntax: Syntax) -> String {
        if self.verbatim || !is_blank(self.inline) {
            return String::new();
        }
        let mut lines = self.lines.iter();
        if self.is_fenced(syntax) {
            lines.find(|line| !is_blank(line));
        }
        "\n".repeat(lines.take_while(|line| is_blank(line)).count())
    }

    pub fn is_fenced(&self, syntax: Syntax) -> bool {
        self.inside_fence(syntax).is_some()
    }

    /// The lines less the block's own indentation, with any fence still round them.
    pub fn dedented(&self) -> Vec<&'a str> {
        if self.verbatim {
            return without_margin(&self.lines, self.indent);
        }
        let lines = without_blank_edges(&self.lines);
        let first_indent = lines.first().map_or(0, |line| indent(line).len());
        // Under a bullet, the text may be aligned with the field's name.
        let margin = if first_indent == self.indent + self.bullet {
            first_indent
        } else {
            self.indent
        };
        match self.inline.trim() {
            "" => without_margin(lines, margin),
            // YAML's way to open an indented text.
            "|" | "|-" if first_indent > margin => without_margin(lines, first_indent),
            _ => {
                let mut all = vec![self.inline];
                all.extend(without_margin(&self.lines, margin));
                without_blank_edges(&all).to_vec()
            }
        }
    }

    /// What is inside the fence, if one encloses the whole text.
    fn inside_fence(&self, syntax: Syntax) -> Option<Vec<&'a str>> {
        if self.verbatim {
            return None;
        }
        let lines = self.dedented();
        let (first, rest) = lines.split_first()?;
        let opening = Fence::read(first)?;
        let closing = rest.iter().rposition(|line| opening.is_closed_by(line));
        let inside = &rest[..closing.unwrap_or(rest.len())];
        let closes_on_last_line = inside.len() + 1 == rest.len();
        let language = opening.language.to_lowercase();
        let encloses = match syntax {
            // Code never begins with a fence, so whatever follows the last one is a remark.
            Syntax::Code => true,
            _ if !closes_on_last_line => false,
            _ if matches!(&*language, "markdown" | "md" | "mdx") => true,
            Syntax::Markdown if !matches!(&*language, "" | "text") => false,
            _ => !closes_early(opening, inside),
        };
        encloses.then(|| without_margin(without_blank_edges(inside), indent(first).len()))
    }
}

fn without_blank_edges<'a, 'b>(lines: &'b [&'a str]) -> &'b [&'a str] {
    let first = lines.iter().position(|line| !is_blank(line));
    let last = lines.iter().rposition(|line| !is_blank(line));
    match first.zip(last) {
        Some((first, last)) => &lines[first..=last],
        None => &[],
    }
}

/// Takes the margin off every line, or off none if one of them lacks it.
fn without_margin<'a>(lines: &[&'a str], margin: usize) -> Vec<&'a str> {
    let lacks_margin = |line: &&str| !is_blank(line) && indent(line).len() < margin;
    if lines.iter().any(lacks_margin) {
        return lines.to_vec();
    }
    lines
        .iter()
        .map(|line| &line[margin.min(indent(line).len())..])
        .collect()
}

/// Whether one of `lines` closes `opening`, and not a fence that opened among them.
fn closes_early(opening: Fence, lines: &[&str]) -> bool {
    let mut inner = None;
    for line in lines {
        if inner.is_none() && opening.is_closed_by(line) {
            return true;
        }
        inner = Fence::after(inner, line);
    }
    false
}
