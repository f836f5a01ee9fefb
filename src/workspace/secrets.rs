//! Finding secrets in text: the values that clk was given, and tokens of well-known shapes.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;
use regex::bytes::Regex;

use crate::events::REDACTION_MARK;

/// A shorter value would be found in ordinary text.
const MIN_SECRET_CHARS: usize = 8;

/// A value made of these words alone stands in for a secret, and redacting it would garble ordinary
/// text.
const PLACEHOLDER_WORDS: &str = "\
    a access anthropic any anything api change changeme default dev development dummy empty \
    example fake here key lm local localhost me my needed no none not ollama openai password \
    placeholder postgres production redacted replace required secret sk studio test testing token \
    unused used value your";

/// No shape holds a quote or a backslash, so replacing one keeps JSON valid.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u)
          sk-(?:ant|proj|or-v1|svcacct|admin)-[\w-]{32,} | sk-[[:alnum:]]{32,}
        | gh[pousr]_[[:alnum:]]{36,} | github_pat_\w{50,} | glpat-[\w-]{20,}
        | A[KS]IA[A-Z0-9]{16}\b | AIza[\w-]{35}
        | xox[abprs]-[0-9]{8,}-[[:alnum:]-]{16,} | [sr]k_live_[[:alnum:]]{24,}
        | npm_[[:alnum:]]{36}\b | pypi-AgE[\w-]{50,} | hf_[[:alnum:]]{34}\b | gsk_[[:alnum:]]{48,}",
    )
});
static EXAMPLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i-u)example|your|dummy|xxxxx|0000000|1234567|abcdefg"));
static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)://[\w.%+-]*:([\w.%+~!*=-]{16,})@"));

static KEY_HEADER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"));
/// A line of a key. An escape is matched on its own, so that the `n` of `\n` does not begin one.
static KEY_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)\\u[[:xdigit:]]{4}|\\.|[[:alnum:]+/=]{16,}"));

#[expect(
    clippy::expect_used,
    reason = "the patterns are fixed, and the tests use each"
)]
fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// Finds and redacts secrets. It is cheap to clone.
#[derive(Clone)]
pub struct Secrets {
    /// Each value that clk was given, as it is and as JSON would escape it.
    values: Arc<[Finder<'static>]>,
}

impl Secrets {
    pub fn new(values: Vec<String>) -> Self {
        let mut forms = BTreeSet::new();
        for value in values.iter().map(|value| value.trim()) {
            if !is_placeholder(value) {
                forms.insert(value.to_owned());
                forms.insert(json_escaped(value));
            }
        }
        let finders = forms.iter().map(|form| Finder::new(form).into_owned());
        Self {
            values: finders.collect(),
        }
    }

    /// Replaces each secret with [`REDACTION_MARK`]. Valid JSON stays valid.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut spans: Vec<_> = self.spans(text.as_bytes()).collect();
        if spans.is_empty() {
            return text.into();
        }
        spans.sort_by_key(|span| span.start);
        let mut redacted = String::new();
        let mut done = 0;
        for span in spans {
            // Secrets that overlap share a mark.
            if span.start >= done {
                let before = &text[done..span.start];
                // A secret that begins inside an escape takes the backslash with it.
                let backslashes = before.len() - before.trim_end_matches('\\').len();
                redacted += &before[..before.len() - backslashes % 2];
                redacted += REDACTION_MARK;
            }
            done = done.max(span.end);
        }
        (redacted + &text[done..]).into()
    }

    pub fn found_in(&self, bytes: &[u8]) -> bool {
        self.spans(bytes).next().is_some()
    }

    /// As [`Self::found_in`], but the password in a proxy's or a database's URL does not count.
    pub fn has_key(&self, bytes: &[u8]) -> bool {
        self.key_spans(bytes).next().is_some()
    }

    /// Where the secrets are, in no order.
    fn spans(&self, bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let passwords = URL_PASSWORD
            .captures_iter(bytes)
            .filter_map(|url| url.get(1))
            .filter(|password| looks_generated(password.as_bytes()));
        self.key_spans(bytes)
            .chain(passwords.map(|password| password.range()))
    }

    fn key_spans(&self, bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let values = self.values.iter().flat_map(|value| {
            let length = value.needle().len();
            value.find_iter(bytes).map(move |at| at..at + length)
        });
        let tokens = TOKEN
            .find_iter(bytes)
            .filter(|token| begins_a_word(&bytes[..token.start()]))
            .filter(|token| !EXAMPLE.is_match(token.as_bytes()))
            .map(|token| token.range());
        let keys = KEY_HEADER
            .find_iter(bytes)
            .flat_map(|header| key_lines(bytes, header.end()));
        values.chain(tokens).chain(keys)
    }
}

/// Source files are full of URLs with made-up passwords, and agents must be able to edit those.
fn looks_generated(password: &[u8]) -> bool {
    let kinds = [
        u8::is_ascii_digit,
        u8::is_ascii_lowercase,
        u8::is_ascii_uppercase,
    ];
    let has_word = password
        .windows(4)
        .any(|part| part.eq_ignore_ascii_case(b"pass"));
    kinds.iter().all(|kind| password.iter().any(kind)) && !has_word && !EXAMPLE.is_match(password)
}

