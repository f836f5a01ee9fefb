"""Other harnesses taking the same step, each installed from PyPI into a folder of its own."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from rig import Bench

CACHE = Path(__file__).resolve().parent.parent / ".cache/peers"
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}

LANGGRAPH_LOOP = """
import pathlib, subprocess, sys
from typing import TypedDict
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph

class State(TypedDict):
    done: int

model, steps = ChatOpenAI(model="instant", base_url=sys.argv[1]), int(sys.argv[2])

def step(state):
    pathlib.Path(f"s{state['done']}.txt").write_text(model.invoke("Write a file.").content)
    subprocess.run("git add -A && git commit -qm Step", shell=True, check=True)
    return {"done": state["done"] + 1}

graph = StateGraph(State).add_node(step).add_edge(START, "step")
graph.add_conditional_edges("step", lambda state: "step" if state["done"] < steps else END)
graph.compile().invoke({"done": 0}, {"recursion_limit": steps + 1})
"""

MINI_LOOP = """
import sys
import litellm.cost_calculator
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.local import LocalEnvironment
from minisweagent.models.litellm_model import LitellmModel

litellm.register_model({"openai/instant": {"input_cost_per_token": 0, "output_cost_per_token": 0}})
model = LitellmModel(model_name="openai/instant", model_kwargs={"api_base": sys.argv[1]})
DefaultAgent(model, LocalEnvironment(), step_limit=int(sys.argv[2])).run("Write files.")
"""


def installed(*packages: str) -> Path:
    folder = CACHE / packages[0]
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", *packages], check=True)
        (folder / "ready").touch()
    return folder / "bin"


def langgraph(bench: Bench, steps: int, content: Callable[[], str]) -> None:
    python = installed("langgraph", "langchain-openai") / "python"
    bench.script = lambda _: content()
    bench.run(python, "-c", LANGGRAPH_LOOP, bench.url, str(steps))


def mini_swe_agent(bench: Bench, steps: int, content: Callable[[], str]) -> None:
    python = installed("mini-swe-agent==1.14.4") / "python"
    commit = "git add -A && git commit -qm Step"
    bench.script = lambda _: f"```bash\necho '{content()}' > s{len(bench.calls)}.txt && {commit}\n```"
    bench.run(python, "-c", MINI_LOOP, bench.url, str(steps), env=OFFLINE)


def aider(bench: Bench, steps: int, content: Callable[[], str]) -> None:
    program = installed("aider-chat") / "aider"
    # Each step is two calls, for the file and for its commit message. Only the first is counted as a step.
    orders = bench.root.parent / "orders"
    orders.write_text("/code Write a file.\n/reset\n" * steps + "/exit\n")
    bench.script = lambda call: (
        f"s{len(bench.calls)}.txt\n```\n{content()}\n```" if call.messages[-1]["content"].startswith("Write a file.") and "commit" not in call.messages[0]["content"] else "Step"
    )
    flags = "--yes-always --no-check-update --no-analytics --no-show-model-warnings --no-gitignore --no-auto-lint"
    model = ["--model", "openai/instant", "--openai-api-base", bench.url, "--edit-format", "whole"]
    bench.run(program, *flags.split(), *model, "--map-tokens", "0", "--load", orders, env=OFFLINE)
    bench.calls = [call for call in bench.calls if call.reply != "Step"]


PEERS = {"a LangGraph loop": langgraph, "mini-swe-agent": mini_swe_agent, "aider": aider}
