"""An Airflow of its own for the tests, with its parts on loopback."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil

HANG_TIMEOUT = 180


def wait_until(holds):
    deadline = time.monotonic() + HANG_TIMEOUT
    while not (value := holds()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Airflow:
    def __init__(self, home):
        self.home = home
        self.port = free_port()
        self.parts = {}
        url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=f"{url}/api/v2", trust_env=False, timeout=60)
        settings = {
            "CORE__DAGS_FOLDER": Path(__file__).with_name("dags.py"),
            "CORE__LOAD_EXAMPLES": False,
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
            "CORE__PARALLELISM": 2,
            "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": True,
            "CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
            "API__BASE_URL": url,
            "API_AUTH__JWT_SECRET": uuid.uuid4().hex * 2,
            "WORKERS__MIN_HEARTBEAT_INTERVAL": 1,
            "SCHEDULER__TRIGGER_TIMEOUT_CHECK_INTERVAL": 1,
        }
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "TOWLINE_"))}
        self.environment = {
            **inherited,
            **{f"AIRFLOW__{name}": str(value) for name, value in settings.items()},
            "AIRFLOW_HOME": str(home),
            "HOME": str(home),
            "KUBECONFIG": os.environ["TOWLINE_TEST_KUBECONFIG"],
            "TOWLINE_STATE_DIR": str(home / "towline"),
            "DO_NOT_TRACK": "1",
            "SCARF_ANALYTICS": "false",
            "OTEL_SDK_DISABLED": "true",
        }

    def command(self, *words, check=True, **variables):
        done = subprocess.run(
            ["airflow", *words],
            env=self.environment | variables,
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert not check or done.returncode == 0, done.stdout
        return done.stdout

    def query(self, statement, *values):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as database:
            return database.execute(statement, values).fetchall()

    def start(self, part):
        flags = ["--host", "127.0.0.1", "--port", str(self.port)] if part == "api-server" else ["--skip-serve-logs"]
        with open(self.home / f"{part}.log", "ab") as log:
            self.parts[part] = psutil.Popen(
                ["airflow", part, *flags],
                env=self.environment,
                cwd=self.home,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self, part, with_signal=signal.SIGKILL):
        parent = self.parts.pop(part)
        children = parent.children(recursive=True)
        parent.send_signal(with_signal)
        parent.wait(HANG_TIMEOUT)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def log_in(self):
        with suppress(httpx.TransportError):
            token = self.http.get(f"http://127.0.0.1:{self.port}/auth/token").json()["access_token"]
            self.http.headers["Authorization"] = f"Bearer {token}"
            return True

    def request(self, method, path, body=None):
        response = self.http.request(method, path, json=body)
        assert response.is_success, response.text
        return response.json()

    def trigger(self, dag, **conf):
        run = f"run-{uuid.uuid4().hex[:8]}"
        self.request("POST", f"/dags/{dag}/dagRuns", {"dag_run_id": run, "logical_date": None, "conf": conf})
        return Task(self, dag, run)


class Task:
    """The one task of a DAG run."""

    def __init__(self, airflow, dag, run):
        self.airflow = airflow
        self.dag = dag
        self.run = run
        self.path = f"/dags/{dag}/dagRuns/{run}/taskInstances/task"

    def get(self):
        return self.airflow.request("GET", self.path)

    def end(self):
        wait_until(lambda: self.get()["state"] in ("success", "failed"))
        return self.get()["state"]

    def log(self, attempt=1):
        """The messages of the worker and the triggerer, and each exception as `Type: text`."""
        folder = self.airflow.home / f"logs/dag_id={self.dag}/run_id={self.run}/task_id=task"
        messages = []
        for path in sorted(folder.glob(f"attempt={attempt}.log*")):
            # The last line may be half written.
            for entry in map(json.loads, path.read_text().split("\n")[:-1]):
                messages.append(entry["event"])
                messages += [f"{error['exc_type']}: {error['exc_value']}" for error in entry.get("error_detail") or ()]
        return messages

    def wait_for_log(self, text, attempt=1):
        wait_until(lambda: any(text in message for message in self.log(attempt)))

    def xcom(self):
        return self.airflow.request("GET", f"{self.path}/xcomEntries/return_value")["value"]

    def mark_failed(self):
        self.airflow.request("PATCH", self.path, {"new_state": "failed"})

    def clear(self):
        body = {"dry_run": False, "dag_run_id": self.run, "only_failed": False}
        self.airflow.request("POST", f"/dags/{self.dag}/clearTaskInstances", body)

    def process(self):
        pid = self.get()["pid"]
        [process] = [child for child in self.airflow.parts["scheduler"].children(recursive=True) if child.pid == pid]
        return process
