//! Each API against a scripted server, and the two stand-ins.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::http::{Api, Server};
use super::openai::{ChatRequest, OpenAi};
use crate::agents::provider::Completion;
use crate::agents::testing::*;
use crate::config::{Env, ProviderConfig};
use crate::events::{CallOutcome, *};
use crate::log::store::Store;

/// The test call's message with its closing.
const WHOLE_PROMPT: &str = "ACTION: delete\n\n<think>\n\nIt is noon.";

/// A chunk of OpenAI's stream.
fn chunk(content: impl Into<Value>, finish: Option<&str>) -> Value {
    let delta = json!({"content": content.into(), "reasoning_content": "hm"});
    json!({"choices": [{"delta": delta, "finish_reason": finish}]})
}

fn events(values: &[Value]) -> String {
    let event = |value| format!("event: e\r\ndata: {value}\r\n\r\n");
    values.iter().map(event).collect()
}

/// An error whose message must not be shown as it is.
fn error(code: &str) -> Value {
    json!({"error": {"message": format!("\x1b[2J{KEY}"), "code": code}})
}

fn completion(text: &str, finish: Finish, [input, cached, output]: [u64; 3]) -> Completion {
    let usage = Usage {
        input_tokens: input,
        cached_tokens: cached,
        output_tokens: output,
        ..Usage::default()
    };
    Completion::new(text, finish, usage)
}

/// A stream that is sent in HTTP chunks of `size` bytes, and never ended.
fn unended_stream(body: &[u8], size: usize) -> Vec<u8> {
    let head = format!("HTTP/1.1 200 OK\r\n{SSE}\r\nTransfer-Encoding: chunked\r\n\r\n");
    let mut response = head.into_bytes();
    for piece in body.chunks(size) {
        response.extend_from_slice(format!("{:x}\r\n", piece.len()).as_bytes());
        response.extend_from_slice(piece);
        response.extend_from_slice(b"\r\n");
    }
    response
}

#[tokio::test]
async fn an_events_data_may_span_lines_and_chunks() {
    let stream = "\u{feff}: a comment\n\n\
        id: 1\ndata: {\"choices\": [\n: another\n\
        data: {\"delta\": {\"content\": \"é\"}}\ndata:]}\n\n\
        retry: 5\n\n\
        data: {\"choices\":\ndata: [{\"delta\": {\"content\": \"!\"},\n\
        data: \"finish_reason\": \"stop\"}]}\n\n\
        data: [DONE]\n\n";
    for ending in ["\n", "\r\n"] {
        let stream = stream.replace('\n', ending);
        for size in [1, 7, 4096] {
            let exchange = Exchange::raw("openai", unended_stream(stream.as_bytes(), size), 60);
            assert_eq!(
                exchange.await.text(),
                "é!",
                "{ending:?} in chunks of {size}"
            );
        }
    }
}

#[tokio::test]
async fn a_lenient_server_may_leave_out_blank_lines() {
    let first = chunk("a", None);
    let last = chunk("b", Some("stop"));
    for stream in [
        format!("data: {first}\n\ndata: {last}"),
        format!("data: {first}\ndata:\nstray words\ndata:{last}\n"),
        format!(
            "data: {first}\n\ndata: {{\ndata: {}",
            &last.to_string()[1..]
        ),
    ] {
        assert_eq!(Exchange::streamed("openai", &stream).await.text(), "ab");
    }
    // Each value counts as soon as it has come, not when the connection closes.
    let stream = format!("data: {first}\ndata: {last}\ndata: [DONE]\n");
    let exchange = Exchange::raw("openai", unended_stream(stream.as_bytes(), 9), 60).await;
    assert_eq!(exchange.text(), "ab");
}

#[tokio::test]
async fn a_byte_that_is_not_utf_8_does_not_lose_the_reply() {
    let mut stream = (events(&[chunk("a~", Some("stop"))]) + "data: [DONE]\n\n").into_bytes();
    let place = stream.iter().position(|byte| *byte == b'~').unwrap();
    stream[place] = 0xff;
    let exchange = Exchange::raw("openai", unended_stream(&stream, 4096), 60).await;
    assert_eq!(exchange.text(), "a\u{fffd}");
}

