//! The dashboard in a real pseudo-terminal, against a mock model.

#![cfg(test)]

use std::io::{Read, Write};
use std::net::TcpListener;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

const CLK: &str = env!("CARGO_BIN_EXE_clk");
const ROWS: NonZeroU16 = NonZeroU16::new(30).unwrap();
const COLUMNS: NonZeroU16 = NonZeroU16::new(120).unwrap();
const KEY: &str = "k7Qz-91xW-mock-55Lp";
const PLAN: &str = "PROPOSE_ROLE: poet\nROLE: Writes verse\nPROMPT:\nRhyme.\nEND_ROLE\n\
    PROPOSE_WORKFLOW: verse\nYAML:\n\
    stages:\n  - id: poem\n    agent: poet\n    objective: Write it.\nEND_WORKFLOW\n";
const FLAGS: [&str; 4] = ["--validate", "test -s poem.txt", "--max-iterations", "0"];

/// A project, and a model that never finishes a reply in the stage `stalls`.
struct World {
    folder: tempfile::TempDir,
    endpoint: String,
    stalls: Arc<Mutex<&'static str>>,
    prompts: Arc<Mutex<Vec<String>>>,
}

fn serve(listener: TcpListener, stalls: &Mutex<&str>, prompts: &Mutex<Vec<String>>) {
    const HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close";
    let server = tiny_http::Server::from_listener(listener, None).unwrap();
    let mut stalled = Vec::new();
    for mut request in server.incoming_requests() {
        let mut headers = request.headers().iter();
        let stage = headers.find(|header| header.field.equiv("X-Clk-Stage"));
        let stage = stage.unwrap().value.to_string();
        let prompt = std::io::read_to_string(request.as_reader()).unwrap();
        prompts.lock().unwrap().push(prompt);
        let is_stalled = stage == *stalls.lock().unwrap();
        let text = match &*stage {
            _ if is_stalled => format!("Musing on {KEY} now\n"),
            "cast" => PLAN.to_owned(),
            "review" => "VERDICT: accept\n".to_owned(),
            _ => format!("ACTION: write\nPATH: poem.txt\nCONTENT:\nOde to {stage}\nEND_ACTION\n"),
        };
        let finish = (!is_stalled).then_some("stop");
        let choice = json!({ "delta": { "content": text }, "finish_reason": finish });
        let body = format!("data: {}\n\n", json!({ "choices": [choice] }));
        // A stalled reply promises one byte more than ever comes.
        let length = body.len() + usize::from(is_stalled);
        let mut socket = request.into_writer();
        let _ = write!(socket, "{HEAD}\r\nContent-Length: {length}\r\n\r\n{body}");
        let _ = socket.flush();
        if is_stalled {
            stalled.push(socket);
        }
    }
}

impl World {
    fn new(stalls: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let world = Self {
            folder: tempfile::tempdir().unwrap(),
            endpoint: format!("http://{}/v1", listener.local_addr().unwrap()),
            stalls: Arc::new(stalls.into()),
            prompts: Arc::default(),
        };
        std::fs::create_dir(world.root()).unwrap();
        let stalls = world.stalls.clone();
        let prompts = world.prompts.clone();
        thread::spawn(move || serve(listener, &stalls, &prompts));
        world
    }

    fn root(&self) -> PathBuf {
        self.folder.path().join("project")
    }

    fn env(&self) -> [(&str, &str); 6] {
        [
            ("PATH", "/usr/bin:/bin"),
            ("HOME", self.folder.path().to_str().unwrap()),
            ("CLK_PROVIDER", "openai"),
            ("CLK_OPENAI_ENDPOINT", &self.endpoint),
            ("CLK_OPENAI_MODEL", "mock"),
            ("OPENAI_API_KEY", KEY),
        ]
    }

    fn clk(&self, args: &[&str]) -> Output {
        Command::new(CLK)
            .args(args)
            .current_dir(self.root())
            .env_clear()
            .envs(self.env())
            .output()
            .unwrap()
    }

    fn status(&self) -> String {
        let status: serde_json::Value =
            serde_json::from_slice(&self.clk(&["status", "--json"]).stdout).unwrap();
        status["status"].as_str().unwrap().to_owned()
    }

    fn terminal(&self, args: &[&str]) -> Terminal {
        self.terminal_with(args, &[])
    }

