//! A block whose lines have been sorted into fields, but not yet interpreted.

use std::collections::BTreeMap;

use super::body::Body;
use super::fence::Fence;
use super::grammar::{BlockKind, Field};
use super::marker::Marker;
use crate::pattern::regex;
use crate::protocol::lines::is_blank;

/// What ended a block.
#[derive(Clone, Copy, PartialEq)]
pub enum BlockEnd<'a> {
    /// Its own `END_…` line.
    Terminator,
    /// Another block, a one-line block or reasoning began.
    NextHeader,
    EndOfReply,
    /// The reply ended, and the block's text holds the header of another.
    RanIntoAnother,
    /// The reply ended inside a `<<TAG` body.
    MissingTag(&'a str),
}

/// A block as the reader found it. It may lack fields that its kind requires.
pub struct RawBlock<'a> {
    pub kind: BlockKind,
    pub header: Marker<'a>,
    pub fields: BTreeMap<Field, Body<'a>>,
    /// An edit's pairs of OLD and NEW before the last, which is in `fields`.
    pub earlier_pairs: Vec<(Body<'a>, Body<'a>)>,
    pub end: BlockEnd<'a>,
    /// The index of the first line with a `</think>` that nothing in the block opened.
    pub stray_think_end: Option<usize>,
}

impl<'a> RawBlock<'a> {
    /// Without its terminator, a block's last field also took what followed it: the end of the
    /// `enclosing` fence, or a remark after a command. This removes those lines and returns them.
    pub fn split_off_tail(&mut self, enclosing: Option<Fence<'a>>) -> Vec<&'a str> {
        let holds_text = self.kind.holds_text();
        let Some((field, body)) = self.last_field() else {
            return Vec::new();
        };
        if body.verbatim {
            return Vec::new();
        }
        let is_plain_command =
            *field == Field::Cmd && !body.dedented().iter().any(|line| line.contains("<<"));

        let mut open_fence = Fence::read(body.inline);
        let mut tail_start = None;
        for (index, line) in body.lines.iter().enumerate() {
            let closes_enclosing = enclosing.is_some_and(|fence| fence.is_closed_by(line));
            let follows_gap = index > 0 && is_blank(body.lines[index - 1]);
            let is_remark = is_plain_command && follows_gap && is_sentence(line);
            if open_fence.is_none() && (closes_enclosing || is_remark) {
                if !holds_text {
                    return body.lines.split_off(index);
                }
                tail_start = Some(index);
            }
            open_fence = Fence::after(open_fence, line);
        }
        // In free text, a fence that is closed again was the text's own.
        match tail_start {
            Some(index) if open_fence.is_some() => body.lines.split_off(index),
            _ => Vec::new(),
        }
    }

    /// All lines are slices of one reply, so the latest has the highest address.
    fn last_field(&mut self) -> Option<(&Field, &mut Body<'a>)> {
        self.fields
            .iter_mut()
            .max_by_key(|(_, body)| body.lines.last().map(|line| line.as_ptr()))
    }
}

fn is_sentence(line: &str) -> bool {
    regex!(r"^[A-Z][a-z']*,? .*[.:!]\s*$").is_match(line)
}
