"""Whole DAG runs under `airflow dags test`."""

import json

import pytest
from installation import Airflow


@pytest.fixture
def airflow(tmp_path):
    airflow = Airflow(tmp_path)
    airflow.command("db", "migrate")
    return airflow


def results(airflow):
    rows = airflow.query("select value from xcom where key = 'return_value' order by map_index")
    return [json.loads(value) for (value,) in rows]


def test_tasks_render_templates_log_output_pass_a_result_and_fail_with_the_reason(ns, airflow):
    output = airflow.command("dags", "test", "example", check=False, TOWLINE_NAMESPACE=ns.name)

    states = dict(airflow.query("select task_id, state from task_instance"))
    assert states == {"Count_Rows": "success", "report": "failed"}, output
    assert "100% of example" in output
    assert "rows=42" in output
    assert "failed (Error): container main exited with code 3" in output
    [job] = ns.get("jobs", "-l", "dag_id=example,task_id=Count_Rows")["items"]
    name = job["metadata"]["name"]
    assert name.startswith("count-rows-")
    assert results(airflow) == [
        {"name": name, "namespace": ns.name, "state": "succeeded", "exit_code": 0, "last_line": "42"}
    ]
    assert ns.get("jobs", "-l", "team=ml,task_id=report")["items"]


@pytest.mark.slow
def test_each_mapped_task_has_a_job_of_its_own(ns, airflow):
    airflow.command("dags", "test", "mapped", TOWLINE_NAMESPACE=ns.name)

    assert [result["last_line"] for result in results(airflow)] == ["one", "two"]


@pytest.mark.slow
def test_names_files_secrets_manifests_and_sweeps_work_as_in_python(ns, airflow):
    container = {"name": "main", "image": "busybox:1.35", "command": ["sh", "-c", "echo manifest was $WORD"]}
    spec = {"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    manifest = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "from-file"}, "spec": spec}
    (airflow.home / "job.json").write_text(json.dumps(manifest))

    output = airflow.command("dags", "test", "options", TOWLINE_NAMESPACE=ns.name, PASS="fish")

    assert ns.get("job", "exact-name")
    assert (airflow.home / "out").read_text() == "hello\n"
    assert "manifest was transformed" in output
    assert "[task 1] item b" in output
