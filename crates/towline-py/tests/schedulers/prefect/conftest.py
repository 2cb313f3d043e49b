import json
import os
import subprocess
import uuid
from pathlib import Path

import httpx
import pytest

API_KEY = "a-key-that-only-these-tests-use"
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false"}


class WorkPool:
    """A work pool on the tests' server, with a real worker whose jobs go to the test's namespace."""

    api_key = API_KEY

    def __init__(self, ns, url):
        self.ns = ns
        self.name = ns.name
        self.url = url
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=60)
        self.log = Path("worker.log").absolute()
        self.worker = None

    def request(self, method, path, body=None):
        # The server answers 503 while its SQLite is locked, and Prefect's own client tries again too.
        def answer():
            response = self.http.request(method, path, json=body)
            return response.status_code != 503 and response

        return self.ns.wait_until(answer).raise_for_status().json()

    def get(self, path):
        return self.request("GET", path)

    def post(self, path, /, **body):
        return self.request("POST", path, body)

    def start_worker(self):
        # The key is in a profile, where `prefect cloud login` leaves it, and not in the worker's environment.
        home = Path("prefect").absolute()
        home.mkdir(exist_ok=True)
        (home / "profiles.toml").write_text(f'active = "test"\n[profiles.test]\nPREFECT_API_KEY = "{API_KEY}"\n')
        env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        env |= {"PREFECT_API_URL": self.url, "PREFECT_HOME": str(home), "PREFECT_WORKER_QUERY_SECONDS": "0.5"}
        command = ["prefect", "worker", "start", "--type", "towline", "--pool", self.name, "--install-policy", "never"]
        with self.log.open("a") as log:
            self.worker = subprocess.Popen(command, env=env | NO_TELEMETRY, stdout=log, stderr=log)

    def kill_worker(self):
        self.worker.kill()
        self.worker.wait()

    def wait_until(self, holds):
        def holds_while_worker_runs():
            assert self.worker.poll() is None, "the worker has ended"
            return holds()

        return self.ns.wait_until(holds_while_worker_runs)

    def run(self, entrypoint=None, **variables):
        """Make a deployment with these job variables, and give the id of a flow run of it."""
        self.wait_until(lambda: "started!" in self.log.read_text())
        deployment = self.post(
            "/deployments/",
            name=uuid.uuid4().hex,
            flow_id=self.post("/flows/", name=self.name)["id"],
            work_pool_name=self.name,
            entrypoint=entrypoint,
            path="/flows",
            job_variables=variables,
        )
        return self.post(f"/deployments/{deployment['id']}/create_flow_run", state={"type": "SCHEDULED"})["id"]

    def run_flow(self, function, **variables):
        """Run a function of flows.py. Only a pod on the host's network reaches the server on loopback."""
        Path("patch.json").write_text(json.dumps({"spec": {"template": {"spec": {"hostNetwork": True}}}}))
        self.ns.kubectl("create", "configmap", "flows", "--from-file", Path(__file__).with_name("flows.py"))
        fixed = {"patch": "patch.json", "volume": "configmap/flows:/flows", "grace": "20s", "env": NO_TELEMETRY}
        # The test image has Prefect's package, but not its command.
        return self.run(f"flows.py:{function}", command="python -m prefect flow-run execute", **fixed, **variables)

    def set_state(self, run, kind):
        assert self.post(f"/flow_runs/{run}/set_state", state={"type": kind})["status"] == "ACCEPT"

    def state(self, run):
        return self.get(f"/flow_runs/{run}")["state"]

    def final_state(self, run):
        final = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        state = self.wait_until(lambda: (state := self.state(run))["type"] in final and state)
        return state["type"], state["message"]

    def job(self, run):
        return self.wait_until(lambda: self.get(f"/flow_runs/{run}")["infrastructure_pid"]).partition(":")[2]

    def logs(self, run):
        return "\n".join(log["message"] for log in self.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}}))

    def pod_events(self, run):
        query = {"event": {"prefix": ["prefect.kubernetes.pod."]}, "related": {"id": [f"prefect.flow-run.{run}"]}}
        return {event["event"].rpartition(".")[2] for event in self.post("/events/filter", filter=query)["events"]}

    def evict(self, run):
        pod = self.ns.running_pod(self.job(run))
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        Path("eviction.json").write_text(json.dumps(eviction))
        self.ns.kubectl("create", "--raw", f"/api/v1/namespaces/{self.name}/pods/{pod}/eviction", "-f", "eviction.json")


@pytest.fixture
def pool(ns):
    url = os.environ.get("TOWLINE_TEST_PREFECT_API") or pytest.fail("these tests need Prefect: run scripts/test")
    pool = WorkPool(ns, url)
    pool.start_worker()
    yield pool
    pool.kill_worker()
    pool.http.close()
    print(pool.log.read_text())
