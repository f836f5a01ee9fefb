//! Several providers in one run, and a program that edits with its own tools.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::*;

/// In Claude Code's place, a script that does `work` and then answers as it would. `$call` is the
/// number of the call, from 1.
fn with_program(project: Project, work: &str) -> Project {
    let content = json!([{ "text": "I have made the change." }]);
    let said = json!({ "type": "assistant", "message": { "content": content } });
    let result = json!({
        "type": "result", "is_error": false, "stop_reason": "end_turn", "total_cost_usd": 0.25,
    });
    let program = project.home.join("program");
    let count = format!(
        "cat > /dev/null; echo >> '{0}'; call=$(wc -l < '{0}')",
        project.home.join("calls").display()
    );
    project.put(
        "../home/program",
        format!("#!/bin/sh\n{count}\n{work}\necho '{said}'\necho '{result}'\n"),
    );
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    project.set("CLK_CLAUDE_COMMAND", program.to_str().unwrap())
}

fn with_native_tools(work: &str) -> Project {
    let project = Project::with(&[("list.txt", "start\n"), ("tests/check.sh", "true\n")]);
    project.put("mine.txt", "unsaved\n");
    with_program(project, work)
        .set("CLK_PROVIDER", "claude")
        .set("CLK_CLAUDE_TOOLS", "native")
}

#[test]
fn each_agent_calls_its_own_provider_and_model() {
    let project = with_program(Project::empty(), "echo x > edited");
    let project = project.set("CLK_CLAUDE_TOOLS", "native");
    let other = Model::start();
    let block = json!({ "type": "openai", "endpoint": other.url("/v1"), "model": "small" });
    let providers = json!({ "providers": { "other": block } });
    project.put("../home/.config/clk/providers.json", providers.to_string());
    let agents = json!({
        "writer": { "provider": "other", "model": "large" },
        "editor": { "provider": "claude" },
    });
    project.put(
        ".clk/config/agents.json",
        json!({ "agents": agents }).to_string(),
    );
    project.model.script(|call| write(&call.agent, &call.model));
    other.script(|call| write(&call.agent, &format!("the other's {}", call.model)));
    let stages = json!([{ "agent": "engineer" }, { "agent": "writer" }, { "agent": "editor" }]);
    project.clk(&project.workflow(stages, &[])).exits(0);
    let made = ["engineer", "writer", "edited"].map(|path| project.committed(path));
    assert_eq!(made, ["scripted", "the other's large", "x"]);
    project.clk(&["replay"]).exits(0).says("$0.25");
    project.assert_log_is_the_truth();
}

#[test]
fn a_programs_own_edits_are_committed_and_logged_like_any_batch() {
    let project = with_native_tools("echo one >> list.txt");
    project.clk(&project.one_stage(&[])).exits(0);
    assert_eq!(project.committed("list.txt"), "start\none");
    assert_eq!(project.status(), "?? mine.txt");
    project.clk(&["replay", "--into", "../copy"]).exits(0);
    assert_eq!(project.text("../copy/list.txt"), "start\none\n");
    project.assert_log_is_the_truth();
}

#[test]
fn a_programs_own_edits_meet_the_cap_and_the_protection_and_go_with_a_failed_call() {
    each(
        [
            "touch $(seq 26)",
            "echo false > tests/check.sh",
            "echo half >> list.txt; exit 1",
        ],
        |misdeed| {
            let project = with_native_tools(&format!(
                "if test $call = 1; then {misdeed}; else echo one >> list.txt; fi"
            ));
            project.clk(&project.one_stage(&[])).exits(0);
            assert_eq!(
                project.git(&["diff", "--numstat", "main"]),
                "1\t0\tlist.txt"
            );
            assert_eq!(project.status(), "?? mine.txt");
            assert_eq!(
                project.git(&["for-each-ref", "refs/clk"]).lines().count(),
                1
            );
        },
    );
}

#[test]
fn a_programs_half_made_edits_are_set_aside_after_a_crash_or_a_stop() {
    each([KILLED, 130], |code| {
        let project = with_native_tools(
            "echo one >> list.txt; test $call != 1 || { touch ../began; sleep 600; }",
        );
        let running = project.start(&project.one_stage(&[]));
        project.wait_for_file("../began");
        running.signal(if *code == KILLED {
            Signal::KILL
        } else {
            Signal::TERM
        });
        running.wait().exits(*code);
        project.clk(&["resume"]).exits(0);
        assert_eq!(project.committed("list.txt"), "start\none");
        assert_eq!(project.status(), "?? mine.txt");
        assert_eq!(project.processes(), 0);
    });
}

