"""Tasks under a real scheduler, API server and triggerer."""

import json
import os
import signal
from pathlib import Path

import pytest
from installation import Airflow, wait_until

pytestmark = pytest.mark.slow

both_ways = pytest.mark.parametrize("suffix", ["", "_deferred"], ids=["worker", "deferred"])

HELD = "echo try $TRY; until rm /tmp/go 2>/dev/null; do sleep 0.1; done; echo released $TRY"


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    airflow = Airflow(tmp_path_factory.mktemp("airflow"))
    airflow.command("db", "migrate")
    airflow.command("dags", "reserialize")
    try:
        for part in ("api-server", "scheduler", "triggerer"):
            airflow.start(part)
        wait_until(airflow.log_in)
        yield airflow
    finally:
        for part in list(airflow.parts):
            airflow.stop(part)


def jobs(ns):
    return [job["metadata"]["name"] for job in ns.get("jobs")["items"]]


def wait_until_nothing_is_left(ns):
    wait_until(lambda: not ns.get("jobs,pods")["items"])


def test_retry_after_a_dead_worker_attaches_to_the_same_job(airflow, ns):
    task = airflow.trigger("retried", namespace=ns.name, script=HELD)
    task.wait_for_log("try 1")
    [job] = jobs(ns)

    task.process().kill()
    task.wait_for_log(f"Attached to job {job}", attempt=2)
    ns.release(job)

    assert task.end() == "success"
    assert jobs(ns) == [job]
    assert task.log(attempt=2).count("try 1") == 1
    assert task.xcom()["last_line"] == "released 1"


def test_retry_after_a_dead_worker_starts_a_new_job_if_the_old_one_has_failed(airflow, ns):
    task = airflow.trigger("retried", namespace=ns.name, script=f"[ $TRY = 2 ] || {{ {HELD}; exit 1; }}")
    task.wait_for_log("try 1")
    [first] = jobs(ns)

    worker = task.process()
    worker.suspend()
    ns.release(first)
    wait_until(lambda: ns.get("job", first)["status"].get("failed"))
    worker.kill()

    assert task.end() == "success"
    assert task.xcom()["name"] != first
    task.wait_for_log(f"Job {first}: failed (Error)", attempt=2)


@both_ways
def test_retry_after_a_failure_starts_a_new_job(airflow, ns, suffix):
    task = airflow.trigger(f"retried{suffix}", namespace=ns.name, script="echo try $TRY; [ $TRY = 2 ]")

    assert task.end() == "success"
    assert len(jobs(ns)) == 2
    assert task.xcom()["last_line"] == "try 2"
    assert any(message.startswith("JobFailed") and "exited with code 1" in message for message in task.log())


@both_ways
def test_job_that_cannot_start_fails_with_the_reason_and_is_removed(airflow, ns, suffix):
    task = airflow.trigger(f"plain{suffix}", namespace=ns.name, script="true", image="127.0.0.1:1/Not-Valid:1")

    assert task.end() == "failed"
    task.wait_for_log("failed (ImageUnavailable)")
    wait_until_nothing_is_left(ns)


def test_running_out_of_memory_is_named(airflow, ns):
    task = airflow.trigger("plain", namespace=ns.name, script="exec tail /dev/zero")

    assert task.end() == "failed"
    task.wait_for_log("failed (OutOfMemory)")


@both_ways
def test_log_says_why_a_job_waits_and_ending_the_task_cancels_it(airflow, ns, suffix):
    task = airflow.trigger(f"plain{suffix}", namespace=ns.name, script="true", os="none")
    task.wait_for_log("pending (Unschedulable)")

    task.mark_failed()

    wait_until_nothing_is_left(ns)


@both_ways
def test_clearing_a_task_cancels_its_job_and_starts_a_new_one(airflow, ns, suffix):
    task = airflow.trigger(f"plain{suffix}", namespace=ns.name, script=f"[ $TRY != 1 ] || {{ {HELD}; }}; echo new")
    task.wait_for_log("try 1")
    [first] = jobs(ns)

    task.clear()

    assert task.end() == "success"
    assert task.xcom()["name"] != first
    wait_until(lambda: jobs(ns) == [task.xcom()["name"]])


@both_ways
def test_timeout_cancels_the_job(airflow, ns, suffix):
    task = airflow.trigger(f"timed{suffix}", namespace=ns.name, script=HELD)

    assert task.end() == "failed"
    task.wait_for_log("TaskDeferralTimeout" if suffix else "AirflowTaskTimeout")
    wait_until_nothing_is_left(ns)


def test_job_outlasts_a_restart_of_the_triggerer(airflow, ns):
    task = airflow.trigger("plain_deferred", namespace=ns.name, script=HELD)
    task.wait_for_log("try 1")
    assert task.get()["state"] == "deferred"
    [job] = jobs(ns)

    airflow.stop("triggerer", signal.SIGTERM)
    airflow.start("triggerer")
    ns.release(job)

    assert task.end() == "success"
    assert task.xcom()["name"] == job
    assert task.xcom()["last_line"] == "released 1"


@pytest.mark.parametrize(("suffix", "field"), [("", "kube_config_path"), ("_deferred", "kube_config")])
def test_connection_gives_the_kubeconfig_context_and_namespace(airflow, ns, tmp_path, suffix, field):
    config = json.loads(ns.kubectl("config", "view", "--raw", "--flatten", "--minify", "-o", "json"))
    # The worker's own kubeconfig has no such context.
    config["contexts"][0]["name"] = "from-connection"
    path = Path(tmp_path, "kubeconfig")
    path.write_text(json.dumps(config))
    value = os.fspath(path) if field == "kube_config_path" else path.read_text()
    extra = {field: value, "cluster_context": "from-connection", "namespace": ns.name, "in_cluster": False}
    connection = {"connection_id": ns.name, "conn_type": "kubernetes", "extra": json.dumps(extra)}
    airflow.request("POST", "/connections", connection)

    task = airflow.trigger(f"connected{suffix}", connection=ns.name, script="echo in $TOWLINE_NAMESPACE")

    assert task.end() == "success", task.log()
    assert task.xcom()["last_line"] == f"in {ns.name}"
    log = "\n".join(task.log())
    assert not any(secret in log for secret in config["users"][0]["user"].values())
