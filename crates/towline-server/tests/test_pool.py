"""A pool whose caller has a token, and no credentials for the cluster."""

import os
import socket
import sys
import uuid

import pytest
import towline
from conftest import serve_on_cluster

NAMESPACE = f"test-{uuid.uuid4().hex[:10]}"
IMAGE = f"python:{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture
def service(tmp_path):
    yield from serve_on_cluster(tmp_path, NAMESPACE)


def test_a_pool_runs_calls_through_the_service_and_its_job_ends_with_it(service, monkeypatch):
    variables = {"SERVICE": service.url, "TOKEN": service.token, "STATE_DIR": service.folder / "own"}
    for name, value in variables.items():
        monkeypatch.setenv(f"TOWLINE_{name}", str(value))
    monkeypatch.setenv("KUBECONFIG", "none")

    with towline.Pool(workers=1, slots=2, image=IMAGE, namespace=NAMESPACE, env={"WORD": "sent"}) as pool:
        assert list(pool.map(lambda number: number * number, range(500))) == [number**2 for number in range(500)]
        host, word = pool.submit(lambda: (socket.gethostname(), os.environ["WORD"])).result()
        assert isinstance(pool.submit(lambda: 1 / 0).exception(), ZeroDivisionError)

    [job] = service.call("GET", "/jobs?history=true")["jobs"]
    assert host.startswith(job["name"]) and word == "sent"
    service.wait(job["id"])
    assert service.call("GET", f"/jobs/{job['id']}")["state"] == "succeeded"
