//! A command's output, of which only the head and the tail are kept.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::pattern::regex;

pub const HEAD_BYTES: usize = 8 * 1024;
pub const TAIL_BYTES: usize = 24 * 1024;
const KEPT_BYTES: usize = HEAD_BYTES + TAIL_BYTES;
const CHUNK_BYTES: usize = 64 * 1024;

/// Where to cut, best first. A cut inside a word could halve a secret, which would then escape
/// redaction.
const SEPARATORS: [&[u8]; 2] = [b"\n", b"\r\t \""];

/// The head and the tail of a stream, in bounded memory.
#[derive(Default)]
pub struct OutputBuffer {
    /// The head, directly followed by the tail.
    kept: Vec<u8>,
    /// How many bytes were between them.
    left_out: usize,
}

impl OutputBuffer {
    /// Takes over what another machine has kept. `None` if it has not kept to the same bounds.
    pub fn from_parts(kept: Vec<u8>, left_out: usize) -> Option<Self> {
        let fits = if left_out == 0 {
            kept.len() <= KEPT_BYTES
        } else {
            kept.len() == KEPT_BYTES
        };
        fits.then_some(Self { kept, left_out })
    }

    /// Reads `source` to its end, and shows `inspect` every byte. Cancelling this loses nothing.
    pub async fn read_all(
        &mut self,
        source: &mut (impl AsyncRead + Unpin),
        mut inspect: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        self.kept.reserve(KEPT_BYTES + CHUNK_BYTES);
        loop {
            let length = source.read_buf(&mut self.kept).await?;
            if length == 0 {
                return Ok(());
            }
            inspect(&self.kept[self.kept.len() - length..]);
            let excess = self.kept.len().saturating_sub(KEPT_BYTES);
            if excess > 0 {
                self.kept.drain(HEAD_BYTES..HEAD_BYTES + excess);
                self.left_out += excess;
            }
        }
    }

    /// Less the codes for colours and the cursor, which some tools print whatever they are told.
    pub fn into_text(self) -> String {
        let codes =
            regex!(r"\x1b\[[0-?]*[\x20-/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b\(B");
        codes.replace_all(&self.into_raw_text(), "").into_owned()
    }

    fn into_raw_text(self) -> String {
        if self.left_out == 0 {
            return String::from_utf8_lossy(&self.kept).into_owned();
        }
        let (head, tail) = self.kept.split_at(HEAD_BYTES);
        let head = up_to_last_separator(head);
        let tail = after_first_separator(tail);
        let left_out = self.left_out + self.kept.len() - head.len() - tail.len();
        format!(
            "{}[… {left_out} bytes left out …]\n{}",
            String::from_utf8_lossy(head),
            String::from_utf8_lossy(tail)
        )
    }
}

fn up_to_last_separator(head: &[u8]) -> &[u8] {
    for separators in SEPARATORS {
        if let Some(at) = head.iter().rposition(|byte| separators.contains(byte)) {
            return &head[..=at];
        }
    }
    &[]
}

fn after_first_separator(tail: &[u8]) -> &[u8] {
    // A cut at the final newline would leave nothing.
    let searched = tail.trim_ascii_end();
    for separators in SEPARATORS {
        if let Some(at) = searched.iter().position(|byte| separators.contains(byte)) {
            return &tail[at + 1..];
        }
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn text_of(mut bytes: &[u8]) -> String {
        let mut output = OutputBuffer::default();
        output.read_all(&mut bytes, |_| {}).await.unwrap();
        output.into_text()
    }

    #[tokio::test]
    async fn short_output_is_whole() {
        assert_eq!(text_of(b"caf\xc3\xa9 \xff").await, "café \u{fffd}");
    }

    #[tokio::test]
    async fn long_output_is_cut_between_lines_and_every_byte_is_counted() {
        let all: String = (0..100_000)
            .map(|number| format!("line {number:07}\n"))
            .collect();
        let text = text_of(all.as_bytes()).await;
        let (head, rest) = text.split_once("[… ").unwrap();
        let (count, tail) = rest.split_once(" bytes left out …]\n").unwrap();
        assert!(all.starts_with(head) && head.ends_with('\n') && head.len() > HEAD_BYTES - 13);
        assert!(all.ends_with(tail) && tail.starts_with("line ") && tail.len() > TAIL_BYTES - 14);
        assert_eq!(
            head.len() + count.parse::<usize>().unwrap() + tail.len(),
            all.len()
        );
    }

    #[tokio::test]
    async fn one_long_line_is_cut_between_words() {
        let text = text_of(("unhalved ".repeat(20_000) + "\n").as_bytes()).await;
        let rest = text.replace("unhalved ", "");
        assert!(
            text.len() > TAIL_BYTES && rest.starts_with('[') && rest.ends_with("]\n\n"),
            "{rest}"
        );
    }
}
