"""The cases of scripts/test-ray, which starts this file inside its namespaces."""

import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

import cluster
from cluster import ADDRESS, TOKEN, Relay, api, wait_until
from rig import KEY, Project, expect, writing
from server import Reply


def loop_on_the_worker(project: Project) -> None:
    project.put("measure.sh", 'echo "on $NODE, gpu [$CUDA_VISIBLE_DEVICES]" >&2; cat cost\n')
    project.commit()
    look = 'ACTION: run\nCOMMAND: echo "own run on $NODE [$RAY_AUTH_TOKEN]"\nEND_ACTION\nACTION: done\nEND_ACTION\n'
    replies = (writing("cost", "7") + look, writing("cost", "9"))
    checks = ("--validate", "test -s cost", "--metric", "sh measure.sh", "--minimize")
    project.loop(*checks, "--ray-cpus", "1.5", "--ray-gpus", "1", replies=replies).ends(0, "kept 1 of 2")
    expect(project.git("show", "HEAD:cost"), "7\n")
    measured = [f"on worker, gpu [0]\n{cost}\n" for cost in (10, 10, 10, 7, 9, 10, 7)]
    outputs = [report["output"] for report in project.reports() if report["output"]]
    expect(outputs, [*measured[:3], "own run on laptop []\n", *measured[3:]])
    jobs = project.jobs()
    expect(project.reservations(), [{"CPU": 1.5, "GPU": 1}] * 10)
    expect(len({job["runtime_env"]["working_dir"] for job in jobs}), 3)
    [run] = (project.root / ".clk/runs").iterdir()
    assert jobs[-1]["submission_id"].startswith(f"clk-{run.name}-confirm.1.")
    assert measured[-1] in api(f"jobs/{jobs[-1]['submission_id']}/logs")["logs"]
    project.clk("replay", "last", "--verify").ends(0)


def only_the_loop_of_a_run(project: Project) -> None:
    checks = ("--validate", "true", "--metric", "cat cost", "--minimize", "--max-iterations", "1")
    project.clk("run", "--dry-run", "--ray-address", ADDRESS, *checks, "Lower the cost").ends(0)
    tasks = [job["submission_id"].split("-", 4)[4].split(".")[0] for job in project.jobs()]
    expect(tasks, ["metric"] * 3 + ["ralph-1"] * 2)
    assert len(project.reports()) > len(tasks), "no gate ran on this machine"


def shipped_tree(project: Project) -> None:
    project.put("look.sh", "#!/bin/sh\nfind . ! -type d | sort; cat link; echo 1 | tee cost stray\n").chmod(0o755)
    (project.root / "link").symlink_to("cost")
    for path, content in {".env": "A=b", "notes": KEY, ".gitignore": "data", "data": "", "ray.py": "1/0"}.items():
        project.put(path, content)
    project.commit()
    project.put("untracked", "")
    project.put("cost", "uncommitted\n")
    project.loop("--validate", "./look.sh", "--metric", "./look.sh", "--minimize", replies=("No change.",)).ends(0)
    reports = project.reports()
    # Five jobs from one package, each of which overwrites its files.
    expect([report["output"] for report in reports], ["./.gitignore\n./cost\n./link\n./look.sh\n./ray.py\n10\n1\n"] * 5)
    expect(reports[0]["remarks"], ["Secrets and submodules are not sent to Ray: .env, notes"])
    expect(project.git("status", "--short"), " M cost\n?? untracked\n")


def unshippable_tree(project: Project) -> None:
    project.put("data", "0" * (91 << 20))
    project.put("tests/test_key.py", KEY)
    project.commit()
    project.loop("--validate", "true").ends(1, "over the 90 MiB")
    project.git("rm", "data")
    project.commit()
    project.clk("resume").ends(1, "tests/test_key.py is protected and holds a secret")
    expect(project.jobs(), [])
    project.clk("resume", "--allow", "tests/test_key.py").ends(0)


def output_as_on_this_machine(project: Project) -> None:
    gate = r"""seq 900000; printf 'a\rb \377 \033[1m caf\303\251 "%s"\n' "$TERM" >&2; printf 'no end'; kill -9 $$"""
    project.loop("--validate", gate).ends(1, "exit 137")
    [_, remote] = project.reports()
    project.clk("loop", "--new", "--max-iterations", "0", "--validate", gate, "Lower the cost").ends(1, "exit 137")
    [_, local] = project.reports()
    assert "bytes left out" in local["output"]
    expect((remote["exit"], remote["output"], len(project.jobs())), (local["exit"], local["output"], 2))


def gate_with_the_originals(project: Project) -> None:
    project.put("check.sh", "grep -q 10 cost\n")
    project.commit()
    cheat = writing("cost", "7") + writing("check.sh", "exit 0\ngrep -q 10 cost")
    project.loop("--validate", "sh check.sh", "--max-iterations", "1", replies=(cheat, "No idea.")).ends(0, "kept 0")
    assert "as they were at the start: check.sh" in project.reports()[1]["remarks"][0]
    first, second = project.jobs()[1:3]
    expect((first["status"], second["status"]), ("SUCCEEDED", "FAILED"))
    expect(second["submission_id"], first["submission_id"] + "-originals")


