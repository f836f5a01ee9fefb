//! A vendor's program while it runs.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader, Split, Take};
use tokio::process::{ChildStderr, ChildStdout};

use crate::events::Exit;
use crate::exec::process::ChildProcess;

/// Some programs repeat the prompt, and the reply so far, with every piece.
const MAX_OUTPUT_BYTES: u64 = 1 << 30;
const KEPT_STDERR_BYTES: usize = 64 << 10;
/// How long a program that has closed its output may take to exit.
const EXIT_WAIT: Duration = Duration::from_secs(5);

type Lines<R> = Split<BufReader<Take<R>>>;

/// A program whose output is read line by line. Dropping it kills the program.
pub struct Program {
    child: ChildProcess,
    stdout: Lines<ChildStdout>,
    stderr: Stderr,
}

/// One line that a program has printed.
pub enum Line {
    Stdout(String),
    Stderr(String),
}

struct Stderr {
    lines: Lines<ChildStderr>,
    beginning: String,
}

impl Program {
    pub fn new(mut child: ChildProcess) -> io::Result<Self> {
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let stderr = Stderr {
            lines: lines(stderr),
            beginning: String::new(),
        };
        Ok(Self {
            child,
            stdout: lines(stdout),
            stderr,
        })
    }

    /// `None` at the end of its standard output. Dropping the future loses nothing.
    pub async fn next_line(&mut self) -> Option<Line> {
        tokio::select! {
            line = next(&mut self.stdout) => line.map(Line::Stdout),
            Some(line) = self.stderr.next() => Some(Line::Stderr(line)),
        }
    }

    /// It is gone when this returns, so it changes no file afterwards.
    pub async fn stop(&mut self) -> io::Result<()> {
        self.end(Duration::ZERO).await.map(drop)
    }

    /// For one whose output has ended: how it exited, and the beginning of its stderr.
    pub async fn wait(&mut self) -> io::Result<(Exit, String)> {
        let exit = self.end(EXIT_WAIT).await?;
        Ok((exit, self.stderr.beginning.clone()))
    }

    async fn end(&mut self, patience: Duration) -> io::Result<Exit> {
        let read_the_rest = async { while self.stderr.next().await.is_some() {} };
        let (exit, ()) = tokio::join!(self.child.wait_within(patience), read_the_rest);
        exit
    }
}

impl Stderr {
    async fn next(&mut self) -> Option<String> {
        let line = next(&mut self.lines).await?;
        let room = KEPT_STDERR_BYTES.saturating_sub(self.beginning.len());
        if room > 0 {
            self.beginning
                .extend([&line[..line.floor_char_boundary(room)], "\n"]);
        }
        Some(line)
    }
}

fn lines<R: AsyncRead + Unpin>(stream: R) -> Lines<R> {
    BufReader::new(stream.take(MAX_OUTPUT_BYTES)).split(b'\n')
}

async fn next<R: AsyncRead + Unpin>(lines: &mut Lines<R>) -> Option<String> {
    let line = lines.next_segment().await.ok()??;
    Some(String::from_utf8_lossy(&line).into_owned())
}
