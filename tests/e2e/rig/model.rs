//! An OpenAI-compatible server that answers from a script, and the words of such scripts.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};
use tiny_http::{Request, Server};

pub const DONE: &str = "ACTION: done\nEND_ACTION\n";
pub const BLOCKED: &str = "ACTION: blocked\nREASON: out of ideas\nEND_ACTION\n";
pub const ACCEPT: &str = "VERDICT: accept\n";
/// A script's way to leave a call unanswered.
pub const SILENCE: &str = "(silence)";
/// A script's way to say that the plan's usage limit is reached.
pub const USED_UP: &str = r#"{"error": "You have reached your usage limit."}"#;

pub fn write(path: &str, content: &str) -> String {
    format!("ACTION: write\nPATH: {path}\nCONTENT:\n{content}\nEND_ACTION\n")
}

pub fn append(path: &str, content: &str) -> String {
    format!("ACTION: append\nPATH: {path}\nCONTENT:\n{content}\nEND_ACTION\n")
}

pub fn edit(path: &str, old: &str, new: &str) -> String {
    format!("ACTION: edit\nPATH: {path}\nOLD:\n{old}\nNEW:\n{new}\nEND_ACTION\n")
}

pub fn delete(path: &str) -> String {
    format!("ACTION: delete\nPATH: {path}\nEND_ACTION\n")
}

pub fn read(path: &str) -> String {
    format!("ACTION: read\nPATH: {path}\nEND_ACTION\n")
}

pub fn run(command: &str) -> String {
    format!("ACTION: run\nCMD: {command}\nEND_ACTION\n")
}

pub fn role(name: &str, prompt: &str) -> String {
    format!("PROPOSE_ROLE: {name}\nROLE: Works as {name}\nPROMPT:\n{prompt}\nEND_ROLE\n")
}

pub fn plan(stages: Value) -> String {
    format!(
        "PROPOSE_WORKFLOW: engineering\nYAML:\n{}\nEND_WORKFLOW\n",
        json!({ "stages": stages })
    )
}

#[derive(Clone)]
pub struct Call {
    pub agent: String,
    pub stage: String,
    /// The backlog's item, or empty.
    pub item: String,
    /// Earlier calls in this stage. A script that must outlast a crash goes by the prompt instead.
    pub turn: usize,
    pub prompt: String,
    pub model: String,
    pub max_tokens: usize,
}

type Script = Arc<dyn Fn(&Call) -> String + Send + Sync>;

#[derive(Default)]
struct ModelState {
    script: Option<Script>,
    calls: Vec<Call>,
    notifications: Vec<Value>,
    unanswered: Vec<Request>,
}

pub struct Model {
    server: Arc<Server>,
    state: Arc<Mutex<ModelState>>,
}

impl Model {
    pub fn start() -> Self {
        let model = Self {
            server: Arc::new(Server::http("127.0.0.1:0").unwrap()),
            state: Arc::default(),
        };
        let server = model.server.clone();
        let state = model.state.clone();
        thread::spawn(move || {
            for request in server.incoming_requests() {
                let state = state.clone();
                thread::spawn(move || answer(request, &state));
            }
        });
        model
    }

    /// `/v1` is the model, `/hook` takes notifications, and all else is broken.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server.server_addr())
    }

    pub fn script(&self, script: impl Fn(&Call) -> String + Send + Sync + 'static) {
        self.state.lock().unwrap().script = Some(Arc::new(script));
    }

    /// Every stage gets these replies and then gives up. The chief changes nothing.
    pub fn replies<const N: usize>(&self, replies: [String; N]) {
        self.script(move |call| match &*call.agent {
            "chief" => "I would change nothing.".to_owned(),
            _ => replies
                .get(call.turn)
                .map_or(BLOCKED, |reply| reply)
                .to_owned(),
        });
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().unwrap().calls.clone()
    }

    pub fn notifications(&self) -> Vec<Value> {
        self.state.lock().unwrap().notifications.clone()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn answer(mut request: Request, state: &Mutex<ModelState>) {
    // A client that is killed sends half a request.
    let Ok(body) = serde_json::from_reader::<_, Value>(request.as_reader()) else {
        return;
    };
    match request.url() {
        "/v1/chat/completions" => {}
        "/hook" => {
            state.lock().unwrap().notifications.push(body);
            return respond(request, "200 OK", "");
        }
        _ => return respond(request, "500 Broken", ""),
    }
    let header = |name| {
        request
            .headers()
            .iter()
            .find(|header| header.field.equiv(name))
            .unwrap()
            .value
            .to_string()
    };
    let agent = header("X-Clk-Agent");
    let stage = header("X-Clk-Stage");
    let item = request
        .headers()
        .iter()
        .find(|header| header.field.equiv("X-Clk-Item"));
    let item = item
        .map(|header| header.value.to_string())
        .unwrap_or_default();
    let messages = body["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["content"].as_str().unwrap());
    let prompt = messages.collect::<Vec<_>>().join("\n");
    let model = body["model"].as_str().unwrap().to_owned();
    let max_tokens = body["max_tokens"].as_u64().unwrap() as usize;
    let (call, script) = {
        let mut state = state.lock().unwrap();
        let turn = state
            .calls
            .iter()
            .filter(|call| call.stage == stage)
            .count();
        let call = Call {
            turn,
            agent,
            stage,
            item,
            prompt,
            model,
            max_tokens,
        };
        state.calls.push(call.clone());
        (call, state.script.clone().unwrap())
    };
    let text = script(&call);
    if text == SILENCE {
        return state.lock().unwrap().unanswered.push(request);
    }
    if text == USED_UP {
        return respond(request, "429 Too Many Requests", USED_UP);
    }
    let chunk = json!({
        "choices": [{ "delta": { "content": text }, "finish_reason": "stop" }],
        "usage": { "prompt_tokens": 400, "completion_tokens": 50 },
    });
    respond(
        request,
        "200 OK",
        &format!("data: {chunk}\n\ndata: [DONE]\n\n"),
    );
}

/// By hand, to close the connection: tiny_http's pool can starve behind those that are kept alive.
fn respond(request: Request, status: &str, body: &str) {
    let head = format!(
        "Connection: close\r\nContent-Type: text/event-stream\r\nContent-Length: {}",
        body.len()
    );
    let mut writer = request.into_writer();
    let _ = writer
        .write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes())
        .and(writer.flush());
}
