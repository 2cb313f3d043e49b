import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import towline

REPOSITORY = Path(__file__).parents[5]


@pytest.fixture(scope="module")
def image():
    """An image with the worker's version of Prefect."""
    cluster = Path(os.environ["TOWLINE_TEST_KUBECONFIG"]).parent.name.removeprefix("k8s-")
    command = [REPOSITORY / "scripts/python-image", cluster, "prefect", f"prefect=={version('prefect')}"]
    # The script needs pip, which this environment does not have.
    subprocess.run(command, check=True, env=os.environ | {"PATH": f"{sys.base_prefix}/bin:{os.environ['PATH']}"})
    return f"python:{sys.version_info.major}.{sys.version_info.minor}-prefect"


def test_a_flow_run_becomes_a_job_whose_failure_and_events_reach_prefect(pool, ns):
    script = 'echo "$GREETING $PREFECT__FLOW_RUN_ID ${#PREFECT_API_KEY}"; exit 3'
    run = pool.run(command=script, shell=True, env={"GREETING": "hello"}, memory="64Mi", label={"team": "ml"})
    kind, message = pool.final_state(run)
    assert kind == "CRASHED" and message.startswith("Error: ") and "3" in message.partition("failed:")[2]
    name = pool.job(run)
    assert f"[{name}] hello {run} {len(pool.api_key)}\n" in pool.log.read_text()

    job = ns.get("job", name)
    assert pool.api_key not in json.dumps(job)
    assert job["metadata"]["labels"].items() >= {"team": "ml", "prefect.io/flow-run-id": run}.items()
    assert job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"] == "64Mi"
    variables = pool.get(f"/work_pools/{pool.name}")["base_job_template"]["variables"]["properties"]
    assert set(towline.Options.__annotations__) - set(variables) == {"key"}
    pool.wait_until(lambda: pool.pod_events(run) >= {"pending", "failed"})


@pytest.mark.slow
def test_a_flow_completes(image, pool):
    run = pool.run_flow("greet", image=image)
    assert pool.final_state(run)[0] == "COMPLETED"
    pool.wait_until(lambda: f"hello from {pool.job(run)}" in pool.logs(run))
    pool.wait_until(lambda: pool.pod_events(run) == {"pending", "running", "succeeded"})


@pytest.mark.slow
def test_a_flow_that_raises_is_failed_and_not_crashed(image, pool):
    run = pool.run_flow("fail", image=image)
    pool.wait_until(lambda: pool.pod_events(run) & {"succeeded", "failed"})
    kind, message = pool.final_state(run)
    assert kind == "FAILED" and "the flow's own mistake" in message


@pytest.mark.slow
def test_an_evicted_flow_is_crashed_with_the_reason(image, pool):
    run = pool.run_flow("sleep", image=image)
    pool.wait_until(lambda: pool.state(run)["type"] == "RUNNING")
    pool.evict(run)
    kind, message = pool.final_state(run)
    assert kind == "CRASHED" and message.startswith("Evicted: ")
    pool.wait_until(lambda: "evicted" in pool.pod_events(run))


@pytest.mark.slow
def test_a_flow_that_runs_out_of_memory_is_crashed_with_the_reason(image, pool):
    run = pool.run_flow("fill_memory", image=image, memory="600Mi")
    kind, message = pool.final_state(run)
    # With cgroup v1 only the flow's process is killed, and Prefect's own supervisor in the pod reports it first.
    assert kind == "CRASHED" and "memory" in message.lower()


@pytest.mark.slow
def test_a_pod_that_runs_out_of_memory_is_crashed_with_the_reason(pool):
    kind, message = pool.final_state(pool.run(command="tail /dev/zero", memory="32Mi"))
    assert kind == "CRASHED" and message.startswith("OutOfMemory: ")


@pytest.mark.slow
def test_a_job_that_cannot_start_is_crashed_with_the_reason(pool, ns):
    kind, message = pool.final_state(pool.run(image="missing:1"))
    assert kind == "CRASHED" and message.startswith("ImageUnavailable: ") and "missing:1" in message
    pool.wait_until(lambda: not ns.get("jobs")["items"])

    kind, message = pool.final_state(pool.run(memory="plenty"))
    assert kind == "CRASHED" and "plenty" in message


@pytest.mark.slow
def test_a_key_of_the_deployments_own_must_come_from_a_secret(pool, ns):
    kind, message = pool.final_state(pool.run(env={"PREFECT_API_KEY": "another-key"}))
    assert kind == "CRASHED" and "secret_env" in message and "another-key" not in message

    ns.kubectl("create", "secret", "generic", "prefect", "--from-literal", "key=another-key")
    pool.run(command="echo $PREFECT_API_KEY", shell=True, secret_env={"PREFECT_API_KEY": "prefect/key"})
    pool.wait_until(lambda: "] another-key\n" in pool.log.read_text())


@pytest.mark.slow
def test_cancelling_a_running_flow_ends_its_job(image, pool):
    run = pool.run_flow("sleep", image=image)
    pool.wait_until(lambda: pool.state(run)["type"] == "RUNNING")
    pool.set_state(run, "CANCELLING")
    towline.get(pool.job(run)).wait(check=False)
    assert pool.final_state(run)[0] == "CANCELLED"


@pytest.mark.slow
@pytest.mark.parametrize("worker_is_down", [False, True])
def test_cancelling_a_flow_run_whose_pod_waits_ends_its_job(pool, worker_is_down):
    run = pool.run(node_selector={"no-such": "node"})
    job = towline.get(pool.job(run))
    pool.wait_until(lambda: "is waiting: " in pool.logs(run))
    if worker_is_down:
        pool.kill_worker()
    pool.set_state(run, "CANCELLING")
    if worker_is_down:
        pool.start_worker()
    assert pool.final_state(run)[0] == "CANCELLED"
    assert job.status()["state"] == "cancelled"


@pytest.mark.slow
def test_a_restarted_worker_follows_the_same_job_and_starts_no_second(pool, ns):
    run = pool.run(command="trap 'exit 0' TERM; sleep 600 & wait", shell=True)
    name = pool.job(run)
    ns.running_pod(name)
    pool.kill_worker()
    pool.start_worker()
    pool.wait_until(lambda: f"follows job {name}" in pool.log.read_text())
    pool.evict(run)
    kind, message = pool.final_state(run)
    assert kind == "CRASHED" and message.startswith("Evicted: ")
    assert [job["metadata"]["name"] for job in ns.get("jobs")["items"]] == [name]
    pool.wait_until(lambda: "evicted" in pool.pod_events(run))


@pytest.mark.slow
def test_a_retried_flow_run_gets_a_new_job_and_outlives_its_old_one(pool):
    run = pool.run(command="sleep 600")
    first = pool.job(run)
    pool.set_state(run, "SCHEDULED")
    pool.wait_until(lambda: pool.job(run) != first)
    towline.cancel(first)
    # The worker sends this event once it has dealt with a job's end.
    query = {"event": {"name": ["prefect.worker.executed-flow-run"]}, "related": {"id": [f"prefect.flow-run.{run}"]}}
    pool.wait_until(lambda: pool.post("/events/filter", filter=query)["events"])
    assert pool.state(run)["type"] == "PENDING"

    towline.cancel(pool.job(run))
    assert pool.final_state(run)[0] == "CANCELLED"