def tests_counted_in_the_whole_output(project: Project) -> None:
    """Every summary lies in the part of the output that is cut."""
    suite = r"printf 'test result: \033[32mok\033[0m. 100 passed; 0 failed\r\n'"
    project.put("check.sh", f"seq 300000; for _ in $(seq $(cat cost)); do {suite}; done; seq 300000\n")
    project.commit()
    replies = (writing("cost", "9"), "No idea.")
    project.loop("--validate", "sh check.sh", "--max-iterations", "1", replies=replies).ends(0, "from 1000 to 900")
    baseline = project.reports()[0]
    assert "test result" not in baseline["output"]
    expect(baseline["measured"]["tests"]["passed"], 1000)


def command_that_uses_ray(project: Project) -> None:
    project.put("helper.py", "def answer():\n    return 42\n")
    lines = ["import os, ray, helper", "ray.init(runtime_env={'working_dir': '.'})"]
    lines.append("print('answer', ray.get(ray.remote(helper.answer).remote()), os.environ['RAY_AUTH_TOKEN'])")
    project.put("train.py", "\n".join(lines))
    project.commit()
    project.loop("--validate", project.once("python3 train.py")).ends(0)
    output = project.reports()[0]["output"]
    assert "answer 42" in output and TOKEN not in output, output


def time_limit_without_clk(project: Project) -> None:
    gate = project.once(f"echo begun; trap '' TERM; (setsid sh -c '{project.held()}' &); sleep 9999")
    loop = project.loop("--validate", gate, "--set", "commands.timeout_s=10")
    project.await_start()
    loop.kill()
    wait_until("the job has ended", lambda: project.statuses() == ["FAILED"])
    expect(project.running(), [])
    project.clk("resume").ends(0)
    first, _ = project.reports()
    expect((first["exit"], first["output"], len(project.jobs())), ("timed_out", "begun\n", 2))


def kill_and_resume(project: Project) -> None:
    metric = f"if grep -q 7 cost; then {project.held()}; fi; cat cost"
    loop = project.loop("--metric", metric, "--minimize", "--validate", "true", replies=(writing("cost", "7"),))
    project.await_start()
    loop.kill()
    before, relay = [job["submission_id"] for job in project.jobs()], Relay()
    relay.is_cut = True
    project.clk("resume", "--ray-address", relay.address).ends(1, "cannot reach")
    project.clk("resume", "--executor", "local").ends(2, "keeps the executor")
    relay.is_cut = False
    resumed = project.clk("resume")
    wait_until("clk has resumed", lambda: relay.address in resumed.log.read_text())
    expect(len(project.running()), 1)
    project.release()
    resumed.ends(0, "from 10 to 7")
    # The last two jobs measure the gain anew, and one of them is of the held tree.
    expect([job["submission_id"] for job in project.jobs()][:-2], before)
    expect((len(project.starts()), len(project.mock.requests)), (2, 1))
    project.clk("replay", "last", "--verify").ends(0)


def stop(project: Project) -> None:
    loop = project.loop("--validate", project.held())
    project.await_start()
    loop.process.terminate()
    loop.ends(130)
    expect((project.statuses(), project.running()), (["STOPPED"], []))
    resumed = project.clk("resume")
    project.await_start(2)
    project.clk("stop").ends(0)
    expect((project.statuses(), project.running()), (["STOPPED"] * 2, []))
    assert resumed.process.poll() is not None


def stop_after_a_kill(project: Project) -> None:
    relay = Relay()
    loop = project.loop("--validate", f"trap '' TERM; {project.held()}", address=relay.address)
    project.await_start()
    loop.kill()
    relay.is_cut = True
    project.clk("stop").ends(1, "a job may run on")
    relay.is_cut = False
    project.clk("stop").ends(0)
    expect(project.statuses(), ["STOPPED"])
    wait_until("the command is gone", lambda: not project.running())
    project.release()
    project.clk("resume").ends(0)
    first, second, _ = project.jobs()
    expect(second["submission_id"], first["submission_id"] + "-try2")


def stop_during_an_outage(project: Project) -> None:
    relay = Relay()
    gate = project.once(project.held())
    loop = project.loop("--validate", gate, "--set", "executor.outage_s=9999", address=relay.address)
    project.await_start()
    relay.is_cut = True
    loop.process.terminate()
    loop.ends(1, "a job may run on")
    relay.is_cut = False
    project.clk("resume").ends(0)
    expect((project.statuses(), project.running()), (["STOPPED", "SUCCEEDED", "SUCCEEDED"], []))


def unreachable_then_resume(project: Project) -> None:
    project.clk("loop", "--executor", "ray", "--validate", "true").ends(2, "--ray-address URL")
    project.loop("--validate", "true", address="http://127.0.0.1:1").ends(1, "cannot reach the Ray cluster at")
    del project.env["RAY_AUTH_TOKEN"]
    project.clk("resume", "--ray-address", ADDRESS).ends(1, "set RAY_AUTH_TOKEN")
    project.put("../home/.ray/auth_token", "wrong-0123456789")
    project.clk("resume").ends(1, "403")
    project.put("../home/.ray/auth_token", TOKEN + "\n")
    project.clk("resume").ends(0)
    expect(project.statuses(), ["SUCCEEDED"] * 2)