#[tokio::test]
async fn fields_may_be_null_missing_unknown_or_of_another_type() {
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": null,
        "total_tokens": "many", "cost": {"usd": 1}});
    let stream = events(&[
        json!({"choices": null, "usage": null, "error": null}),
        json!("ping"),
        chunk(json!([{"type": "thinking"}]), Some("")),
        chunk("hi", None),
        json!({"choices": [{"delta": null, "finish_reason": "stop"}], "usage": usage, "new": 1}),
    ]);
    let exchange = Exchange::streamed("openai", &stream).await;
    assert_eq!(
        exchange.result,
        Ok(completion("hi", Finish::Complete, [9, 0, 2]))
    );
}

#[tokio::test]
async fn an_answer_and_its_text_are_limited_in_size() {
    let long_text = events(&[chunk("a".repeat(5 << 20), Some("stop"))]);
    let exchange = Exchange::streamed("openai", &long_text).await;
    exchange.assert_fails(FailureKind::CutStream, "over 4 MiB");

    let endless_line = format!("data: {}", "a".repeat(65 << 20));
    let exchange = Exchange::streamed("openai", &endless_line).await;
    exchange.assert_fails(FailureKind::CutStream, "over 64 MiB");
}

#[tokio::test]
async fn a_server_that_goes_quiet_is_silence() {
    let begun = events(&[chunk("a", None)]);
    for response in [
        Vec::new(),
        unended_stream(begun.as_bytes(), 4096),
        unended_stream(b"data: {\ndata: \"cho", 4096),
    ] {
        let exchange = Exchange::raw("openai", response, 1).await;
        exchange.assert_fails(FailureKind::Silence, "nothing for 1 s");
    }
}

#[tokio::test]
async fn a_server_that_only_drips_is_silence() {
    let exchanges = [" ", "\n", ": alive\n\n", "data: {}\n\n"].map(|drip| async move {
        let chunk = format!("{:x}\r\n{drip}\r\n", drip.len());
        Exchange::dripping("openai", unended_stream(b"", 1), &chunk, 1).await
    });
    for exchange in futures_util::future::join_all(exchanges).await {
        exchange.assert_fails(FailureKind::Silence, "nothing for 1 s");
    }
}

#[tokio::test]
async fn a_call_with_no_reply_has_a_bill_if_the_model_worked_on_it() {
    use crate::events::Bill;
    let bill = async |values: &[Value]| {
        Exchange::streamed("openai", &events(values))
            .await
            .result
            .unwrap_err()
            .bill
    };
    let capped = bill(&[chunk("", Some("length"))]).await;
    assert!(matches!(capped, Some(Bill::Reported(usage)) if usage.output_tokens > 1));
    assert_eq!(bill(&[chunk("", Some("stop"))]).await, Some(Bill::Unknown));
    assert_eq!(
        bill(&[chunk("", Some("content_filter"))]).await,
        Some(Bill::Unknown)
    );
    assert_eq!(
        bill(&[chunk("Half", None), error("overloaded")]).await,
        Some(Bill::Unknown)
    );
    assert_eq!(bill(&[error("overloaded")]).await, None);
}

#[tokio::test]
async fn usage_that_cannot_be_true_is_estimated() {
    let usage = json!({"usage": {"prompt_tokens": 900, "completion_tokens": 1}});
    let stream = events(&[chunk("word ".repeat(600), Some("stop")), usage]);
    let usage = Exchange::streamed("openai", &stream)
        .await
        .result
        .unwrap()
        .usage;
    assert_eq!(
        (usage.input_tokens, usage.output_tokens, usage.estimated),
        (900, 1000, true)
    );
}

