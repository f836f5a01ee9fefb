//! What the tests of providers share: a call to make, and a server on loopback to answer it.

use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, mpsc};
use std::thread;

use serde_json::Value;

use super::provider::{Completion, Request};
use super::registry::Providers;
use crate::config::{Config, Env};
use crate::events::{
    AgentName, Call, Failure, FailureKind, Isolation, Message, Prompt, ProviderName, Purpose,
    RequestId, Speaker, StageId, TaskId, Text,
};

pub const KEY: &str = "sk-test-0123456789";
pub const SSE: &str = "Content-Type: text/event-stream";
pub const JSON: &str = "Content-Type: application/json";

pub fn providers(flags: &[&str]) -> Providers {
    providers_in(tempfile::tempdir().unwrap().path(), flags)
}

pub fn providers_in(root: &Path, flags: &[&str]) -> Providers {
    let flags: Vec<_> = flags.iter().map(|flag| flag.parse().unwrap()).collect();
    // A proxy that is not there: loopback must not go through it.
    let env = Env::from([("http_proxy".into(), "http://127.0.0.1:1".into())]);
    Providers::new(&Config::load(root, &env, &flags).unwrap()).unwrap()
}

pub fn id(turn: u32, step: u32) -> RequestId {
    let task = TaskId {
        stage: StageId::new("build"),
        attempt: 1,
    };
    RequestId { task, turn, step }
}

/// A call to the model `m`, with one message, a closing and a cap of 77 tokens.
pub fn call(providers: &Providers, provider: &str, purpose: Purpose) -> Call {
    let opening = Text::from("ACTION: delete\n\n<think>");
    let message = Message::new(Speaker::User, opening.clone());
    let provider = ProviderName::new(provider);
    let prompt = Prompt {
        messages: vec![message],
        opening,
        shown: Vec::new(),
        cut: Vec::new(),
        model: providers.model(&provider, Some("m")).unwrap(),
        afresh: false,
        closing: "\n\nIt is noon.".into(),
    };
    Call {
        isolation: Isolation::Shared,
        agent: AgentName::engineer(),
        purpose,
        prompt,
        reserved_input_tokens: 0,
        max_output_tokens: 77,
        not_before: None,
    }
}

/// Makes the call, and checks that the pieces streamed add up to the reply.
pub async fn ask(
    providers: &Providers,
    call: &Call,
    id: &RequestId,
) -> Result<Completion, Failure> {
    let streamed = Mutex::new(String::new());
    let request = Request {
        id,
        call,
        worktree: None,
        run: None,
        on_text: &|piece| streamed.lock().unwrap().push_str(piece),
    };
    let completion = providers.complete(request).await?;
    assert_eq!(*streamed.lock().unwrap(), completion.text);
    Ok(completion)
}

/// One call to an HTTP provider: what came of it, and what the server was sent.
pub struct Exchange {
    pub result: Result<Completion, Failure>,
    pub url: String,
    pub headers: Vec<String>,
    pub body: Value,
}

impl Exchange {
    /// The server answers with a whole body.
    pub async fn answered(provider: &str, status: u16, header: &str, body: &str) -> Self {
        let length = body.len();
        let head = format!("HTTP/1.1 {status} X\r\n{header}\r\nContent-Length: {length}\r\n\r\n");
        Self::raw(provider, (head + body).into_bytes(), 60).await
    }

    pub async fn streamed(provider: &str, events: &str) -> Self {
        Self::answered(provider, 200, SSE, events).await
    }

    /// The server writes `response`, and then keeps the connection open.
    pub async fn raw(provider: &str, response: Vec<u8>, silence_s: u32) -> Self {
        Self::dripping(provider, response, "", silence_s).await
    }

    /// The same, but it writes `drip` again and again until the call has ended.
    pub async fn dripping(provider: &str, response: Vec<u8>, drip: &str, silence_s: u32) -> Self {
        let drip = drip.to_owned();
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let flags = [
            format!("endpoint=http://{}/v1/", server.server_addr()),
            format!("api_key={KEY}"),
            "mode=api".to_owned(),
            format!("timeout_s={silence_s}"),
        ]
        .map(|flag| format!("providers.{provider}.{flag}"));
        let (call_ended, wait_for_call) = mpsc::channel::<()>();
        let served = thread::spawn(move || {
            let mut request = server.recv().unwrap();
            let url = request.url().to_owned();
            let headers = request.headers().iter().map(ToString::to_string).collect();
            let body = serde_json::from_reader(request.as_reader()).unwrap();
            let mut writer = request.into_writer();
            // The client hangs up on an answer that is too long.
            let _ = writer.write_all(&response).and_then(|()| writer.flush());
            let pause = std::time::Duration::from_millis(50);
            while wait_for_call.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = writer
                    .write_all(drip.as_bytes())
                    .and_then(|()| writer.flush());
            }
            (url, headers, body)
        });

        let providers = providers(&flags.each_ref().map(String::as_str));
        let call = call(&providers, provider, Purpose::Stage);
        let result = ask(&providers, &call, &id(1, 1)).await;
        call_ended.send(()).unwrap();
        let (url, headers, body) = served.join().unwrap();
        Self {
            result,
            url,
            headers,
            body,
        }
    }

    #[track_caller]
    pub fn text(self) -> String {
        self.result.unwrap().text
    }

    #[track_caller]
    pub fn assert_header(&self, header: &str) {
        let headers = &self.headers;
        assert!(headers.iter().any(|sent| sent == header), "{headers:?}");
    }

    /// Also checks that the message is fit to show: short, with no key and no control code.
    #[track_caller]
    pub fn assert_fails(self, kind: FailureKind, words: &str) {
        let failure = self.result.unwrap_err();
        let message = &failure.message;
        assert_eq!(failure.kind, kind, "{message}");
        assert!(message.contains(words), "{message}");
        assert!(message.len() < 700, "{message}");
        assert!(!message.contains(KEY), "{message}");
        assert!(!message.contains('\x1b'), "{message}");
    }
}
