"""A server on loopback that speaks enough of Anthropic's, OpenAI's and Google's streaming APIs.

Every reply bills 1000 tokens of input, 300 of them from the cache, and 50 of output.
"""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

Json = dict[str, Any]
RESET_S = 4_102_488_000  # 2100-01-01T12:00Z


@dataclass(frozen=True)
class Reply:
    text: str = ""
    end: Literal["stop", "cap", "cut", "never"] = "stop"
    tool: tuple[str, Any] | None = None
    after_s: float = 0


@dataclass(frozen=True)
class Error:
    status: int
    code: str
    message: str


@dataclass(frozen=True)
class Request:
    path: str
    headers: str
    body: str


def halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def messages(reply: Reply, serial: int) -> list[Json]:
    usage = {"input_tokens": 600, "cache_creation_input_tokens": 100, "cache_read_input_tokens": 300}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6"}
    block: Json = {"type": "text", "text": ""}
    deltas = [{"type": "text_delta", "text": half} for half in halves(reply.text)]
    reason = "max_tokens" if reply.end == "cap" else "end_turn"
    if reply.tool:
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": reply.tool[0], "input": {}}
        deltas, reason = [{"type": "input_json_delta", "partial_json": json.dumps(reply.tool[1])}], "tool_use"
    begun: list[Json] = [
        {"type": "message_start", "message": {**message, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
    ]
    ending: list[Json] = [
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 50}},
        {"type": "message_stop"},
    ]
    return begun if reply.end == "cut" else begun + ending


def responses(reply: Reply, serial: int) -> list[Json]:
    content = [{"type": "output_text", "text": reply.text}]
    item: Json = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}
    if reply.tool and isinstance(reply.tool[1], str):
        item = {"type": "custom_tool_call", "call_id": f"call_{serial}", "name": reply.tool[0], "input": reply.tool[1]}
    elif reply.tool:
        namespace, _, name = reply.tool[0].rpartition(".")
        item = {"type": "function_call", "call_id": f"call_{serial}", "name": name, "arguments": json.dumps(reply.tool[1])}
        item |= {"namespace": namespace} if namespace else {}
    usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 300}, "output_tokens": 50}
    response = {"id": f"resp_{serial}", "usage": {**usage, "total_tokens": 1050}}
    last: Json = {"type": "response.completed", "response": response}
    if reply.end == "cap":
        details = {"incomplete_details": {"reason": "max_output_tokens"}}
        last = {"type": "response.incomplete", "response": {**response, **details}}
    begun: list[Json] = [
        {"type": "response.created", "response": {"id": response["id"]}},
        {"type": "response.output_item.done", "item": item},
    ]
    return begun if reply.end == "cut" else [*begun, last]


def generated(reply: Reply, _serial: int) -> list[Json]:
    parts: list[Json] = [{"text": half} for half in halves(reply.text)]
    if reply.tool:
        parts = [{"functionCall": {"name": reply.tool[0], "args": reply.tool[1]}}]
    chunks: list[Json] = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    if reply.end != "cut":
        chunks[-1]["candidates"][0]["finishReason"] = "MAX_TOKENS" if reply.end == "cap" else "STOP"
        prompt = {"promptTokenCount": 1000, "cachedContentTokenCount": 300, "totalTokenCount": 1050}
        chunks[-1]["usageMetadata"] = {**prompt, "candidatesTokenCount": 30, "thoughtsTokenCount": 20}
    return chunks


def chat(reply: Reply, serial: int) -> list[Json]:
    deltas: list[Json] = [{"content": half} for half in halves(reply.text)]
    reason = "length" if reply.end == "cap" else "stop"
    if reply.tool:
        function = {"name": reply.tool[0], "arguments": json.dumps(reply.tool[1])}
        call = {"index": 0, "id": f"call_{serial}", "type": "function", "function": function}
        deltas, reason = [{"tool_calls": [call]}], "tool_calls"
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 300}, "completion_tokens": 50}
    begun: list[Json] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    last = {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}
    return begun if reply.end == "cut" else [*begun, last]


APIS = {"/messages": messages, "/responses": responses, ":streamGenerateContent": generated, "/completions": chat}


def marked(reply: Reply, request: Request) -> Reply:
    """The reply between the marks that the prompt asks for, if it asks for any."""
    _, asked, rest = request.body.rpartition("with the line <reply")
    if not asked or not reply.text:
        return reply
    tag = rest.partition(">")[0]
    close = f"</reply{tag}>" if reply.end == "stop" else ""
    return Reply(f"<reply{tag}>\n{reply.text}{close}", reply.end)


class Mock(ThreadingHTTPServer):
    """Gives the answers in `script` in order, and then the last one again."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script: list[Reply | Error] = []
        self.requests: list[Request] = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def go_on_with(self, *answers: Reply | Error) -> None:
        """Replaces what is left of the script."""
        self.script = [*(answers[0] for _ in self.requests), *answers]

    def close(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """Clients are killed in mid-request on purpose."""


class Handler(BaseHTTPRequestHandler):
    server: Mock

    def log_message(self, format: str, *args: object) -> None:
        pass

    def send(self, status: int, kind: str, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        api = next((api for ending, api in APIS.items() if self.path.partition("?")[0].endswith(ending)), None)
        if api is None:
            return self.send(404, "application/json", "{}")
        request = Request(self.path, str(self.headers), body)
        self.server.requests.append(request)
        serial = len(self.server.requests)
        answer = self.server.script[:serial][-1]
        if isinstance(answer, Error):
            code = answer.status if api is generated else answer.code
            error = {"type": answer.code, "code": code, "message": answer.message}
            reset = {"resets_at": RESET_S} if answer.code == "usage_limit_reached" else {}
            return self.send(answer.status, "application/json", json.dumps({"error": error | reset}))
        self.server.closing.wait(None if answer.end == "never" else answer.after_s)
        events = api(marked(answer, request), serial)
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events))
        return self.send(200, "text/event-stream", stream)
