//! Reads the body of a successful answer: one JSON value, a value on each line, or server-sent
//! events with a value in each.

use std::io::{self, Cursor};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt, future};
use reqwest::Response;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use sse_stream::SseByteStream;
use tokio::io::AsyncBufReadExt;
use tokio::time::{Instant, timeout_at};
use tokio_util::io::StreamReader;

use super::server::{Server, has_content_type};
use crate::agents::lenient;
use crate::events::Failure;

/// A stream spends some hundreds of bytes on each token.
const MAX_BODY_BYTES: usize = 64 << 20;
/// What OpenAI's API sends in place of a last value.
const END_OF_STREAM: &str = "[DONE]";

type Texts = BoxStream<'static, io::Result<String>>;

/// A body that is still arriving. Reading it fails if the server goes silent, sends too much, or
/// reports an error in place of a value.
pub struct Body<'a> {
    server: &'a Server,
    /// The data of each event, or else each line.
    pieces: Texts,
    pub is_event_stream: bool,
    /// The latest piece that was news, and when it came.
    latest: (String, Instant),
}

impl<'a> Body<'a> {
    pub fn new(server: &'a Server, response: Response) -> Self {
        let is_event_stream = has_content_type(&response, "text/event-stream");
        let mut pieces = lines(response);
        if is_event_stream {
            pieces = event_data(pieces);
        }
        Self {
            server,
            pieces,
            is_event_stream,
            latest: (String::new(), Instant::now()),
        }
    }

    /// The next value of a stream, or `None` at its end.
    pub async fn next<T: DeserializeOwned + Default>(&mut self) -> Result<Option<T>, Failure> {
        while let Some(piece) = self.next_piece().await? {
            match piece.trim() {
                "" => {}
                END_OF_STREAM => break,
                json => return Ok(Some(self.parse(json)?)),
            }
        }
        Ok(None)
    }

    /// The whole body as one value.
    pub async fn whole<T: DeserializeOwned + Default>(mut self) -> Result<T, Failure> {
        let mut json = String::new();
        while let Some(piece) = self.next_piece().await? {
            json.push_str(&piece);
            json.push('\n');
        }
        self.parse(&json)
    }

    async fn next_piece(&mut self) -> Result<Option<String>, Failure> {
        let server = self.server;
        let (latest, heard) = &mut self.latest;
        let piece = timeout_at(*heard + server.patience(), self.pieces.try_next()).await;
        let piece = piece.map_err(|_| server.silence())?;
        // A server that only keeps the connection alive sends blanks, or the same again.
        if let Ok(Some(piece)) = &piece
            && !piece.trim().is_empty()
            && piece != latest
        {
            self.latest = (piece.clone(), Instant::now());
        }
        piece.map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => server.silence(),
            io::ErrorKind::FileTooLarge => {
                server.cut_stream(&format!("sent over {} MiB", MAX_BODY_BYTES >> 20))
            }
            _ => server.cut_stream(&format!("broke off its answer: {error}")),
        })
    }

    fn parse<T: DeserializeOwned + Default>(&self, json: &str) -> Result<T, Failure> {
        let server = self.server;
        let value: Value = serde_json::from_str(json)
            .map_err(|error| server.cut_stream(&format!("sent broken JSON: {error}")))?;
        match &value["error"] {
            Value::Null => Ok(lenient::read(&value)),
            // Only the error is classified, because the same value may hold text of the reply.
            error => Err(server.reported_error(None, &json!({ "error": error }).to_string())),
        }
    }
}

/// The lines of a body, without their endings. Bytes that are not UTF-8 are replaced.
fn lines(response: Response) -> Texts {
    let mut received = 0;
    let chunks = response.bytes_stream().map(move |chunk| match chunk {
        Ok(chunk) => {
            received += chunk.len();
            if received > MAX_BODY_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            Ok(chunk)
        }
        Err(error) if error.is_timeout() => Err(io::ErrorKind::TimedOut.into()),
        Err(error) => Err(io::Error::other(error)),
    });
    let reader = StreamReader::new(chunks.boxed()).split(b'\n');
    let lines = stream::try_unfold(reader, |mut reader| async {
        let Some(bytes) = reader.next_segment().await? else {
            return Ok(None);
        };
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_start_matches('\u{feff}').trim_end_matches('\r');
        Ok(Some((line.to_owned(), reader)))
    });
    lines.boxed()
}

/// The data of each server-sent event.
///
/// The standard ends an event with a blank line, and drops one that has none. Lenient servers leave
/// it out, so one is added at the end, and after a first `data:` line that is a whole value.
fn event_data(lines: Texts) -> Texts {
    let mut data_continues = false;
    let last_line = stream::once(future::ok(String::new()));
    let standard = lines.chain(last_line).map_ok(move |mut line| {
        match line.strip_prefix("data:") {
            Some(data) if !data_continues && is_whole_value(data) => line.push('\n'),
            Some(_) => data_continues = true,
            None if line.is_empty() => data_continues = false,
            None => {}
        }
        line.push('\n');
        Cursor::new(line)
    });
    SseByteStream::new(standard)
        .map_ok(|event| event.data.unwrap_or_default())
        .map_err(|error| match error {
            sse_stream::Error::Body(cause) => match cause.downcast::<io::Error>() {
                Ok(cause) => *cause,
                Err(cause) => io::Error::other(cause),
            },
            error => io::Error::other(error),
        })
        .boxed()
}

fn is_whole_value(data: &str) -> bool {
    matches!(data.trim(), "" | END_OF_STREAM) || serde_json::from_str::<IgnoredAny>(data).is_ok()
}
