//! The five APIs with tools, as strict as the services say that they are: each refuses a request
//! whose earlier turns are not as it gave them, or that leaves a call unanswered.

use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use super::Project;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Anthropic,
    Chat,
    Responses,
    Gemini,
    Ollama,
}

/// What the model thinks, says and calls in one turn.
#[derive(Clone, Default)]
pub struct Turn {
    pub thinking: String,
    pub text: String,
    pub calls: Vec<(&'static str, Value)>,
    pub is_cut_off: bool,
}

pub fn says(text: &str) -> Turn {
    Turn {
        text: text.to_owned(),
        ..Turn::default()
    }
}

pub fn calls<const N: usize>(calls: [(&'static str, Value); N]) -> Turn {
    Turn {
        thinking: "Let me see.".to_owned(),
        calls: calls.into(),
        ..Turn::default()
    }
}

#[derive(Clone, Default)]
pub struct Service {
    requests: Arc<Mutex<Vec<Value>>>,
    refusals: Arc<Mutex<Vec<String>>>,
}

/// A turn that was given: the messages that it followed and its own, and its calls' ids.
struct Given {
    messages: Vec<Value>,
    ids: Vec<String>,
}

impl Api {
    pub const ALL: [Self; 5] = [
        Self::Anthropic,
        Self::Chat,
        Self::Responses,
        Self::Gemini,
        Self::Ollama,
    ];

    /// Answers with `script` in order, and then with its last turn.
    pub fn serve(self, project: Project, script: Vec<Turn>) -> (Project, Service) {
        let server = Server::http("127.0.0.1:0").unwrap();
        let (kind, api) = match self {
            Self::Anthropic => ("claude", None),
            Self::Chat => ("openai", None),
            Self::Responses => ("openai", Some("responses")),
            Self::Gemini => ("gemini", None),
            Self::Ollama => ("ollama", None),
        };
        let block = json!({
            "type": kind, "api": api, "mode": "api", "tools": "clk", "vision": true, "model": "m",
            "context_tokens": 100_000, "endpoint": format!("http://{}", server.server_addr()),
        });
        project.put(
            "../home/.config/clk/providers.json",
            json!({ "providers": { "strict": block } }).to_string(),
        );
        let service = Service::default();
        let shared = service.clone();
        thread::spawn(move || self.answer_all(&server, &script, &shared));
        (project.set("CLK_PROVIDER", "strict"), service)
    }

    fn answer_all(self, server: &Server, script: &[Turn], service: &Service) {
        let mut given: Vec<Given> = Vec::new();
        for mut request in server.incoming_requests() {
            let Ok(body) = serde_json::from_reader::<_, Value>(request.as_reader()) else {
                continue;
            };
            service.requests.lock().unwrap().push(body.clone());
            let mut messages = self.messages(&body);
            if let Err(why) = self.check(&messages, &given) {
                let error = json!({ "error": { "message": why } });
                service.refusals.lock().unwrap().push(why);
                let _ =
                    request.respond(Response::from_string(error.to_string()).with_status_code(400));
                continue;
            }
            let serial = given.len();
            let turn = script.get(serial).or(script.last()).unwrap();
            let ids =
                Vec::from_iter((0..turn.calls.len()).map(|place| format!("call-{serial}-{place}")));
            let (events, own) = self.reply(turn, &format!("signature-{serial}-"), &ids);
            messages.extend(own);
            let is_untagged_call = serde_json::from_str::<Value>(&turn.text).is_ok();
            let ids = if is_untagged_call {
                vec![String::new()]
            } else {
                ids
            };
            given.push(Given { messages, ids });
            let (kind, before) = if self == Self::Ollama {
                ("application/x-ndjson", "")
            } else {
                ("text/event-stream", "data: ")
            };
            let stream =
                String::from_iter(events.iter().map(|event| format!("{before}{event}\n\n")));
            let header = Header::from_bytes("Content-Type", kind).unwrap();
            let _ = request.respond(Response::from_string(stream).with_header(header));
        }
    }

    /// The tools and the system prompt count as the first message.
    fn messages(self, body: &Value) -> Vec<Value> {
        let name = match self {
            Self::Responses => "input",
            Self::Gemini => "contents",
            _ => "messages",
        };
        let mut messages = vec![json!([
            body["tools"],
            body["system"],
            body["systemInstruction"]
        ])];
        messages.extend(body[name].as_array().unwrap().iter().cloned());
        messages.iter_mut().for_each(without_cache_marks);
        messages
    }

    fn check(self, messages: &[Value], given: &[Given]) -> Result<(), String> {
        if messages[0][0].as_array().is_none_or(Vec::is_empty) {
            return Err("no tools".into());
        }
        let is_models = |message: &Value| {
            ["assistant", "model"]
                .iter()
                .any(|role| message["role"] == *role)
                || message["type"] == "function_call"
        };
        let turns_end = messages
            .iter()
            .rposition(is_models)
            .map_or(0, |last| last + 1);
        let (history, rest) = messages.split_at(turns_end);
        let mut due = Vec::new();
        if !history.is_empty() {
            let turn = given.iter().find(|turn| turn.messages == history);
            due.clone_from(
                &turn
                    .ok_or("a signature is missing, or what it was bound to has changed")?
                    .ids,
            );
        }
        let parts = rest.iter().flat_map(|message| {
            let inner = message["content"]
                .as_array()
                .or(message["parts"].as_array());
            inner.map_or(vec![message], |parts| parts.iter().collect())
        });
        let answered = Vec::from_iter(parts.take_while(|_| !history.is_empty()).map_while(
            |part| match self {
                Self::Anthropic => part["tool_use_id"].as_str(),
                Self::Chat => part["tool_call_id"].as_str(),
                Self::Responses => part["call_id"].as_str(),
                Self::Gemini => part["functionResponse"]["id"].as_str(),
                Self::Ollama => part["tool_name"].as_str(),
            },
        ));
        // Ollama's calls have no ids.
        if answered == due || (self == Self::Ollama && answered.len() == due.len()) {
            Ok(())
        } else {
            Err(format!("the calls {due:?} were answered by {answered:?}"))
        }
    }

    /// The events of a stream, and the messages that must come back.
    fn reply(self, turn: &Turn, signature: &str, ids: &[String]) -> (Vec<Value>, Vec<Value>) {
        let calls =
            Vec::from_iter(
                turn.calls
                    .iter()
                    .zip(ids)
                    .map(|((name, arguments), id)| Called {
                        id,
                        name,
                        arguments,
                    }),
            );
        match self {
            Self::Anthropic => anthropic(turn, signature, &calls),
            Self::Chat => chat(turn, signature, &calls),
            Self::Responses => responses(turn, signature, &calls),
            Self::Gemini => gemini(turn, signature, &calls),
            Self::Ollama => ollama(turn, signature, &calls),
        }
    }
}

impl Service {
    /// Each as JSON text. It fails if any was refused.
    #[track_caller]
    pub fn requests(&self) -> Vec<String> {
        assert_eq!(*self.refusals.lock().unwrap(), [""; 0]);
        self.requests
            .lock()
            .unwrap()
            .iter()
            .map(Value::to_string)
            .collect()
    }
}

fn without_cache_marks(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(without_cache_marks),
        Value::Object(fields) => {
            fields.remove("cache_control");
            fields.values_mut().for_each(without_cache_marks);
        }
        _ => {}
    }
}

struct Called<'a> {
    id: &'a str,
    name: &'a str,
    arguments: &'a Value,
}

impl Called<'_> {
    fn halves(&self) -> [String; 2] {
        let mut json = self.arguments.to_string();
        let second = json.split_off(json.floor_char_boundary(json.len() / 2));
        [json, second]
    }
}

