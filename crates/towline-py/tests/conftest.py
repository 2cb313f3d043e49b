import json
import os
import subprocess
import time
import uuid
from contextlib import contextmanager

import pytest

HANG_TIMEOUT = 180


def wait_until(holds):
    deadline = time.monotonic() + HANG_TIMEOUT
    while not (value := holds()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return value


class Namespace:
    AWAIT_RELEASE = "until rm /tmp/go 2>/dev/null; do sleep 0.1; done"
    wait_until = staticmethod(wait_until)

    def __init__(self):
        self.name = f"test-{uuid.uuid4().hex[:10]}"

    def kubectl(self, *words, check=True):
        return subprocess.run(["kubectl", "-n", self.name, *words], check=check, capture_output=True, text=True).stdout

    def create(self):
        self.kubectl("create", "namespace", self.name)
        wait_until(lambda: self.get("serviceaccounts")["items"])

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "-o", "json"))

    def running_pod(self, job):
        query = ["pods", "-l", f"job-name={job}", "--field-selector", "status.phase=Running"]
        return wait_until(lambda: self.get(*query)["items"])[0]["metadata"]["name"]

    def release(self, job):
        self.kubectl("exec", self.running_pod(job), "--", "touch", "/tmp/go", check=False)


@contextmanager
def user_with_namespace(home, monkeypatch):
    """A user with a home of their own, whose jobs run busybox in a namespace that does not exist yet."""
    namespace = Namespace()
    kubeconfig = os.environ.get("TOWLINE_TEST_KUBECONFIG") or pytest.fail(
        "these tests need a cluster: run scripts/test"
    )
    for name in [name for name in os.environ if name.startswith(("TOWLINE_", "XDG_")) and "_TEST_" not in name]:
        monkeypatch.delenv(name)
    variables = {"HOME": home, "KUBECONFIG": kubeconfig, "TOWLINE_NAMESPACE": namespace.name}
    for name, value in (variables | {"TOWLINE_IMAGE": "busybox:1.35", "TOWLINE_GRACE": "1s"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(home)
    try:
        yield namespace
    finally:
        namespace.kubectl("delete", "jobs,pods", "--all", "--wait=false", "--grace-period=1", check=False)
        namespace.kubectl("delete", "namespace", namespace.name, "--wait=false", check=False)


@pytest.fixture
def missing_ns(tmp_path, monkeypatch):
    with user_with_namespace(tmp_path, monkeypatch) as namespace:
        yield namespace


@pytest.fixture
def ns(missing_ns):
    missing_ns.create()
    return missing_ns


@pytest.fixture(scope="module")
def module_ns(tmp_path_factory):
    """Like `ns`, for a module whose tests share their pods."""
    with pytest.MonkeyPatch.context() as patch, user_with_namespace(tmp_path_factory.mktemp("home"), patch) as shared:
        shared.create()
        yield shared
