//! The pass over a whole reply, which tells blocks, prose and reasoning apart.

use super::cursor::Cursor;
use super::fence::Fence;
use super::grammar::BlockKind;
use super::marker::Marker;
use super::raw::{BlockEnd, RawBlock};
use super::{one_line, reader, reasoning};
use crate::events::{Block, Finish};
use crate::protocol::lines::{BOM, is_blank};

pub const MAX_REPLY_BYTES: usize = 2 << 20;
/// More would crowd the model's next prompt.
const MAX_FAULTS: usize = 10;
const TRUNCATED: &str = "The reply was cut off at the output limit: send less at a time, and build \
    a long file with one write and then appends.";

/// What a reply says. Any text parses to one of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parsed {
    pub blocks: Vec<Block>,
    /// What the reply says outside its blocks and its reasoning.
    pub prose: String,
    /// What the model must fix, a sentence each. If there is any, no block is to be applied.
    pub faults: Vec<String>,
}

/// The last block may lack its terminator only if `finish` says that the reply is complete.
pub fn parse(text: &str, finish: Finish) -> Parsed {
    if text.len() > MAX_REPLY_BYTES {
        let fault = format!(
            "The reply is over {} MiB: send the work in smaller replies.",
            MAX_REPLY_BYTES >> 20
        );
        return Parsed {
            faults: vec![fault],
            ..Parsed::default()
        };
    }
    let mut cursor = Cursor::new(text.trim_start_matches(BOM));
    let mut parser = Parser::default();
    while let Some(line) = cursor.advance() {
        let Some(line) = parser.skip_reasoning(line) else {
            continue;
        };
        let Some(marker) = Marker::read(line) else {
            parser.add_prose(line);
            continue;
        };
        match cursor.header(&marker) {
            Some(kind) => parser.read_block(&mut cursor, kind, marker, finish),
            None => parser.read_lone_marker(line, &marker),
        }
    }

    let mut faults = parser.faults;
    if finish == Finish::Truncated {
        faults.insert(0, TRUNCATED.into());
    }
    faults.dedup();
    faults.truncate(MAX_FAULTS);
    Parsed {
        blocks: parser.blocks,
        prose: parser.prose.join("\n").trim().into(),
        faults,
    }
}

#[derive(Default)]
struct Parser<'a> {
    blocks: Vec<Block>,
    prose: Vec<&'a str>,
    faults: Vec<String>,
    reasoning: Reasoning,
    /// The fence that is open between blocks.
    fence: Option<Fence<'a>>,
    /// That fence stands round a block, so neither of its lines is prose.
    fence_wraps_block: bool,
    /// The last block, if it held free text. Its terminator may have been a line of that text.
    last_text_block: Option<TextBlock>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Reasoning {
    #[default]
    NotSeen,
    Open,
    Closed,
}

struct TextBlock {
    kind: BlockKind,
    /// How many lines of prose came before its end.
    prose_before: usize,
}