fn anthropic(turn: &Turn, signature: &str, calls: &[Called]) -> (Vec<Value>, Vec<Value>) {
    let (mut events, mut blocks) = (Vec::new(), Vec::new());
    let mut add = |start: Value, deltas: Vec<Value>, whole: Value| {
        let index = blocks.len();
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": start }));
        events.extend(
            deltas.iter().map(
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            ),
        );
        blocks.push(whole);
    };
    add(
        json!({ "type": "thinking", "thinking": "" }),
        vec![
            json!({ "thinking": turn.thinking }),
            json!({ "signature": signature }),
        ],
        json!({ "type": "thinking", "thinking": turn.thinking, "signature": signature }),
    );
    let redacted = json!({ "type": "redacted_thinking", "data": "opaque" });
    add(redacted.clone(), Vec::new(), redacted);
    if !turn.text.is_empty() {
        add(
            json!({ "type": "text", "text": "" }),
            vec![json!({ "text": turn.text })],
            json!({ "type": "text", "text": turn.text }),
        );
    }
    for call in calls {
        let block = |input: &Value| json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input });
        let deltas = call.halves().map(|half| json!({ "partial_json": half }));
        add(block(&json!({})), deltas.into(), block(call.arguments));
    }
    let reason = if turn.is_cut_off {
        "max_tokens"
    } else if calls.is_empty() {
        "end_turn"
    } else {
        "tool_use"
    };
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": reason } }));
    (
        events,
        vec![json!({ "role": "assistant", "content": blocks })],
    )
}