#[tokio::test]
async fn an_error_status_is_classified() {
    use FailureKind::*;
    for (status, body, kind, words) in [
        (401, error(""), Setup, "OPENAI_API_KEY"),
        (429, error("insufficient_quota"), Setup, "credit"),
        (
            400,
            json!({"detail": "Model not found"}),
            Setup,
            "CLK_OPENAI_MODEL",
        ),
        (
            400,
            error("context_length_exceeded"),
            ContextOverflow,
            "400",
        ),
        (
            429,
            json!("Request too large on tokens per min"),
            ContextOverflow,
            "CLK_OPENAI_MAX_OUTPUT_TOKENS",
        ),
        (
            400,
            json!("This model's maximum prompt length is 9"),
            ContextOverflow,
            "400",
        ),
        (
            429,
            json!("Rate limit exceeded: free-models-per-day"),
            UsageWindow,
            "429",
        ),
        (
            429,
            json!("Quota exceeded for metric: m, limit: 0\nRetry"),
            Setup,
            "CLK_OPENAI_MODEL",
        ),
        (
            429,
            json!("Quota exceeded for metric: m, limit: 05"),
            RateLimit,
            "429",
        ),
        (400, error(""), Refused, "400"),
        (429, error(""), RateLimit, "429"),
        (503, json!("busy ".repeat(50_000)), Overload, "busy"),
    ] {
        let exchange = Exchange::answered("openai", status, JSON, &body.to_string()).await;
        exchange.assert_fails(kind, words);
    }
}

#[tokio::test]
async fn a_redirect_or_a_web_page_means_a_wrong_address() {
    let redirect = Exchange::answered("openai", 307, "Location: /elsewhere", "").await;
    redirect.assert_fails(FailureKind::Setup, "CLK_OPENAI_ENDPOINT");
    let page = Exchange::answered("openai", 200, "Content-Type: text/html", "<html>").await;
    page.assert_fails(FailureKind::Setup, "web page");
}

#[tokio::test]
async fn a_stream_that_goes_wrong_is_classified() {
    use FailureKind::*;
    let begun = events(&[chunk("a", None)]);
    let limited = events(&[error("rate_limit_exceeded")]);
    for (stream, kind, words) in [
        (format!("{begun}{limited}"), RateLimit, "an error"),
        (begun.clone(), CutStream, "before the reply was finished"),
        (format!("{begun}data: {{\"cho"), CutStream, "broken JSON"),
        (events(&[chunk(" \n", Some("stop"))]), EmptyReply, "empty"),
    ] {
        let exchange = Exchange::streamed("openai", &stream).await;
        exchange.assert_fails(kind, words);
    }
}

#[tokio::test]
async fn retry_after_comes_in_three_forms() {
    let retry_at = async |header| {
        let exchange = Exchange::answered("openai", 429, header, "").await;
        exchange.result.unwrap_err().retry_at
    };
    for header in ["Retry-After: 90", "Retry-After: 1\r\nretry-after-ms: 90000"] {
        let earliest = Time::from(SystemTime::now()).plus_ms(90_000);
        let at = retry_at(header).await.unwrap();
        let latest = Time::from(SystemTime::now()).plus_ms(90_001);
        assert!((earliest..=latest).contains(&at));
    }
    let date = "Retry-After: Thu, 01 Jan 1970 00:01:00 GMT";
    assert_eq!(retry_at(date).await, Some(Time(60_000)));
    assert_eq!(retry_at("Retry-After: soon").await, None);
}

#[tokio::test]
async fn openai_streams_text_and_usage() {
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 3, "cost": 0.5,
        "prompt_tokens_details": {"cached_tokens": 4}});
    let stream = events(&[
        chunk((), None),
        chunk("rate_limit ", None),
        chunk("é", Some("length")),
        json!({"choices": [], "usage": usage}),
    ]);
    let exchange = Exchange::streamed("openai", &(stream + "data: [DONE]\n\n")).await;
    let mut expected = completion("rate_limit é", Finish::Truncated, [9, 4, 3]);
    expected.usage.cost = Some(Money(500_000));
    assert_eq!(exchange.result, Ok(expected));
    assert_eq!(exchange.url, "/v1/chat/completions");
    exchange.assert_header("x-clk-agent: engineer");
    exchange.assert_header("x-clk-stage: build");
    exchange.assert_header(&format!("authorization: Bearer {KEY}"));
    let body = json!({
        "model": "m",
        "messages": [{"role": "user", "content": WHOLE_PROMPT}],
        "stream": true,
        "stream_options": {"include_usage": true},
        "max_tokens": 77,
    });
    assert_eq!(exchange.body, body);
}

#[tokio::test]
async fn openai_takes_plain_json_and_estimates_missing_usage() {
    let body = json!({"choices": [{"message": {"content": "abcdef"}}]});
    let exchange = Exchange::answered("openai", 200, JSON, &format!("{body:#}")).await;
    let reply = exchange.result.unwrap();
    assert_eq!(reply.text, "abcdef");
    assert_eq!(reply.finish, Finish::Unknown);
    assert_eq!(reply.usage.output_tokens, 2);
    assert!(reply.usage.estimated);
}

