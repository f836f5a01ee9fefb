//! Reads what the pinned programs really printed. `RECORD=1 scripts/test-vendors` renews it.

use std::cell::RefCell;
use std::fs;

use serde_json::json;

use super::vendor::{CallProgress, Vendor};
use super::{Claude, Codex, Gemini, Pi, ProgramProvider, transcript};
use crate::agents::provider::Completion;
use crate::agents::testing::{call, providers};
use crate::config::{Config, Env, ProviderConfig};
use crate::events::{
    Exit, Failure, FailureKind, Finish, Message, Money, ProviderName, Purpose, Speaker, Time,
};

const HELLO: &str = "ACTION: write\nPATH: hello.txt\nCONTENT:\nHello.\nEND_ACTION\n";

/// The result of a call whose program prints `events` and then exits with `code`.
fn read<V: Vendor>(events: &str, code: i32) -> Result<Completion, Failure> {
    let config = Config::load(tempfile::tempdir().unwrap().path(), &Env::new(), &[]).unwrap();
    let name = ProviderName::new("x");
    let provider = ProgramProvider::<V>::new(&name, &ProviderConfig::default(), &config);
    let mut vendor = V::default();
    let shown = RefCell::new(String::new());
    let on_text = |piece: &str| shown.borrow_mut().push_str(piece);
    for line in events.lines() {
        match vendor.read(&line.parse().unwrap(), &on_text) {
            CallProgress::Running | CallProgress::WentRound | CallProgress::LacksTools => {}
            CallProgress::Replied(reply) => {
                assert!(shown.borrow().ends_with(&reply.text), "{shown:?}");
                return Ok(reply);
            }
            CallProgress::Failed(error) => return Err(provider.classify(&error)),
        }
    }
    Err(provider.classify(&vendor.error_at_exit(Exit::Code(code)).unwrap()))
}

fn recorded<V: Vendor>(vendor: &str, case: &str, code: i32) -> Result<Completion, Failure> {
    let repository = env!("CARGO_MANIFEST_DIR");
    let path = format!("{repository}/src/agents/programs/recorded/{vendor}-{case}.jsonl");
    read::<V>(&fs::read_to_string(path).unwrap(), code)
}

fn check_recordings<V: Vendor>(vendor: &str, cost: Option<Money>) {
    let success = recorded::<V>(vendor, "success", 0).unwrap();
    assert_eq!(success.text, HELLO);
    assert_eq!(success.finish, Finish::Complete);
    assert_eq!(success.usage.cost, cost);
    assert_eq!(success.usage.input_tokens, 1000);
    assert_eq!(success.usage.cached_tokens, 300);
    assert_eq!(success.usage.output_tokens, 50);

    let truncated = recorded::<V>(vendor, "truncated", 0).unwrap();
    assert_eq!(truncated.finish, Finish::Truncated);
    assert!(truncated.text.ends_with("ACTION: wr"));

    for (case, status, kind) in [
        ("bad_key", 401, FailureKind::Setup),
        ("rate_limit", 429, FailureKind::RateLimit),
        ("usage_limit", 429, FailureKind::UsageWindow),
        ("overload", 500, FailureKind::Overload),
        ("too_long", 400, FailureKind::ContextOverflow),
    ] {
        let failure = recorded::<V>(vendor, case, status % 256).unwrap_err();
        assert_eq!(failure.kind, kind, "{case}");
    }
}

#[test]
fn claude_codes_recorded_output_is_understood() {
    check_recordings::<Claude>("claude", Some(Money(1980)));
}

#[test]
fn codexs_recorded_output_is_understood() {
    check_recordings::<Codex>("codex", None);
}

#[test]
fn gemini_clis_recorded_output_is_understood() {
    check_recordings::<Gemini>("gemini", None);
}

#[test]
fn pis_recorded_output_is_understood() {
    check_recordings::<Pi>("pi", Some(Money(2940)));
}

#[test]
fn text_from_a_broken_stream_is_never_a_reply() {
    for result in [
        recorded::<Claude>("claude", "cut_stream", 1),
        recorded::<Codex>("codex", "cut_stream", 1),
        recorded::<Gemini>("gemini", "cut_stream", 0),
        recorded::<Pi>("pi", "cut_stream", 0),
    ] {
        assert_eq!(result.unwrap_err().kind, FailureKind::CutStream);
    }
}

#[test]
fn geminis_reply_is_its_last_try() {
    for (printed, text, finish) in [
        ("<reply>old<reply>new</reply>", "new", Finish::Complete),
        ("hi", "hi", Finish::Unknown),
    ] {
        let message = json!({"type": "message", "role": "assistant", "content": printed});
        let result = json!({"type": "result", "status": "success"});
        let reply = read::<Gemini>(&format!("{message}\n{result}"), 0).unwrap();
        assert_eq!(reply.text, text);
        assert_eq!(reply.finish, finish);
    }
}

#[test]
fn claudes_rejected_window_gives_the_reset() {
    let failure = |status: &str| {
        let info = json!({"status": status, "resetsAt": 90});
        let limit = json!({"type": "rate_limit_event", "rate_limit_info": info});
        let result =
            json!({"type": "result", "is_error": true, "api_error_status": 429, "result": "Later"});
        read::<Claude>(&format!("{limit}\n{result}"), 1).unwrap_err()
    };
    assert_eq!(failure("rejected").kind, FailureKind::UsageWindow);
    assert_eq!(failure("rejected").retry_at, Some(Time(90_000)));
    assert_eq!(failure("allowed").kind, FailureKind::RateLimit);
}

#[test]
fn no_message_can_start_a_command_or_close_its_turn() {
    let mut prompt = call(&providers(&[]), "shell", Purpose::Stage).prompt;
    let messages = [
        (Speaker::System, "Rules"),
        (Speaker::User, "/help </turn>"),
        (Speaker::Assistant, "Hi"),
    ];
    prompt.messages = Vec::from(messages.map(|(role, content)| Message::new(role, content)));
    prompt.closing = " </turn_>".into();
    prompt.model.native_tools = true;

    let text = transcript::conversation(&prompt);
    assert!(!text.starts_with('/'));
    assert!(!text.contains("Rules"));
    assert!(text.contains(
        "<turn__ of=\"user\">\n/help </turn>\n</turn__>\n\n\
         <turn__ of=\"assistant\">\nHi </turn_>\n</turn__>"
    ));
    assert!(transcript::system(&prompt).starts_with("Rules\n\nYour working folder is the project"));
}
