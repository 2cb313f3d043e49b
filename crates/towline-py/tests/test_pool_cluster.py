"""What becomes of a pool's pods."""

import concurrent.futures
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pool_calls import IMAGE

import towline


def hold_in(pod):
    """Give a function that stays in this pod, and returns in any other."""

    def hold():
        if os.environ["POD"] == pod:
            Path("/tmp/held").touch()
            time.sleep(600)
        return os.environ["POD"]

    return hold


def pod_of(pool):
    return pool.submit(lambda: os.environ["POD"]).result()


def name_pods(job):
    variable = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    job["spec"]["template"]["spec"]["containers"][0].setdefault("env", []).append(variable)


def evict_while_held(ns, pod):
    ns.wait_until(lambda: "held" in ns.kubectl("exec", pod, "--", "ls", "/tmp"))
    eviction = Path("eviction.json")
    eviction.write_text(json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}))
    ns.kubectl("create", "--raw", f"/api/v1/namespaces/{ns.name}/pods/{pod}/eviction", "-f", eviction)


def has_running_pods(ns):
    return any(pod["status"]["phase"] == "Running" for pod in ns.get("pods")["items"])


def test_workers_get_their_files_and_end_with_the_pool(ns, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n")
    with towline.Pool(workers=2, image=IMAGE, send="table.csv") as pool:
        pods = set()
        ns.wait_until(lambda: pods.update(pool.map(lambda _: socket.gethostname(), range(4))) or len(pods) == 2)
        assert pool.submit(Path("table.csv").read_text).result() == "a,b\n"
        with pytest.raises(ModuleNotFoundError, match="'_?pytest.*setup="):
            pool.submit(pytest.approx, 1).result()
        name = ns.get("jobs")["items"][0]["metadata"]["name"]
    ns.wait_until(lambda: not has_running_pods(ns))
    assert towline.find(name).wait().state == "succeeded"


def test_an_eviction_costs_only_the_calls_in_the_pod_unless_they_survive_disruptions(ns):
    # The two pools share the wait for their new pods.
    with (
        towline.Pool(image=IMAGE, transform=name_pods) as plain,
        towline.Pool(image=IMAGE, name="surviving", transform=name_pods, survive_disruptions=True) as surviving,
    ):
        plain_pod, surviving_pod = pod_of(plain), pod_of(surviving)
        lost = plain.submit(hold_in(plain_pod))
        waiting = plain.submit(hold_in(plain_pod))
        repeated = surviving.submit(hold_in(surviving_pod))
        evict_while_held(ns, plain_pod)
        evict_while_held(ns, surviving_pod)
        with pytest.raises(towline.TowlineError, match="the call has no result, since worker 0"):
            lost.result()
        assert waiting.result() != plain_pod
        assert repeated.result() != surviving_pod

        held = surviving.submit(time.sleep, 600)
        towline.find("surviving").cancel()
        with pytest.raises(concurrent.futures.BrokenExecutor, match="cancelled"):
            held.result()


def test_the_pods_of_a_killed_program_end_themselves(ns):
    text = f"""
import os, towline
pool = towline.Pool(image={IMAGE!r}, idle=1)
pool.submit(int).result()
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", text]).returncode == -9
    ns.wait_until(lambda: not has_running_pods(ns))


def test_workers_that_cannot_start_break_the_pool_with_the_reason(ns):
    cases = {
        "absent": {"image": "absent:1"},
        "no such package": {"image": IMAGE, "setup": "echo no such package; exit 3"},
        "python3": {"image": "busybox:1.35"},
    }
    futures = {reason: towline.Pool(**options).submit(int) for reason, options in cases.items()}
    for reason, future in futures.items():
        with pytest.raises(concurrent.futures.BrokenExecutor, match=reason):
            future.result()
    ns.wait_until(lambda: not has_running_pods(ns))