impl<'a> Parser<'a> {
    /// What follows the last reasoning on this line, or `None` if the line ends inside reasoning.
    fn skip_reasoning(&mut self, line: &'a str) -> Option<&'a str> {
        let mut visible_from = 0;
        for tag in reasoning::tags(line) {
            let closes = reasoning::is_closing(&tag);
            if self.reasoning == Reasoning::Open {
                if !closes {
                    continue;
                }
            } else if reasoning::is_mentioned(line, &tag) {
                continue;
            } else if closes {
                // The chat template opened the reasoning, so all that came before was part of it.
                *self = Self::default();
            } else {
                let before = &line[visible_from..tag.start()];
                if !is_blank(before) {
                    self.prose.push(before);
                }
            }
            self.reasoning = if closes {
                Reasoning::Closed
            } else {
                Reasoning::Open
            };
            visible_from = tag.end();
        }
        if self.reasoning == Reasoning::Open {
            None
        } else if visible_from > 0 {
            Some(line[visible_from..].trim_start())
        } else {
            Some(line)
        }
    }

    fn add_prose(&mut self, line: &'a str) {
        self.fence = Fence::after(self.fence, line);
        if self.fence.is_none() && self.fence_wraps_block {
            self.fence_wraps_block = false;
        } else {
            self.prose.push(line);
        }
    }

    /// A marker that stands outside any block and opens none.
    fn read_lone_marker(&mut self, line: &'a str, marker: &Marker<'a>) {
        if let Some((block, rest)) = one_line::block(marker) {
            self.blocks.push(block);
            if !rest.is_empty() {
                self.prose.push(rest);
            }
            return;
        }
        let ends_again = |block: &mut TextBlock| block.kind.is_ended_by(marker);
        let Some(block) = self.last_text_block.take_if(ends_again) else {
            self.add_prose(line);
            return;
        };
        // What lies between the two terminators may have been meant for the block's body.
        let mut between = self.prose.iter().skip(block.prose_before);
        if between.any(|line| !is_blank(line)) {
            self.faults.push(format!(
                "There is an {} outside any block: if a body holds that line, open it with \
                 `<<EOF`, as in `CONTENT: <<EOF`, and close it with a line `EOF`.",
                block.kind.terminator()
            ));
        }
    }

    fn read_block(
        &mut self,
        cursor: &mut Cursor<'a>,
        kind: BlockKind,
        header: Marker<'a>,
        finish: Finish,
    ) {
        let follows_fence = self
            .prose
            .last()
            .is_some_and(|line| Fence::read(line).is_some());
        if follows_fence && self.fence.is_some() && !self.fence_wraps_block {
            self.prose.pop();
            self.fence_wraps_block = true;
        }

        let mut raw = reader::read_block(cursor, kind, header);
        if let Some(line_index) = self.end_of_draft(&raw) {
            // Forget all so far, and go on from the closing tag.
            *self = Self {
                reasoning: Reasoning::Open,
                ..Self::default()
            };
            cursor.position = line_index;
            return;
        }
        if raw.end != BlockEnd::Terminator {
            for line in raw.split_off_tail(self.fence) {
                self.add_prose(line);
            }
        }

        let result = match unclosed_fault(&raw, finish) {
            None => raw.interpret(),
            // The truncation is the one fault to report.
            Some(_) if finish == Finish::Truncated => return,
            Some(fault) => Err(fault),
        };
        match result {
            Ok(blocks) => self.blocks.extend(blocks),
            Err(fault) => self.faults.push(fault),
        }
        self.last_text_block = kind.holds_text().then_some(TextBlock {
            kind,
            prose_before: self.prose.len(),
        });
    }

    /// If the block is only a draft, in reasoning that has no opening tag, the index of the line
    /// that closes that reasoning.
    fn end_of_draft(&self, raw: &RawBlock) -> Option<usize> {
        let tag_is_text = raw.end == BlockEnd::Terminator && raw.kind.holds_text();
        if tag_is_text || self.reasoning != Reasoning::NotSeen {
            return None;
        }
        raw.stray_think_end
    }
}

/// The fault of a block that is not known to be whole.
fn unclosed_fault(raw: &RawBlock, finish: Finish) -> Option<String> {
    let terminator = raw.kind.terminator();
    let problem = match raw.end {
        BlockEnd::Terminator | BlockEnd::NextHeader => return None,
        BlockEnd::EndOfReply if finish == Finish::Complete => return None,
        BlockEnd::EndOfReply => format!("is not closed: end it with a line `{terminator}`."),
        BlockEnd::MissingTag(tag) => format!("opens `<<{tag}`: close it with a line `{tag}`."),
        BlockEnd::RanIntoAnother => format!(
            "runs into the next block: end each block with its own `{terminator}` line, or, if \
             that block is part of the text, open the body with `<<EOF` and close it with a line \
             `EOF`."
        ),
    };
    Some(format!("{} {problem}", raw.label()))
}
