"""The API, used as a script would and held against its own description."""

import json
from typing import Any

import sample
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate
from rig import Rig, until


def every_route_answers_as_its_description_says(rig: Rig) -> None:
    rig.make_project()
    rig.texts = [sample.CHARTS, sample.CURRENCY]
    rig.serve()
    description = rig.get("/api/openapi.json")
    validate(description)

    def check(value: Any, content: dict[str, Any]) -> None:
        Draft202012Validator(content["application/json"]["schema"] | {"components": description["components"]}).validate(value)

    def ask(route: str, body: object = None, query: str = "", status: int = 200, **names: object) -> Any:
        operation = description["paths"][route]["get" if body is None else "post"]
        found, text = rig.ask(route.format(**{"run": 1, "item": 1} | names) + query, body)
        assert found == status, f"{route}: {found} {text}"
        check(json.loads(text), operation["responses"]["200" if status == 200 else "default"]["content"])
        if body is not None and status == 200:
            check(body, operation["requestBody"]["content"])
        return json.loads(text)

    assert [ask("/api/items", {"text": text})["text"] for text in rig.texts] == ["1", "2"]
    ask("/api/items/{item}/move", {"to": {"before": 1}}, item=2)
    ask("/api/night/start", {"jobs": 0}, status=400)
    ask("/api/night/start", {"job": 1}, status=422)
    ask("/api/night/start", {"jobs": 1, "settings": {"budget.max_cost": "5"}})
    until("the night has ended", lambda: not ask("/api/backlog")["night"]["is_at_work"])
    assert rig.mock.calls[0].item == "2"

    last = ask("/api/runs/{run}/status")["seq"]
    for route, operations in description["paths"].items():
        if "application/json" in operations.get("get", {}).get("responses", {}).get("200", {}).get("content", {}):
            ask(route, seq=last)
            if "{" in route:
                ask(route, seq=last, run="..%2F..%2Fetc", item=9, status=404)
    assert ask("/api/runs/{run}/events/{seq}/files", query="?path=chart.py", seq=last)["file"] == {"text": sample.CHART}
    ask("/api/runs/{run}/events/{seq}/files", query="?path=../.gitconfig", seq=last, status=404)
    ask("/api/runs/{run}/events/{seq}", seq=last + 1, status=404)

    streamed = rig.ask("/api/runs/1/stream", **{"Last-Event-ID": "2"})[1]
    data = [json.loads(line.removeprefix("data:")) for line in streamed.splitlines() if line.startswith("data:")]
    assert data == [json.loads(line) for line in rig.clk("replay", "1", "--json").splitlines()][2:] + [{"error": None}]
    assert '{"error":null}' in rig.ask("/api/runs/1/stream?after=99999")[1]

    assert ask("/api/runs/{run}/verify", {})["verification"]["is_true"]
    assert "not ready" in ask("/api/items/{item}/accept", {}, item=2, status=400)["error"]
    assert ask("/api/items/{item}/accept", {"message": "Draw a chart"})["exit_code"] == 0
    assert rig.git("log", "-1", "--format=%s") == "Draw a chart\n"


CASES = [every_route_answers_as_its_description_says]
