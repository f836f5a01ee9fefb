//! Replies as they arrive, cut down to the latest lines of each and without secrets.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, watch};
use tokio::time::MissedTickBehavior;

use super::message::Progress;
use crate::events::RequestId;
use crate::text::headline;
use crate::workspace::secrets::Secrets;

/// Subscribers hear of new text at most this often.
const PACE: Duration = Duration::from_millis(100);
const SHOWN_LINES: usize = 8;
const MAX_REPLIES: usize = 32;
/// Enough to hold a private key from its header on.
const KEPT_BYTES: usize = 8192;
/// Stands where text was lost.
const GAP: char = '\0';

/// Keeps `progress` up to date with the pieces of text that the agents receive.
pub async fn publish(
    mut pieces: broadcast::Receiver<(RequestId, String)>,
    secrets: &Secrets,
    progress: &watch::Sender<Progress>,
) -> Infallible {
    let mut replies = Replies::default();
    let mut has_changed = false;
    let mut pace = tokio::time::interval(PACE);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = pace.tick(), if has_changed => {
                let lines = replies.last_lines(secrets);
                progress.send_modify(|progress| progress.streaming = lines);
                has_changed = false;
            }
            piece = pieces.recv() => {
                match piece {
                    Ok((id, piece)) => replies.append(id, &piece),
                    Err(RecvError::Lagged(_)) => replies.mark_gap(),
                    Err(RecvError::Closed) => return std::future::pending().await,
                }
                has_changed = true;
            }
        }
    }
}

/// The end of each task's latest reply, newest first.
#[derive(Default)]
struct Replies(Vec<(RequestId, String)>);

impl Replies {
    fn append(&mut self, id: RequestId, piece: &str) {
        let earlier = self
            .0
            .extract_if(.., |(other, _)| other.task == id.task)
            .next();
        let mut text = match earlier {
            Some((other, text)) if other == id => text,
            _ => String::new(),
        };
        text.push_str(piece);
        if text.len() > KEPT_BYTES {
            let cut = text.ceil_char_boundary(text.len() - KEPT_BYTES);
            text.replace_range(..cut, &GAP.to_string());
        }
        self.0.insert(0, (id, text));
        self.0.truncate(MAX_REPLIES);
    }

    fn mark_gap(&mut self) {
        for (_, text) in &mut self.0 {
            text.push(GAP);
        }
    }

    fn last_lines(&self, secrets: &Secrets) -> Vec<(RequestId, String)> {
        let replies = self.0.iter();
        replies
            .filter_map(|(id, text)| Some((id.clone(), last_lines(text, secrets)?)))
            .collect()
    }
}

/// Half a secret cannot be recognised, so a word is left out while it could be one: unfinished, or
/// torn by a gap.
fn last_lines(text: &str, secrets: &Secrets) -> Option<String> {
    let redacted = secrets.redact(text.trim_end_matches(|c: char| c.is_ascii_graphic()));
    let mut lines = Vec::from_iter(redacted.lines().map(without_torn_words));
    lines.retain(|line| !line.trim().is_empty());
    let shown = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
    (!shown.is_empty()).then(|| shown.join("\n"))
}

fn without_torn_words(line: &str) -> String {
    let indent = &line[..line.len() - line.trim_start().len()];
    let words = Vec::from_iter(line.split_whitespace().filter(|word| !word.contains(GAP)));
    format!("{indent}{}", headline(&words.join(" "), 200))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_key_shows_however_it_is_cut() {
        let secrets = Secrets::new(vec!["ZQ81-ZQ82-ZQ83-ZQ84".to_owned()]);
        let reply = "First.\nThe key is ZQ81-ZQ82-ZQ83-ZQ84 today ";
        for cut in 0..reply.len() {
            let torn = format!(
                "{}{GAP}{}",
                &reply[..cut],
                &reply[reply.len().min(cut + 3)..]
            );
            for text in [&reply[..cut], &torn] {
                assert!(
                    !last_lines(text, &secrets).unwrap_or_default().contains('Z'),
                    "{text:?}"
                );
            }
        }
        assert_eq!(
            last_lines(reply, &secrets).unwrap(),
            "First.\nThe key is [clk:redacted] today"
        );
    }
}
