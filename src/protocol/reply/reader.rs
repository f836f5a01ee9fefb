//! Finds where a block ends, and sorts its lines into fields.
//!
//! The difficulty is that a body may hold lines that look like markers: a file can be YAML, or can
//! describe this very protocol.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::body::Body;
use super::cursor::Cursor;
use super::fence::Fence;
use super::grammar::{BlockKind, Field};
use super::marker::Marker;
use super::raw::{BlockEnd, RawBlock};
use super::{one_line, reasoning};
use crate::pattern::regex;
use crate::protocol::lines::{indent, is_blank};

/// Reads the block whose header was the last line read, and leaves the cursor after it.
pub fn read_block<'a>(
    cursor: &mut Cursor<'a>,
    kind: BlockKind,
    header: Marker<'a>,
) -> RawBlock<'a> {
    let after_colon = header.text();
    let mut reader = Reader {
        cursor,
        block: RawBlock {
            kind,
            header,
            fields: BTreeMap::new(),
            earlier_pairs: Vec::new(),
            end: BlockEnd::EndOfReply,
            stray_think_end: None,
        },
        open_field: None,
        fence: None,
        example: None,
        saw_header: false,
        saw_think_start: false,
        text_until: 0,
    };
    if kind == BlockKind::Brief && !after_colon.is_empty() {
        reader.push_text(after_colon);
    }
    reader.block.end = reader.read_to_end();
    reader.block
}

struct Reader<'a, 'c> {
    cursor: &'c mut Cursor<'a>,
    block: RawBlock<'a>,
    open_field: Option<OpenField<'a>>,
    /// The fence that is open inside that field.
    fence: Option<Fence<'a>>,
    example: Option<Example>,
    /// A body has held another block's header.
    saw_header: bool,
    saw_think_start: bool,
    /// Up to this position, markers that are styled unlike the block are known to be text. It
    /// saves looking ahead again for each of them.
    text_until: usize,
}

/// The field that is taking lines.
struct OpenField<'a> {
    field: Field,
    opener: Marker<'a>,
}

/// A block that a body shows, and whose terminator is the same as the real block's. The next such
/// terminator is therefore text.
struct Example {
    indent: usize,
    /// It stands in a fence, and ends with that fence at the latest.
    fenced: bool,
}