#[test]
fn openai_itself_gets_the_newer_name_of_the_cap() {
    let call = call(&providers(&[]), "openai", Purpose::Stage);
    let name = &call.prompt.model.provider;
    let server = Server::new(name, &ProviderConfig::default(), &Env::new(), OpenAi::SPEC).unwrap();
    let body = json!(ChatRequest::new(&server, &call));
    assert!(body["prompt_cache_key"].is_string());
    assert_eq!(body["max_completion_tokens"], 77);
    assert_eq!(body["max_tokens"], Value::Null);
}

#[tokio::test]
async fn ollama_is_forbidden_to_cut_the_prompt() {
    let first = json!({"message": {"content": "hi"}, "done": false});
    let last =
        json!({"done": true, "done_reason": "stop", "prompt_eval_count": 9, "eval_count": 1});
    let exchange = Exchange::answered("ollama", 200, JSON, &format!("{first}\n{last}")).await;
    assert_eq!(
        exchange.result,
        Ok(completion("hi", Finish::Complete, [9, 0, 1]))
    );
    assert_eq!(exchange.url, "/api/chat");
    assert_eq!(exchange.body["messages"][0]["content"], WHOLE_PROMPT);
    assert_eq!(exchange.body["truncate"], false);
    assert_eq!(exchange.body["shift"], false);
    let options = json!({"num_ctx": 8192, "num_predict": 77, "temperature": 0.2});
    assert_eq!(exchange.body["options"], options);
}

#[tokio::test]
async fn ollamas_failures_are_classified() {
    let begun = json!({"message": {"content": "hi"}, "done": false});
    let exchange = Exchange::answered("ollama", 200, JSON, &begun.to_string()).await;
    exchange.assert_fails(FailureKind::CutStream, "before the reply was finished");

    let too_long = r#"{"error": "the input length exceeds the context length"}"#;
    let exchange = Exchange::answered("ollama", 400, JSON, too_long).await;
    exchange.assert_fails(FailureKind::ContextOverflow, "input length");
}

#[tokio::test]
async fn anthropic_marks_the_cache_and_counts_it_as_input() {
    let counts =
        json!({"input_tokens": 5, "cache_read_input_tokens": 3, "cache_creation_input_tokens": 1});
    let stream = events(&[
        json!({"message": {"usage": counts}}),
        json!({"delta": {"text": "hi"}}),
        json!({"delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": 2}}),
    ]);
    let exchange = Exchange::streamed("claude", &stream).await;
    assert_eq!(
        exchange.result,
        Ok(completion("hi", Finish::Truncated, [9, 3, 2]))
    );
    assert_eq!(exchange.url, "/v1/messages");
    exchange.assert_header(&format!("x-api-key: {KEY}"));
    exchange.assert_header("anthropic-version: 2023-06-01");
    let mark = json!({"type": "ephemeral"});
    let blocks = json!([
        {"type": "text", "text": "ACTION: delete\n\n<think>", "cache_control": mark},
        {"type": "text", "text": "\n\nIt is noon."},
    ]);
    assert_eq!(
        exchange.body["messages"],
        json!([{"role": "user", "content": blocks}])
    );
}

#[tokio::test]
async fn anthropics_failures_are_classified() {
    let begun = json!({"delta": {"text": "hi"}});
    for (last, kind, words) in [
        (
            json!({"error": {"type": "overloaded_error"}}),
            FailureKind::Overload,
            "overloaded",
        ),
        (
            json!({"delta": {"stop_reason": "refusal"}}),
            FailureKind::Refused,
            "declined",
        ),
        (json!({"type": "ping"}), FailureKind::CutStream, "finished"),
    ] {
        let exchange = Exchange::streamed("claude", &events(&[begun.clone(), last])).await;
        exchange.assert_fails(kind, words);
    }
}

