//! OpenAI's Responses API. Nothing is stored there, so each request brings the reasoning back.

use serde_json::{Value, json};

use super::http::{Body, ReplyText, Server};
use crate::agents::lenient::{self, count, items, text};
use crate::agents::provider::{Completion, Request, messages_with_closing, verbatim};
use crate::agents::{catalogue, prices};
use crate::events::{Call, Digest, Failure, Finish, Message, Price, Speaker, Usage};
use crate::protocol::tools::{Dialect, Tool};

pub async fn respond(server: &Server, request: Request<'_>) -> Result<Completion, Failure> {
    let response = server
        .post("/responses", &request_body(server, request.call), request)
        .await?;
    let mut body = Body::new(server, response);
    let mut reply = ReplyText::new(server, request);
    let mut output = Vec::new();
    let last = if body.is_event_stream {
        read_stream(server, &mut body, &mut reply, &mut output).await?
    } else {
        body.whole().await?
    };
    if output.is_empty() {
        output = items(&last["output"]).to_vec();
    }

    let messages = output.iter().filter(|item| item["type"] == "message");
    let parts = Vec::from_iter(messages.flat_map(|message| items(&message["content"])));
    if parts.iter().any(|part| part["type"] == "refusal") {
        return Err(server.withheld("declined the request"));
    }
    if reply.so_far().is_empty() {
        parts
            .iter()
            .try_for_each(|part| reply.push(text(&part["text"])))?;
    }
    let finish = match text(&last["incomplete_details"]["reason"]) {
        "" => Finish::Complete,
        "content_filter" => return Err(server.withheld("filtered the reply")),
        _ => Finish::Truncated,
    };
    let calls = output.iter().filter(|item| item["type"] == "function_call");
    let calls =
        calls.map(|call| lenient::tool_call(&call["call_id"], &call["name"], &call["arguments"]));
    let usage = usage(&last["usage"], request.call.prompt.model.price);
    Ok(reply.complete(finish, usage, calls.collect(), json!(output)))
}

/// Returns the response as the last event has it.
async fn read_stream(
    server: &Server,
    body: &mut Body<'_>,
    reply: &mut ReplyText<'_>,
    output: &mut Vec<Value>,
) -> Result<Value, Failure> {
    let failure =
        |error: &Value| server.reported_error(None, &json!({ "error": error }).to_string());
    while let Some(event) = body.next::<Value>().await? {
        match text(&event["type"]) {
            "response.output_text.delta" => reply.push(text(&event["delta"]))?,
            "response.output_item.done" => {
                // A block in the next message must begin on a line of its own.
                if !reply.so_far().is_empty() && !reply.so_far().ends_with('\n') {
                    reply.push("\n")?;
                }
                output.push(event["item"].clone());
            }
            "response.completed" | "response.incomplete" => return Ok(event["response"].clone()),
            "response.failed" => return Err(failure(&event["response"]["error"])),
            "error" => return Err(failure(&event)),
            _ => {}
        }
    }
    Err(server.unfinished())
}

pub fn request_body(server: &Server, call: &Call) -> Value {
    let model = &call.prompt.model;
    let messages = messages_with_closing(&call.prompt);
    let mut body = json!({
        "model": model.name,
        "input": Vec::from_iter(messages.iter().flat_map(items_of)),
        "max_output_tokens": call.max_output_tokens,
        "stream": true,
        "store": false,
        // Caching is automatic. The key sends a task's turns to the machine that holds their prefix.
        "prompt_cache_key": Digest::of(&*call.prompt.opening),
    });
    if !model.acting.is_text() {
        body["tools"] = Dialect::Codex.tools().iter().map(declaration).collect();
        // A model that does not reason refuses it.
        if catalogue::find(&model.name).is_none_or(|listing| listing.reasons) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
    }
    if let Some(effort) = model.effort {
        body["reasoning"] = json!({ "effort": effort.openai_name() });
    }
    if let Some(temperature) = server.config.temperature {
        body["temperature"] = json!(temperature);
    }
    body
}

/// A strict tool could have no optional argument.
fn declaration(tool: &Tool) -> Value {
    let mut declaration = tool.declaration();
    declaration["type"] = json!("function");
    declaration["strict"] = json!(false);
    declaration
}

fn items_of(message: &Message) -> Vec<Value> {
    if let Some(Value::Array(items)) = verbatim(message) {
        return items;
    }
    if message.role != Speaker::User {
        return vec![json!({ "role": message.role, "content": message.content })];
    }
    let results = message.results.iter();
    let mut items = Vec::from_iter(results.map(|result| json!({ "type": "function_call_output", "call_id": result.id, "output": result.text })));
    let images = message
        .images
        .iter()
        .map(|image| json!({ "type": "input_image", "image_url": image.as_url() }));
    let text = (!message.content.is_empty())
        .then(|| json!({ "type": "input_text", "text": message.content }));
    let content = Vec::from_iter(images.chain(text));
    if !content.is_empty() {
        items.push(json!({ "role": "user", "content": content }));
    }
    items
}

fn usage(reported: &Value, price: Option<Price>) -> Usage {
    let details = &reported["input_tokens_details"];
    let mut usage = Usage {
        input_tokens: count(&reported["input_tokens"]),
        cached_tokens: count(&details["cached_tokens"]),
        output_tokens: count(&reported["output_tokens"]),
        ..Usage::default()
    };
    let written = count(&details["cache_write_tokens"]);
    if written > 0 {
        usage.cost = price.map(|price| prices::with_cache_writes(&price, &usage, written));
    }
    usage
}