impl<'a> Reader<'a, '_> {
    fn read_to_end(&mut self) -> BlockEnd<'a> {
        while let Some(line) = self.cursor.advance() {
            if let ControlFlow::Break(end) = self.read_line(line) {
                return end;
            }
        }
        if self.saw_header {
            BlockEnd::RanIntoAnother
        } else {
            BlockEnd::EndOfReply
        }
    }

    fn read_line(&mut self, line: &'a str) -> ControlFlow<BlockEnd<'a>> {
        let kind = self.block.kind;
        let in_free_text = kind.holds_text() && self.body_opener().is_some();
        let marker = Marker::read(line);
        let is_one_line_block =
            |marker: &Marker| marker.in_capitals && one_line::block(marker).is_some();
        if !in_free_text && reasoning::begins_line(line) {
            return self.end_before_this_line();
        }
        if !kind.holds_text() && marker.as_ref().is_some_and(is_one_line_block) {
            return self.end_before_this_line();
        }
        self.note_reasoning_tags(line);

        if let Some(marker) = marker {
            if kind.is_ended_by(&marker) {
                if self.is_own_terminator(&marker) {
                    return ControlFlow::Break(BlockEnd::Terminator);
                }
            } else if let Some(other) = self.unmistakable_header(&marker) {
                if !in_free_text {
                    return self.end_before_this_line();
                }
                self.note_example(other, &marker);
            } else if self.starts_another_pair(&marker) {
                let fields = &mut self.block.fields;
                let pair = fields.remove(&Field::Old).zip(fields.remove(&Field::New));
                self.block.earlier_pairs.extend(pair);
                return self.start_field(Field::Old, marker);
            } else if let Some(field) = kind.field(&marker)
                && self.starts_field(field, &marker)
            {
                return self.start_field(field, marker);
            }
        }
        self.push_text(line);
        ControlFlow::Continue(())
    }

    fn end_before_this_line(&mut self) -> ControlFlow<BlockEnd<'a>> {
        self.cursor.step_back();
        ControlFlow::Break(BlockEnd::NextHeader)
    }

    fn note_reasoning_tags(&mut self, line: &str) {
        self.saw_think_start |= reasoning::has_opening_tag(line);
        if !self.saw_think_start && reasoning::closes_at_edge(line) {
            let this_line = self.cursor.position - 1;
            self.block.stray_think_end.get_or_insert(this_line);
        }
    }

    fn note_example(&mut self, kind: BlockKind, header: &Marker) {
        self.saw_header = true;
        if kind.terminator() == self.block.kind.terminator() {
            self.example = Some(Example {
                indent: header.indent,
                fenced: self.fence.is_some(),
            });
        }
    }

    /// The marker that opened the field which is taking lines, if that field is a body.
    fn body_opener(&self) -> Option<&Marker<'a>> {
        let open = self.open_field.as_ref()?;
        open.field.is_body().then_some(&open.opener)
    }

    fn is_own_terminator(&mut self, marker: &Marker) -> bool {
        let example = self.example.take();
        let ends_example = example.is_some_and(|example| marker.indent >= example.indent);
        !ends_example && !self.real_one_follows(marker, &self.block.header.clone())
    }

    fn unmistakable_header(&self, marker: &Marker) -> Option<BlockKind> {
        let kind = self.cursor.header(marker)?;
        let is_unmistakable = if kind == BlockKind::UnknownAction {
            let next = self.cursor.next_marker();
            marker.in_capitals && next.is_some_and(|next| kind.field(&next).is_some())
        } else {
            self.is_capitalised_enough(marker) || self.body_opener().is_none()
        };
        is_unmistakable.then_some(kind)
    }

    /// A model that writes a header in capitals writes its other markers so too.
    fn is_capitalised_enough(&self, marker: &Marker) -> bool {
        marker.in_capitals || !self.block.header.in_capitals
    }

    /// Whether `marker` is an edit's second `OLD`, and not a line of its first `NEW`.
    fn starts_another_pair(&self, marker: &Marker) -> bool {
        let block = &self.block;
        let Some(new) = block.fields.get(&Field::New) else {
            return false;
        };
        let is_like_the_first = marker.indent <= new.indent && self.is_capitalised_enough(marker);
        block.kind.field(marker) == Some(Field::Old)
            && block.fields.contains_key(&Field::Old)
            && is_like_the_first
            && self.example.is_none()
    }

    /// Whether `marker`, which has the name of `field`, starts that field and is not just text.
    fn starts_field(&mut self, field: Field, marker: &Marker) -> bool {
        let kind = self.block.kind;
        let Some(opener) = self.body_opener().cloned() else {
            // Without its `YAML:` line, a workflow may well begin with a `description:` of its own.
            return field != Field::Description || self.is_capitalised_enough(marker);
        };
        if self.block.fields.contains_key(&field) || self.example.is_some() {
            return false;
        }
        if kind.required_fields().contains(&field) {
            let is_plausible =
                marker.is_styled_like(&opener) || marker.in_capitals || marker.text().is_empty();
            return is_plausible && !self.real_one_follows(marker, &opener);
        }
        // An optional field can follow a body, but not interrupt it.
        let next = self.cursor.next_marker();
        marker.is_styled_like(&opener) && next.is_some_and(|next| kind.is_continued_by(&next))
    }

    /// Whether `marker` is text in a body, because it is not styled like `style` and one of the
    /// same name that is so styled is still to come in this block.
    fn real_one_follows(&mut self, marker: &Marker, style: &Marker) -> bool {
        if self.body_opener().is_none() || marker.is_styled_like(style) {
            return false;
        }
        if self.cursor.position <= self.text_until {
            return true;
        }
        for (index, later) in self.cursor.markers_ahead() {
            if later.name == marker.name && later.is_styled_like(style) {
                self.text_until = index;
                return true;
            }
            let next = || self.cursor.marker_from(index + 1);
            let is_header = BlockKind::opened_by(&later, next).is_some();
            let is_terminator =
                self.block.kind.is_ended_by(&later) && later.is_styled_like(&self.block.header);
            if is_header || is_terminator {
                break;
            }
        }
        false
    }

    fn start_field(&mut self, field: Field, marker: Marker<'a>) -> ControlFlow<BlockEnd<'a>> {
        let inline = marker.value.unwrap_or_default();
        let mut body = Body {
            inline,
            indent: marker.indent,
            bullet: marker.bullet,
            ..Body::default()
        };
        if field.is_body()
            && let Some(tag) = verbatim_tag(inline)
        {
            body.lines = self.read_until_tag(tag, marker.indent + marker.bullet)?;
            body.verbatim = true;
        }
        // The value of a one-line field may stand on the next line.
        let takes_lines = !body.verbatim && (field.is_body() || is_blank(inline));
        self.open_field = takes_lines.then_some(OpenField {
            field,
            opener: marker,
        });
        self.fence = Fence::read(inline);
        self.block.fields.insert(field, body);
        self.take_heredoc(inline);
        ControlFlow::Continue(())
    }

    fn read_until_tag(
        &mut self,
        tag: &'a str,
        max_indent: usize,
    ) -> ControlFlow<BlockEnd<'a>, Vec<&'a str>> {
        let mut lines = Vec::new();
        while let Some(line) = self.cursor.advance() {
            if line.trim() == tag && indent(line).len() <= max_indent {
                return ControlFlow::Continue(lines);
            }
            lines.push(line);
        }
        ControlFlow::Break(BlockEnd::MissingTag(tag))
    }

    /// Adds a line to the open field. A line that no field takes is dropped.
    fn push_text(&mut self, line: &'a str) {
        if self.open_field.is_none() && !is_blank(line) {
            self.open_implied_field(line);
        }
        let Some(open) = &self.open_field else {
            return;
        };
        let body = self.block.fields.entry(open.field).or_default();
        body.lines.push(line);
        self.fence = Fence::after(self.fence, line);
        if self.fence.is_none() && self.example.as_ref().is_some_and(|example| example.fenced) {
            self.example = None;
        }
        self.take_heredoc(line);
    }

    fn open_implied_field(&mut self, first_line: &str) {
        let block = &mut self.block;
        let Some(field) = block.kind.implied_field() else {
            return;
        };
        // It looks like a field that the model made up. A brief may begin with anything.
        let is_unknown_field = block.kind != BlockKind::Brief
            && Marker::read(first_line)
                .is_some_and(|line| line.in_capitals && line.value.is_some());
        if is_unknown_field || block.fields.contains_key(&field) {
            return;
        }
        let body = Body {
            indent: block.header.indent,
            ..Body::default()
        };
        block.fields.insert(field, body);
        self.open_field = Some(OpenField {
            field,
            opener: block.header.clone(),
        });
    }

    /// Nothing in a command's heredoc is a marker.
    fn take_heredoc(&mut self, line: &'a str) {
        if let Some(open) = &self.open_field
            && open.field == Field::Cmd
            && let Some(heredoc) = self.cursor.read_heredoc(line)
        {
            let command = self.block.fields.entry(Field::Cmd).or_default();
            command.lines.extend(heredoc);
        }
    }
}

/// The `EOF` of `CONTENT: <<EOF`.
fn verbatim_tag(inline: &str) -> Option<&str> {
    let pattern = regex!(r#"^<<-? *['"]?([A-Za-z_][A-Za-z0-9_-]*)['"]?\s*$"#);
    let (_, [tag]) = pattern.captures(inline)?.extract();
    Some(tag)
}
