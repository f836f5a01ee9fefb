//! Whether a task's turns are read from Anthropic's prompt cache, against a mock that follows its
//! documented rules.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use serde_json::{Value, json};
use tiny_http::{Request, Server};

use crate::rig::*;

const MAX_MARKS: usize = 4;
/// From each mark, the cache looks at this many positions, the mark's own included.
const LOOKBACK: usize = 20;

/// The Messages API. It stores a prefix only where a request marks one, and reads only those.
struct Anthropic {
    server: Server,
    stored: BTreeSet<Vec<String>>,
}

/// A call that has arrived and waits for its reply.
struct PendingCall {
    request: Request,
    /// The texts of the system prompt and of all messages, in order.
    blocks: Vec<String>,
    /// How many blocks were read from the cache.
    read: usize,
    /// How many blocks there are up to the last mark.
    marked: usize,
}

impl Anthropic {
    fn start() -> Self {
        Self {
            server: Server::http("127.0.0.1:0").unwrap(),
            stored: BTreeSet::new(),
        }
    }

    fn serve(&self, project: Project) -> Project {
        let endpoint = format!("http://{}", self.server.server_addr());
        project
            .set("CLK_PROVIDER", "claude")
            .set("CLK_CLAUDE_MODE", "api")
            .set("CLK_CLAUDE_MODEL", "scripted")
            .set("CLK_CLAUDE_ENDPOINT", &endpoint)
    }

    fn next_call(&mut self) -> PendingCall {
        let request = self.server.recv_timeout(Duration::from_secs(120));
        let Some(mut request) = request.unwrap() else {
            panic!("clk made no further call");
        };
        let body: Value = serde_json::from_reader(request.as_reader()).unwrap();
        let mut all = body["system"].as_array().unwrap().clone();
        for message in body["messages"].as_array().unwrap() {
            all.extend_from_slice(message["content"].as_array().unwrap());
        }
        let mut blocks = Vec::new();
        let mut marks = Vec::new();
        for block in all {
            let text = block["text"].as_str().unwrap();
            assert!(!text.trim().is_empty(), "the API refuses a blank block");
            blocks.push(text.to_owned());
            if block["cache_control"].is_object() {
                marks.push(blocks.len());
            }
        }
        assert!(marks.len() <= MAX_MARKS, "{marks:?}");

        let looked_at = marks
            .iter()
            .flat_map(|mark| (1..=*mark).rev().take(LOOKBACK));
        let hits = looked_at.filter(|length| self.stored.contains(&blocks[..*length]));
        let read = hits.max().unwrap_or(0);
        for mark in &marks {
            self.stored.insert(blocks[..*mark].to_vec());
        }
        PendingCall {
            request,
            blocks,
            read,
            marked: *marks.last().unwrap(),
        }
    }
}

impl PendingCall {
    /// What follows the last mark.
    fn uncached_text(&self) -> String {
        self.blocks[self.marked..].concat()
    }

    fn reply(self, text: &str) {
        let event = json!({ "content_block": { "type": "text" }, "delta": { "text": text, "stop_reason": "end_turn" } });
        let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/event-stream";
        let body = format!("data: {event}\n\n");
        let mut writer = self.request.into_writer();
        write!(
            writer,
            "{head}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        writer.flush().unwrap();
    }
}

#[test]
fn each_turn_reads_all_of_the_turn_before_from_the_cache() {
    let mut api = Anthropic::start();
    let project = api.serve(Project::with(&[("a.txt", "a\n")]));
    let running = project.start(&project.one_stage(&[]));

    // The agent reads one file again and again, until the watchdog nudges it.
    let mut call = api.next_call();
    while !call.blocks.concat().contains("A nudge from the watchdog") {
        let marked_before = call.marked;
        call.reply(&read("a.txt"));
        call = api.next_call();
        assert_eq!(call.read, marked_before);
        assert!(call.uncached_text().contains("The time is"));
    }
    let closing = call.uncached_text();
    assert!(closing.contains("A nudge from the watchdog"));

    let marked_before = call.marked;
    call.reply(&(write("b.txt", "b") + &read("b.txt")));
    let call = api.next_call();
    assert_eq!(call.read, marked_before);
    call.reply(DONE);
    running.wait().exits(0);

    let mut logged = project.files(".clk").into_iter();
    let is_whole_prompt = |(path, content): (String, Vec<u8>)| {
        path.ends_with("prompt.txt") && String::from_utf8_lossy(&content).contains(&closing)
    };
    assert!(logged.any(is_whole_prompt));
}

#[test]
fn the_owners_words_do_not_spoil_the_cache_for_the_next_turn() {
    let mut api = Anthropic::start();
    let project = api.serve(Project::with(&[("a.txt", "a\n"), ("b.txt", "b\n")]));
    let running = project.start(&project.one_stage(&[]));

    let call = api.next_call();
    project.clk(&["say", "Mind the gap"]).exits(0);
    wait_until("the words are logged", || {
        of_kind(&project.events(), "owner_said").count() == 1
    });
    call.reply(&read("a.txt"));

    let call = api.next_call();
    assert!(call.uncached_text().contains("Mind the gap"));
    let marked_before = call.marked;
    call.reply(&read("b.txt"));

    let call = api.next_call();
    assert_eq!(call.read, marked_before);
    call.reply(&write("c.txt", "c"));
    running.wait().exits(0);
}

#[test]
fn most_of_a_long_stages_input_is_read_from_the_cache() {
    each(["off", "clk"], |tools| {
        let mut api = Anthropic::start();
        let project = api
            .serve(Project::empty())
            .set("CLK_CLAUDE_TOOLS", tools)
            .set("CLK_WATCHDOG_MAX_TOKENS", "9000000");
        // Together they are more than a prompt holds.
        for turn in 0..30 {
            project.put(
                &format!("{turn}.log"),
                format!("a line of file {turn:02}\n").repeat(750),
            );
        }
        let running = project.start(&project.one_stage(&[]));
        let (mut all, mut cached) = (0, 0);
        for turn in 0..30 {
            let call = api.next_call();
            all += call.blocks.concat().len();
            cached += call.blocks[..call.read].concat().len();
            call.reply(&if turn < 29 {
                read(&format!("{turn}.log"))
            } else {
                write("z", "z")
            });
        }
        running.wait().exits(0);
        println!("tools {tools}: {cached} of {all} bytes");
        assert!(cached * 100 >= all * 85, "{cached} of {all}");
    });
}

#[test]
fn the_opening_is_still_read_from_the_cache_when_old_turns_are_shortened() {
    const TURNS: usize = 16;
    let mut api = Anthropic::start();
    let project = api.serve(Project::empty());
    let project = project.set("CLK_CLAUDE_CONTEXT_TOKENS", "40000");
    for turn in 0..TURNS {
        let content = format!("a line of file {turn}\n").repeat(300);
        project.put(&format!("{turn}.txt"), content);
    }
    let running = project.start(&project.one_stage(&[]));

    let mut call = api.next_call();
    let through_opening = call.marked;
    let mut was_shortened = false;
    for turn in 0..TURNS {
        let marked_before = call.marked;
        call.reply(&read(&format!("{turn}.txt")));
        call = api.next_call();
        assert!(call.read >= through_opening, "turn {turn}");
        was_shortened |= call.read < marked_before && call.marked - through_opening >= LOOKBACK;
    }
    assert!(
        was_shortened,
        "the opening was always within reach of the last mark"
    );
    call.reply(&write("z", "z"));
    running.wait().exits(0);
}
