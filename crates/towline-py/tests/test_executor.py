import json
import subprocess
import sys
from pathlib import Path

import pytest

import towline

HERE = Path(__file__).parent


def phases_until_final(executor, count):
    events = {}
    while sum(own[-1].is_final for own in events.values()) < count:
        event = next(iter(executor))
        events.setdefault(event.metadata, []).append(event)
    return events


def test_each_task_goes_from_pending_through_running_to_one_final_event(ns):
    executor = towline.Executor(towline.Launcher(["sh", "-c"]), raw_objects=True)
    good = executor.run(["true"], metadata="good", key="once")
    assert executor.run(["true"], metadata="good", key="once") == good
    executor.run(["exit 3"], metadata="bad", pod=True)
    executor.run(["true"], metadata="stuck", image="absent:1")
    doomed = executor.run(["sleep 600"], metadata="doomed", name="doomed")
    executor.run(["sleep 600"], metadata="deleted", name="deleted")
    ns.kubectl("run", "theirs", "--image", "busybox:1.35", "--restart", "Never", "--", "true")
    ns.running_pod("doomed"), ns.running_pod("deleted")
    assert executor.kill(doomed)
    ns.kubectl("delete", "job", "deleted")
    events = phases_until_final(executor, 5)
    assert {name: [event.phase for event in own] for name, own in events.items()} == {
        "good": ["pending", "running", "succeeded"],
        "bad": ["pending", "running", "failed"],
        "stuck": ["pending", "failed"],
        "doomed": ["pending", "running", "killed"],
        "deleted": ["pending", "running", "killed"],
    }
    last = events["bad"][-1]
    assert (last.succeeded, last.exit_code, last.raw["kind"], events["stuck"][-1].reason) == (
        False,
        3,
        "Pod",
        "ImageUnavailable",
    )
    assert not executor.kill(good) and not executor.kill("no such task")
    task = executor.task(good)
    assert task.node and task.history == [(event.phase, event.time) for event in events["good"]]
    executor.stop()
    assert list(executor) == []


def test_a_pod_in_phase_unknown_is_lost_and_continues_if_it_comes_back(ns):
    def unscheduled(pod):
        pod["spec"]["schedulerName"] = "nobody"

    executor = towline.Executor(towline.Launcher(transform=unscheduled))
    executor.run(["true"], pod=True, name="remote")
    assert next(iter(executor)).phase == "pending"
    running = {"running": {"startedAt": "2031-01-01T00:00:00Z"}}
    ended = {"terminated": {"exitCode": 0, "startedAt": "2031-01-01T00:00:00Z", "finishedAt": "2031-01-01T00:01:00Z"}}
    for phase, state, expected in [
        ("Running", running, ("running", False)),
        ("Unknown", running, ("lost", False)),
        ("Running", running, ("running", False)),
        ("Succeeded", ended, ("succeeded", True)),
    ]:
        container = {
            "name": "main",
            "image": "busybox:1.35",
            "imageID": "",
            "ready": False,
            "restartCount": 0,
            "state": state,
        }
        patch = json.dumps({"status": {"phase": phase, "containerStatuses": [container]}})
        ns.kubectl("patch", "pod", "remote", "--subresource", "status", "--type", "merge", "-p", patch)
        event = next(iter(executor))
        assert (event.phase, event.is_final) == expected


def test_stop_delivers_what_was_seen_and_reconcile_finds_what_is_missing(ns):
    executor = towline.Executor(towline.Launcher())
    task_id = executor.run(["sleep", "600"], name="left", metadata="left")
    ns.wait_until(lambda: len(executor.task(task_id).history) == 2)
    executor.stop()
    assert [event.phase for event in executor] == ["pending", "running"]
    assert ns.running_pod("left")
    ns.kubectl("delete", "job", "left", "--cascade=foreground")
    restarted = towline.Executor(towline.Launcher())
    assert restarted.reconcile(towline.KnownTask(task_id, "left", "running")).is_final
    restarted.stop()
    assert [(event.phase, event.is_final, event.exit_code) for event in restarted] == [("lost", True, 123)]


@pytest.fixture(params=["rust", "python"])
def example(request):
    if request.param == "rust":
        return lambda name: [HERE.parents[2] / "target/debug/examples" / name]
    return lambda name: [sys.executable, HERE.parent / "examples" / f"{name}.py"]


def test_the_example_of_one_job(ns, example):
    assert subprocess.run(example("one_job"), check=True, capture_output=True).stdout == b"hello\n"


def test_the_example_scheduler_is_killed_restarts_and_reconciles(ns, example):
    command = [*example("scheduler"), "ledger.json", f"{ns.AWAIT_RELEASE}; exit 3", ns.AWAIT_RELEASE, "sleep 600"]
    first = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    seen = {first.stdout.readline().strip() for _ in range(6)}
    first.kill()
    first.wait()
    assert seen == {f"{number} {phase}" for number in range(3) for phase in ("pending", "running")}
    ns.release("step-0")
    ns.kubectl("wait", "job/step-0", "--for", "condition=Failed", "--timeout", "170s")
    ns.kubectl("delete", "job", "step-2", "--cascade=foreground")
    second = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert {second.stdout.readline().strip() for _ in range(2)} == {"0 failed", "2 lost"}
    ns.release("step-1")
    assert (second.communicate(timeout=180)[0], second.returncode) == ("1 succeeded\n", 0)
    assert len(ns.get("jobs")["items"]) == 2