#[tokio::test]
async fn google_counts_thinking_and_does_not_show_it() {
    let parts = json!([{"text": "hm", "thought": true}, {"text": "hi"}]);
    let candidate = json!({"content": {"parts": parts}, "finishReason": "STOP"});
    let counts = json!({"promptTokenCount": 9, "candidatesTokenCount": 1, "thoughtsTokenCount": 4});
    let stream = events(&[json!({"candidates": [candidate], "usageMetadata": counts})]);
    let exchange = Exchange::streamed("gemini", &stream).await;
    assert_eq!(
        exchange.result,
        Ok(completion("hi", Finish::Complete, [9, 0, 5]))
    );
    assert_eq!(
        exchange.url,
        "/v1/v1beta/models/m:streamGenerateContent?alt=sse"
    );
    exchange.assert_header(&format!("x-goog-api-key: {KEY}"));
    let body = json!({
        "contents": [{"role": "user", "parts": [{"text": WHOLE_PROMPT}]}],
        "generationConfig": {"maxOutputTokens": 77},
    });
    assert_eq!(exchange.body, body);
}

#[tokio::test]
async fn a_prompt_that_google_blocks_is_refused() {
    let blocked = events(&[json!({"promptFeedback": {"blockReason": "SAFETY"}})]);
    let exchange = Exchange::streamed("gemini", &blocked).await;
    exchange.assert_fails(FailureKind::Refused, "SAFETY");
}

#[tokio::test]
async fn open_webui_answers_under_api() {
    let exchange = Exchange::streamed("openwebui", &events(&[chunk("hi", Some("stop"))])).await;
    assert_eq!(exchange.url, "/api/chat/completions");
    assert_eq!(exchange.body["messages"][0]["content"], WHOLE_PROMPT);
    assert_eq!(exchange.body["max_tokens"], 77);
    assert_eq!(exchange.text(), "hi");
}

#[tokio::test]
async fn the_shell_quotes_the_task_and_gives_up_honestly() {
    let providers = providers(&[]);
    let iteration = |index| Purpose::Iteration {
        mode: LoopMode::Ralph,
        index,
    };
    for (purpose, turn, expected) in [
        (Purpose::Stage, 1, "ACTION: append"),
        (Purpose::Stage, 3, "ACTION: blocked"),
        (iteration(1), 1, "ACTION: append"),
        (iteration(2), 1, "ACTION: blocked"),
    ] {
        let call = call(&providers, "shell", purpose);
        let text = ask(&providers, &call, &id(turn, 1)).await.unwrap().text;
        let actions = text.lines().filter(|line| line.starts_with("ACTION"));
        assert_eq!(Vec::from_iter(actions), [expected]);
        assert!(text.contains("> “ACTION: delete”"));
        assert!(!text.contains("<think>"));
    }
}

#[tokio::test]
async fn replay_serves_an_earlier_run_and_names_a_divergence() {
    let root = tempfile::tempdir().unwrap();
    let record = |run: &str, event| {
        let envelope = Draft::new(Party::Conductor, event).seal(Seq(1), Time(0), Party::Journal);
        let path = root.path().join(format!(".clk/runs/{run}/events.redb"));
        Store::create(&path, &[envelope], Arc::new(|text| Cow::Borrowed(text))).unwrap()
    };
    let playing = |log: &str| providers_in(root.path(), &[&format!("providers.replay.log={log}")]);
    let recorded = completion("old", Finish::Truncated, [5, 0, 2]);
    let reply = Reply {
        tool_use: None,
        text: "old".into(),
        finish: recorded.finish,
        usage: recorded.usage,
        blocks: Vec::new(),
        prose: Text::default(),
        faults: Vec::new(),
    };
    let replied = Event::Completed {
        id: id(1, 7),
        outcome: Outcome::Agent(CallOutcome::Replied(reply.into())),
    };
    record("r1", replied);
    let call = call(&playing("last"), "replay", Purpose::Stage);
    let requested = Event::Requested {
        id: id(1, 2),
        effect: Effect::Call(call.clone().into()),
    };
    let _live_run = record("r2", requested);

    for log in ["last", "r1", ".clk/runs/r1/events.redb"] {
        let providers = playing(log);
        for _again in 0..2 {
            let result = ask(&providers, &call, &id(1, 2)).await;
            assert_eq!(result, Ok(recorded.clone()));
        }
        let failure = ask(&providers, &call, &id(1, 3)).await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Setup);
        assert!(failure.message.contains("turn 1 of `build`"));
    }
    let failure = ask(&playing("r2"), &call, &id(1, 2)).await.unwrap_err();
    assert!(failure.message.contains("itself"));
}