fn is_placeholder(value: &str) -> bool {
    let is_filler = |word: &str| {
        word.bytes().all(|byte| byte.eq_ignore_ascii_case(&b'x'))
            || PLACEHOLDER_WORDS
                .split_whitespace()
                .any(|filler| filler.eq_ignore_ascii_case(word))
    };
    // A mark in place of a number would break the JSON that holds it.
    value.chars().count() < MIN_SECRET_CHARS
        || value.parse::<u64>().is_ok()
        || value
            .split(|letter: char| letter.is_ascii_punctuation() || letter == ' ')
            .all(is_filler)
}

fn json_escaped(value: &str) -> String {
    let quoted = serde_json::Value::from(value).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Tells `sk-…` from `task-…`. An escaped line end or a colour code also ends a word.
fn begins_a_word(before: &[u8]) -> bool {
    matches!(before, [.., b'\\', _] | [.., b'0'..=b'9' | b'[', b'm'])
        || !before.last().is_some_and(u8::is_ascii_alphanumeric)
}

/// The body of a private key. It is found line by line, because quotes, escapes or line numbers may
/// stand between its lines.
fn key_lines(bytes: &[u8], header_end: usize) -> Vec<Range<usize>> {
    const MIN_FIRST_LINE: usize = 60;
    const MAX_GAP_BEFORE_FIRST: usize = 160;
    const MAX_GAP: usize = 32;
    const MAX_KEY_BYTES: usize = 16 * 1024;

    let body = &bytes[header_end..bytes.len().min(header_end + MAX_KEY_BYTES)];
    let footer = memchr::memmem::find(body, b"-----").unwrap_or(body.len());
    let candidates = KEY_LINE
        .find_iter(&body[..footer])
        .filter(|found| !found.as_bytes().starts_with(b"\\"))
        .skip_while(|line| line.len() < MIN_FIRST_LINE);
    let mut lines = Vec::new();
    let mut latest_start = MAX_GAP_BEFORE_FIRST;
    for line in candidates {
        if line.start() > latest_start {
            break;
        }
        lines.push(header_end + line.start()..header_end + line.end());
        latest_start = line.end() + MAX_GAP;
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tokens are put together here, so that this file holds none.
    fn noise(length: usize) -> String {
        "Q7mZ2kLp9XvB4nRt".chars().cycle().take(length).collect()
    }

    #[test]
    fn secrets_leave_plain_text_and_json_alike() {
        let values = ["pa\"ss\\wörd\\", "overlap-one-two", "one-two-three"];
        let secrets = Secrets::new(values.map(String::from).into());
        let tokens = [
            format!("sk-ant-api03-{}", noise(90)),
            format!("ghp_{}", noise(36)),
            format!("AKIA{}", "Q7".repeat(8)),
        ];
        for secret in tokens
            .iter()
            .map(String::as_str)
            .chain([values[0], "overlap-one-two-three"])
        {
            let around = |inside: &str| format!("é\n{inside}\n\x1b[1m{inside} \"{inside}\"");
            let text = around(secret);
            let clean = around(REDACTION_MARK);
            assert!(secrets.found_in(text.as_bytes()));
            assert!(!secrets.found_in(clean.as_bytes()));
            assert_eq!(secrets.redact(&text), clean);
            assert_eq!(secrets.redact(&json_escaped(&text)), json_escaped(&clean));
        }
    }

    #[test]
    fn a_value_that_begins_inside_an_escape_leaves_valid_json() {
        let redacted = Secrets::new(vec!["n0t-f0r-y0u".into()]).redact(r#""a\n0t-f0r-y0u""#);
        assert!(
            serde_json::from_str::<String>(&redacted).is_ok(),
            "{redacted}"
        );
    }

    #[test]
    fn a_private_key_loses_its_body_even_when_cut_short() {
        let secrets = Secrets::new(Vec::new());
        for end in [
            "-----END RSA PRIVATE KEY-----\nAnOrdinaryLongIdentifier",
            "",
        ] {
            let key = |line: &str| {
                format!("-----BEGIN RSA PRIVATE KEY-----\r\n 2| {line}\r\n{line}\n{end}")
            };
            assert_eq!(secrets.redact(&key(&noise(64))), key(REDACTION_MARK));
            assert_eq!(
                secrets.redact(&json_escaped(&key(&noise(64)))),
                json_escaped(&key(REDACTION_MARK))
            );
        }
    }

    #[test]
    fn placeholders_examples_and_code_are_left_alone() {
        let values = [
            "short",
            "not-needed",
            "Password",
            "localhost",
            "<your_api_key_here>",
            "sk-xxxxxxxx",
            "86400000",
        ];
        let text = format!(
            "{} AKIAIOSFODNN7EXAMPLE task-{} ghp_{} sk-learn-is-a-library-for-machine-learning \
             pem.starts_with(\"-----BEGIN PRIVATE KEY-----\") && hasAnOrdinaryLongName",
            values.join(" "),
            noise(40),
            "x".repeat(36),
        );
        assert_eq!(
            Secrets::new(values.map(String::from).into()).redact(&text),
            text
        );
    }
}