#[test]
fn without_native_tools_a_program_is_kept_out_of_the_project() {
    let project = with_native_tools("echo one >> list.txt").set("CLK_CLAUDE_TOOLS", "off");
    assert_ne!(project.clk(&project.one_stage(&[])).code, 0);
    assert_eq!(project.text("list.txt"), "start\n");
}

/// Answers each request by its body. Returns the endpoint, and the bodies so far.
fn serve(answer: fn(&Value) -> (u16, Value)) -> (String, Arc<Mutex<Vec<Value>>>) {
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.server_addr());
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let seen = bodies.clone();
    std::thread::spawn(move || {
        for mut request in server.incoming_requests() {
            let body = serde_json::from_reader(request.as_reader()).unwrap();
            let (status, json) = answer(&body);
            seen.lock().unwrap().push(body);
            let response = tiny_http::Response::from_string(json.to_string());
            let _ = request.respond(response.with_status_code(status));
        }
    });
    (address, bodies)
}

fn whole(content: Value, finish: &str) -> (u16, Value) {
    (
        200,
        json!({ "choices": [{ "message": content, "finish_reason": finish }] }),
    )
}

#[test]
fn a_server_that_differs_from_openais_is_used_in_its_own_way() {
    fn work() -> (u16, Value) {
        whole(json!({ "content": write("a.txt", "a") }), "stop")
    }
    fn cap(body: &Value) -> u64 {
        body["max_tokens"].as_u64().unwrap()
    }
    type Answer = fn(&Value) -> (u16, Value);
    let servers: [(&str, usize, Answer); 5] = [
        ("fussy about names", 3, |body| {
            match (body.get("max_tokens"), body.get("stream_options")) {
                (Some(_), _) => (400, json!("Use 'max_completion_tokens' instead")),
                (_, Some(_)) => (422, json!({ "loc": "stream_options" })),
                _ => work(),
            }
        }),
        ("thinks at length", 2, |body| match cap(body) {
            ..10_000 => whole(json!({ "content": "" }), "length"),
            _ => work(),
        }),
        ("counts the cap in advance", 2, |body| match cap(body) {
            5000.. => (429, json!("Request too large")),
            _ => work(),
        }),
        ("sends parts", 1, |_| {
            let parts = json!([{ "type": "thinking", "text": BLOCKED }, { "type": "text", "text": write("a.txt", "a") }]);
            whole(json!({ "content": parts }), "stop")
        }),
        ("calls a tool", 1, |_| {
            let function = json!({ "name": "write_file", "arguments": r#"{"path": "a.txt", "content": "a\n"}"# });
            whole(
                json!({ "tool_calls": [{ "function": function }] }),
                "tool_calls",
            )
        }),
    ];
    each(servers, |(_, requests, answer)| {
        let (endpoint, bodies) = serve(*answer);
        let project = Project::empty().set("CLK_OPENAI_ENDPOINT", &endpoint);
        project.clk(&project.one_stage(&[])).exits(0);
        assert_eq!(project.text("a.txt"), "a\n");
        assert_eq!(bodies.lock().unwrap().len(), *requests);
        project.clk(&["replay", "last", "--verify"]).exits(0);
    });
}

#[test]
fn a_model_that_only_the_responses_api_serves_is_asked_there() {
    let (endpoint, bodies) = serve(|body| {
        if body["input"].is_null() {
            return (
                404,
                json!({ "error": { "message": "This model is only supported in v1/responses." } }),
            );
        }
        let content = json!([{ "type": "output_text", "text": write("a.txt", "a") }]);
        (
            200,
            json!({ "output": [{ "type": "message", "content": content }] }),
        )
    });
    let project = Project::empty().set("CLK_OPENAI_ENDPOINT", &endpoint);
    project.clk(&project.one_stage(&[])).exits(0);
    assert_eq!(
        (project.committed("a.txt"), bodies.lock().unwrap().len()),
        ("a".into(), 2)
    );
}

#[test]
fn a_message_that_a_webhook_refuses_is_not_sent_again() {
    let (address, bodies) = serve(|_| (400, json!("No")));
    let project = Project::empty().set("CLK_BRIEFING_WEBHOOK", &address);
    project.model.replies([write("a.txt", "a")]);
    project.clk(&project.one_stage(&[])).exits(0);
    let kinds: Vec<_> = bodies
        .lock()
        .unwrap()
        .iter()
        .map(|body| body["kind"].clone())
        .collect();
    assert_eq!(kinds, ["deliverable", "end"]);
}
