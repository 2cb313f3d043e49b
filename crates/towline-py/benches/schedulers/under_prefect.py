"""Runs a case as a deployment's flow run, with a real server and a worker of its own."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import environments
import httpx
from case import NO_END, Case, Observation, Runner
from faults import MEMORY
from process import Process
from tests.conftest import wait_until
from tests.schedulers.airflow.installation import free_port
from tests.schedulers.prefect.conftest import NO_TELEMETRY, WorkPool

PACKAGES = ["prefect", "prefect-kubernetes"]
RUNNERS = [
    Runner("Towline", is_towline=True),
    Runner("prefect-kubernetes"),
    Runner("Towline with survive_disruptions", True, {"survive_disruptions": True}, only_for="eviction"),
]
FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
LOG_PAGE = 200
PRINT_TEMPLATE = """
import json, prefect_kubernetes
print(json.dumps(prefect_kubernetes.KubernetesWorker.get_default_base_job_template()))
"""


def image() -> str:
    return environments.image("prefect", f"prefect=={environments.pins('prefect')['prefect']}")


@contextmanager
def installed(home: Path) -> Iterator[Callable[[Case], Observation]]:
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    variables = environments.variables("prefect", home) | NO_TELEMETRY | {"PREFECT_API_URL": url}
    quiet = {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "PREFECT_SERVER_UI_ENABLED": "false"}
    command = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    server = Process(command, variables | quiet, home / "server.log")
    try:
        template = subprocess.check_output(["python", "-c", PRINT_TEMPLATE], env=variables, text=True)
        wait_until(partial(_answers, f"{url}/health"))
        # At the default of 10 seconds, the time would mostly show when the worker happened to poll.
        yield partial(_run, variables | {"PREFECT_WORKER_QUERY_SECONDS": "1"}, template)
    finally:
        server.stop()


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


def _run(variables: dict[str, str], template: str, case: Case) -> Observation:
    flags, job_variables = _towline_pool(case) if case.runner.is_towline else _peer_pool(case, template)
    pool = WorkPool(case.ns, variables["PREFECT_API_URL"])
    pool.log = case.folder / "worker.log"
    command = ["prefect", "worker", "start", "--pool", pool.name, "--install-policy", "never", *flags]
    pool.worker = worker = Process(command, variables, pool.log)
    try:
        run = pool.run(
            "flows.py:work",
            image=case.image,
            namespace=case.ns.name,
            # The test image has Prefect's package, but not its command.
            command="python -m prefect flow-run execute",
            env=NO_TELEMETRY,
            **job_variables,
            **case.runner.options,
        )
        seconds = case.wait(lambda: pool.state(run)["type"] in FINAL, interval=0.3)
        pods_left = case.pods_left()
        state = pool.state(run)
        output = {"flow run's log": _flow_run_log(pool, run), "worker's output": pool.log.read_text()}
    finally:
        worker.stop()
        pool.http.close()
    (case.folder / "flow-run.log").write_text(output["flow run's log"])
    name = state["name"] if state["type"] in FINAL else NO_END
    return Observation(name, state["message"] or "", seconds, output, pods_left, worker)


def _towline_pool(case: Case) -> tuple[list[str], dict[str, Any]]:
    # Only a pod on the host's network reaches the server on loopback.
    (case.folder / "patch.json").write_text(json.dumps({"spec": {"template": {"spec": {"hostNetwork": True}}}}))
    volumes = [f"host/{case.folder}:{path}" for path in _mount_paths(case)]
    return ["--type", "towline"], {"memory": MEMORY, "patch": "patch.json", "volume": volumes}


def _peer_pool(case: Case, default_template: str) -> tuple[list[str], dict[str, Any]]:
    template = json.loads(default_template)
    pod = template["job_configuration"]["job_manifest"]["spec"]["template"]["spec"]
    pod["hostNetwork"] = True
    pod["volumes"] = [{"name": "run", "hostPath": {"path": str(case.folder)}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "run", "mountPath": path} for path in _mount_paths(case)]
    (case.folder / "template.json").write_text(json.dumps(template))
    return ["--type", "kubernetes", "--base-job-template", "template.json"], {"memory_limit": MEMORY}


def _mount_paths(case: Case) -> list[str]:
    # `WorkPool` deploys flows from the first.
    return ["/flows", str(case.folder)]


def _flow_run_log(pool: WorkPool, run: str) -> str:
    entries: list[dict[str, Any]] = []
    query = {"logs": {"flow_run_id": {"any_": [run]}}, "limit": LOG_PAGE}
    while page := pool.post("/logs/filter", offset=len(entries), **query):
        entries += page
    return "\n".join(entry["message"] for entry in entries)