fn chat(turn: &Turn, signature: &str, calls: &[Called]) -> (Vec<Value>, Vec<Value>) {
    let reasoning = format!("{signature}{}", turn.thinking);
    let mut deltas = vec![
        json!({ "reasoning_content": reasoning }),
        json!({ "content": turn.text }),
    ];
    let mut own =
        json!({ "role": "assistant", "content": turn.text, "reasoning_content": reasoning });
    for (index, call) in calls.iter().enumerate() {
        let [first, second] = call.halves();
        deltas.push(json!({ "tool_calls": [{ "index": index, "id": call.id, "function": { "name": call.name, "arguments": first } }] }));
        deltas.push(
            json!({ "tool_calls": [{ "index": index, "function": { "arguments": second } }] }),
        );
    }
    if !calls.is_empty() {
        let whole = |call: &Called| json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.arguments.to_string() } });
        own["tool_calls"] = calls.iter().map(whole).collect();
    }
    let mut events = Vec::from_iter(
        deltas
            .iter()
            .map(|delta| json!({ "choices": [{ "delta": delta }] })),
    );
    events.push(json!({ "choices": [{ "finish_reason": if turn.is_cut_off { "length" } else { "stop" } }] }));
    (events, vec![own])
}

fn responses(turn: &Turn, signature: &str, calls: &[Called]) -> (Vec<Value>, Vec<Value>) {
    let content = json!([{ "type": "output_text", "text": turn.text }]);
    let mut items = vec![
        json!({ "type": "reasoning", "encrypted_content": signature, "summary": [{ "text": turn.thinking }] }),
        json!({ "type": "message", "role": "assistant", "phase": "commentary", "content": content }),
    ];
    items.extend(calls.iter().map(|call| json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments.to_string() })));
    let mut events = vec![json!({ "type": "response.output_text.delta", "delta": turn.text })];
    events.extend(
        items
            .iter()
            .map(|item| json!({ "type": "response.output_item.done", "item": item })),
    );
    events.push(if turn.is_cut_off {
        json!({ "type": "response.incomplete", "response": { "incomplete_details": { "reason": "max_output_tokens" } } })
    } else {
        json!({ "type": "response.completed", "response": { "error": null } })
    });
    (events, items)
}

fn gemini(turn: &Turn, signature: &str, calls: &[Called]) -> (Vec<Value>, Vec<Value>) {
    let mut parts = vec![json!({ "text": format!("Hm. {}", turn.thinking), "thought": true })];
    parts.extend(calls.iter().map(|call| json!({ "functionCall": { "id": call.id, "name": call.name, "args": call.arguments } })));
    parts.push(json!({ "text": turn.text, "thoughtSignature": signature }));
    let mut events = Vec::from_iter(
        parts
            .iter()
            .map(|part| json!({ "candidates": [{ "content": { "parts": [part] } }] })),
    );
    let reason = if turn.is_cut_off {
        "MAX_TOKENS"
    } else {
        "STOP"
    };
    events.push(json!({ "candidates": [{ "content": { "parts": [{ "text": "" }] }, "finishReason": reason }] }));
    (events, vec![json!({ "role": "model", "parts": parts })])
}

fn ollama(turn: &Turn, signature: &str, calls: &[Called]) -> (Vec<Value>, Vec<Value>) {
    let calls = Vec::from_iter(
        calls
            .iter()
            .map(|call| json!({ "function": { "name": call.name, "arguments": call.arguments } })),
    );
    let mut own = json!({ "role": "assistant", "content": turn.text, "thinking": format!("{signature}{}", turn.thinking), "tool_calls": calls });
    let reason = if turn.is_cut_off { "length" } else { "stop" };
    let events = vec![
        json!({ "message": own }),
        json!({ "done": true, "done_reason": reason }),
    ];
    // A call that it gave as text is to come back as a call.
    if let Ok(call) = serde_json::from_str::<Value>(&turn.text) {
        own["content"] = json!("");
        own["tool_calls"] = json!([{ "function": call }]);
    }
    (events, vec![own])
}
