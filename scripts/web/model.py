"""A scripted model behind OpenAI's API, and as much of GitHub's as publishing needs."""

import json
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Call:
    item: str
    agent: str
    stage: str
    prompt: str
    # How many calls this stage of this item had made before.
    turn: int


# A reply is one text, or pieces that are streamed as they come.
Script = Callable[[Call], str | Iterable[str]]


class Server(ThreadingHTTPServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        """A run that is stopped hangs up, which is no news."""


class Mock:
    def __init__(self) -> None:
        self.script: Script = lambda call: ""
        self.calls: list[Call] = []
        self.pull_requests: list[dict[str, Any]] = []
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, format: str, *args: Any) -> None:
                pass

            def begin(self, kind: str) -> None:
                self.send_response(200)
                self.send_header("Content-Type", kind)
                self.end_headers()

            def do_GET(self) -> None:
                self.begin("application/json")
                self.wfile.write(b"[]")

            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if self.path.endswith("/pulls"):
                    self.begin("application/json")
                    self.wfile.write(json.dumps(mock.open_pull_request(request)).encode())
                    return
                item, agent, stage = (self.headers.get(f"X-Clk-{name}", "") for name in ("Item", "Agent", "Stage"))
                self.begin("text/event-stream")
                for chunk in mock.answer(item, agent, stage, request):
                    self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
                self.wfile.write(b"data: [DONE]\n\n")

        self.server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def answer(self, item: str, agent: str, stage: str, request: dict[str, Any]) -> Iterable[dict[str, Any]]:
        prompt = "\n".join(str(message["content"]) for message in request["messages"])
        call = Call(item, agent, stage, prompt, sum((other.item, other.stage) == (item, stage) for other in self.calls))
        self.calls.append(call)
        reply, length = self.script(call), 0
        for piece in [reply] if isinstance(reply, str) else reply:
            length += len(piece)
            yield {"choices": [{"index": 0, "delta": {"content": piece}}]}
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": length // 4}
        yield {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage}

    def open_pull_request(self, request: dict[str, Any]) -> dict[str, Any]:
        self.pull_requests.append(request)
        number = len(self.pull_requests)
        branches = {side: {"ref": request[side]} for side in ("head", "base")}
        return {"number": number, "html_url": f"{self.url}/pull/{number}", "state": "open"} | branches

    def has_heard(self, words: str) -> bool:
        return any(words in call.prompt for call in self.calls)