def outages(project: Project) -> None:
    relay = Relay()
    loop = project.loop("--validate", project.held(), address=relay.address)
    project.await_start()
    relay.is_cut = True
    wait_until("clk has tried several times", lambda: relay.hang_ups > 3 or loop.process.poll() is not None)
    relay.is_cut = False
    project.release()
    loop.ends(0)

    (project.base / "released").unlink()
    loop = project.loop("--new", "--validate", project.held(), "--set", "executor.outage_s=1", address=relay.address)
    project.await_start(3)
    relay.is_cut = True
    loop.ends(1, "cannot reach")
    project.release()
    project.clk("resume", "--ray-address", ADDRESS).ends(0)
    expect((project.statuses(), len(project.starts())), (["SUCCEEDED"] * 4, 4))


def lost_job(project: Project) -> None:
    """The command's grandparent is the Ray process that supervises the job."""
    gate = project.once(f"cut -d' ' -f4 /proc/$PPID/stat >{project.base}/supervisor; {project.held()}")
    loop = project.loop("--validate", gate)
    project.await_start()
    os.kill(int((project.base / "supervisor").read_text()), signal.SIGKILL)
    loop.ends(1, "has no result")
    wait_until("Ray has killed the command", lambda: not project.running())
    project.clk("resume").ends(0)
    expect((project.statuses(), len(project.reports())), (["FAILED", "SUCCEEDED", "SUCCEEDED"], 2))


def more_than_the_cluster_has(project: Project) -> None:
    loop = project.loop("--validate", "true", "--ray-gpus", "8")
    wait_until("the job is queued", lambda: project.statuses() == ["PENDING"])
    loop.process.terminate()
    loop.ends(130)
    loop = project.clk("resume")
    wait_until("another is queued", lambda: project.statuses() == ["PENDING"] * 2)
    loop.kill()
    project.clk("resume", "--ray-gpus", "1").ends(0)
    expect([reserved["GPU"] for reserved in project.reservations()], [8, 8, 1, 1])


def copy_of_the_project(project: Project) -> None:
    """Both copies come to the same request with different trees, and each must get its own result."""
    project.loop("--validate", "cat cost", replies=(writing("cost", "7"),), address="http://127.0.0.1:1").ends(1)
    shutil.copytree(project.root, project.base / "copy")
    project.clk("resume", "--ray-address", ADDRESS).ends(0)
    project.root = project.base / "copy"
    project.mock.script = [Reply(writing("cost", "8"))]
    project.clk("resume").ends(2, "--ray-address URL")
    project.clk("resume", "--ray-address", ADDRESS).ends(0)
    expect([report["output"] for report in project.reports()], ["10\n", "8\n"])


def worker_gone_with_the_log(project: Project) -> None:
    """The last case, since it leaves the cluster with no worker."""
    loop = project.loop("--validate", f"{project.held()}; echo $NODE")
    project.await_start()
    loop.kill()
    project.release()
    wait_until("the job has ended", lambda: project.statuses() == ["SUCCEEDED"])
    cluster.lose_worker()
    project.clk("resume", "--ray-cpus", "0", "--set", "executor.outage_s=1").ends(0)
    expect([report["output"] for report in project.reports()], ["head\n"] * 2)


CASES: list[Callable[[Project], None]] = [
    loop_on_the_worker,
    only_the_loop_of_a_run,
    shipped_tree,
    unshippable_tree,
    output_as_on_this_machine,
    gate_with_the_originals,
    tests_counted_in_the_whole_output,
    command_that_uses_ray,
    time_limit_without_clk,
    kill_and_resume,
    stop,
    stop_after_a_kill,
    stop_during_an_outage,
    unreachable_then_resume,
    outages,
    lost_job,
    more_than_the_cluster_has,
    copy_of_the_project,
    worker_gone_with_the_log,
]


def passes(case: Callable[[Project], None], project: Project) -> bool:
    try:
        case(project)
    except Exception:  # noqa: BLE001 - whatever goes wrong fails this case alone
        said = [clk.log.read_text()[-800:] for clk in project.started[-2:]]
        jobs = [json.dumps([job["submission_id"], job["status"], job["message"]])[:500] for job in project.jobs()]
        print(f"FAIL {case.__name__}", traceback.format_exc()[-3000:], *said, *jobs, sep="\n", flush=True)
        return False
    finally:
        project.close()
    print(f"ok   {case.__name__}", flush=True)
    return True


def main() -> int:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this must run with no network but loopback: use scripts/test-ray")
    clk, *patterns = sys.argv[1:]
    cases = [case for case in CASES if any(fnmatch(case.__name__, pattern) for pattern in patterns or ["*"])]
    with tempfile.TemporaryDirectory(prefix="clk-ray-") as folder, cluster.running(Path(folder)):
        results = [passes(case, Project(clk, Path(folder, case.__name__))) for case in cases]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