    fn terminal_with(&self, args: &[&str], more_env: &[(&str, &str)]) -> Terminal {
        let pty = native_pty_system()
            .openpty(PtySize {
                rows: ROWS.get(),
                cols: COLUMNS.get(),
                ..PtySize::default()
            })
            .unwrap();
        let mut command = CommandBuilder::new(CLK);
        command.args(args);
        command.cwd(self.root());
        command.env_clear();
        for (name, value) in self.env().iter().chain(more_env) {
            command.env(name, value);
        }
        let parser = Mutex::new(vt100::Parser::new(ROWS, COLUMNS, 0));
        let mut output = pty.master.try_clone_reader().unwrap();
        let terminal = Terminal {
            child: pty.slave.spawn_command(command).unwrap(),
            keys: pty.master.take_writer().unwrap(),
            parser: parser.into(),
            master: pty.master,
        };
        let parser = terminal.parser.clone();
        let mut bytes = [0; 4096];
        thread::spawn(move || {
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                parser.lock().unwrap().process(&bytes[..length]);
            }
        });
        terminal
    }

    fn run(&self) -> Terminal {
        self.terminal(&[&["run", "A poem"], &FLAGS[..]].concat())
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.clk(&["stop"]);
    }
}

/// A clk process, and the screen that it has drawn.
struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    parser: Arc<Mutex<vt100::Parser>>,
    master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    #[track_caller]
    fn until(&mut self, what: &str, reached: impl Fn(&mut Self) -> bool) -> &mut Self {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !reached(self) {
            assert!(
                Instant::now() < deadline,
                "never saw {what}:\n{}",
                self.contents()
            );
            thread::sleep(Duration::from_millis(10));
        }
        self
    }

    fn contents(&self) -> String {
        self.parser.lock().unwrap().screen().contents()
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        self.until(text, |terminal| terminal.contents().contains(text))
    }

    fn types(&mut self, keys: &str) -> &mut Self {
        self.keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    fn gets(&mut self, signal: Signal) -> &mut Self {
        kill_process(
            Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap(),
            signal,
        )
        .unwrap();
        self
    }

    /// And leaves the terminal as it was.
    #[track_caller]
    fn exits(&mut self, code: u32) -> &mut Self {
        self.until("the exit", |terminal| {
            terminal.child.try_wait().unwrap().is_some()
        });
        assert_eq!(
            self.child.wait().unwrap().exit_code(),
            code,
            "{}",
            self.contents()
        );
        assert!(format!("{:?}", self.master.get_termios().unwrap().local_flags).contains("ICANON"));
        self.until("the restored screen", |terminal| {
            let parser = terminal.parser.lock().unwrap();
            let screen = parser.screen();
            !screen.alternate_screen() && !screen.hide_cursor() && !screen.bracketed_paste()
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
        }
    }
}

#[test]
fn an_idea_a_loop_a_stop_and_a_resume() {
    let world = World::new("ralph-2");
    let mut terminal = world.terminal(&[&["tui"], &FLAGS[..]].concat());
    terminal
        .shows("The model is openai/mock.")
        .types("A poem\r")
        .shows("✓ poet")
        .shows("DONE");
    terminal
        .types("/loop ralph 2\r")
        .shows("Musing on [clk:redacted] now");
    terminal
        .types("/undo\r")
        .shows("Queued: /undo")
        .types("/stop\r")
        .shows("STOPPED");
    assert_eq!(world.status(), "stopped");
    *world.stalls.lock().unwrap() = "";
    terminal
        .types("/resume\r")
        .shows("DONE")
        .shows("ralph 2/2")
        .types("/quit\r")
        .exits(0)
        .shows("Spent");
}

#[test]
fn words_and_an_abort_reach_the_agent_and_the_run_ends_the_dashboard() {
    let world = World::new("poem");
    let mut terminal = world.run();
    terminal
        .shows("Musing on")
        .types("--Make it a haiku\r")
        .shows("the owner says");
    *world.stalls.lock().unwrap() = "";
    terminal.types("/abort\r").exits(0).shows("Spent");
    assert!(world.prompts.lock().unwrap()[2].contains("--Make it a haiku"));
    assert!(world.clk(&["replay", "--verify"]).status.success());

    let mut replay = world.terminal(&["replay", "--tui", "--at", "1"]);
    replay
        .shows("event 1/")
        .types("\x1b[F")
        .shows("DONE")
        .types("\x1b[D")
        .shows("running");
    replay
        .types("\x1b[A\x1b[A\x1b[A\r")
        .shows("Esc closes")
        .shows("Event ")
        .types("q")
        .exits(0);
}

#[test]
fn errors_and_signals_keep_their_exit_codes() {
    let world = World::new("poem");
    world
        .terminal(&["run"])
        .exits(2)
        .shows("there is no idea to build");
    assert_eq!(world.clk(&["tui"]).status.code(), Some(2));
    world
        .run()
        .shows("Musing on")
        .types("\x03")
        .exits(130)
        .shows("clk resume");
    world.run().exits(130).shows("is held");
    world
        .terminal(&["resume"])
        .shows("Musing on")
        .gets(Signal::TERM)
        .exits(130);
    assert_eq!(world.status(), "stopped");
}

#[test]
fn an_idea_is_saved_then_cast_then_run_and_later_text_begins_the_next_run() {
    let world = World::new("");
    let mut terminal = world.terminal(&[&["tui"], &FLAGS[..]].concat());
    terminal
        .shows("What shall we build?")
        .types("/provider openai bard\r")
        .shows("The model is openai/bard.");
    terminal
        .types("/idea An ode\r")
        .shows("Saved.")
        .types("/idea\r")
        .shows(" An ode");
    terminal
        .types("/cast\r")
        .shows("PLANNED")
        .types("/run\r")
        .shows("DONE");
    terminal.types("A limerick\r").shows("clk  A limerick");
    terminal.until("its prompt", |_| {
        world
            .prompts
            .lock()
            .unwrap()
            .iter()
            .any(|prompt| prompt.contains("A limerick"))
    });
    assert!(
        world
            .prompts
            .lock()
            .unwrap()
            .iter()
            .all(|prompt| prompt.contains(r#""model":"bard""#))
    );
    terminal.types("/quit\r").exits(0);
}

#[test]
fn a_panic_gives_the_terminal_back() {
    let world = World::new("");
    let mut terminal = world.terminal_with(&["tui"], &[("FAULT_IN_CLK", "panic:dashboard:2:1")]);
    terminal.exits(1).shows("clk has a bug: injected fault");
}

#[test]
fn the_dashboard_asks_for_approval_in_place() {
    let world = World::new("");
    let mut terminal = world.terminal(&[&["run", "A poem", "--approve"], &FLAGS[..]].concat());
    terminal
        .shows("Run this command?")
        .shows("    test -s poem.txt");
    terminal
        .types("Why?\r")
        .shows("the owner says")
        .shows("Run this command?");
    terminal.types("y\r").exits(0);
}

#[test]
fn a_question_on_the_plain_screen_can_be_answered_from_another_shell() {
    let world = World::new("");
    let run = [&["run", "A poem", "--approve", "--no-tui"], &FLAGS[..]].concat();
    let mut terminal = world.terminal(&run);
    terminal.shows("Run this command? [y/N]");
    assert!(world.clk(&["approve"]).status.success());
    terminal.exits(0);
}

#[test]
fn a_run_outlives_its_dashboards() {
    let world = World::new("poem");
    world.run().shows("Musing on").gets(Signal::HUP).exits(0);
    world
        .terminal(&["attach"])
        .shows("Musing on")
        .types("\x03")
        .exits(0)
        .shows("goes on in the background");
    assert_eq!(world.status(), "running");
    world.clk(&["stop"]);
    assert!(world.clk(&["resume", "--detach"]).status.success());
    let mut attached = world.terminal(&["attach"]);
    attached.shows("Musing on");
    *world.stalls.lock().unwrap() = "";
    attached.types("/abort\r").exits(0);
    assert_eq!(world.clk(&["attach"]).status.code(), Some(0));
    assert_eq!(world.status(), "done");
}

#[test]
fn the_backlog_takes_an_item_runs_it_opens_its_run_and_lands_it() {
    let world = World::new("");
    let begin = "git init -qb main && git -c user.name=O -c user.email=o@example.com commit -qm Begin --allow-empty";
    assert!(
        Command::new("sh")
            .args(["-c", begin])
            .current_dir(world.root())
            .status()
            .unwrap()
            .success()
    );
    let mut terminal = world.terminal(&["tui"]);
    terminal
        .shows("What shall we build?")
        .types("/backlog\r")
        .shows("The backlog is empty");
    terminal.types("Write an ode\r").shows("Item 1 is added");
    terminal
        .types("\x1b[B")
        .shows("Tell item 1")
        .types("Make it YARROW.\r")
        .shows("The item has it");
    terminal
        .types("/run --validate 'test -s poem.txt' --max-iterations 0\r")
        .shows("Send item 1 back");
    assert!(world.prompts.lock().unwrap()[0].contains("YARROW"));
    terminal
        .types("\r")
        .shows("poet")
        .types("/backlog\r")
        .shows("Send item 1 back");
    terminal
        .types("/accept\r")
        .shows("Item 1 is on main")
        .types("/quit\r")
        .exits(0);
    assert!(world.root().join("poem.txt").exists());
}
