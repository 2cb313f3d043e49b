"""The faults, and how each is brought about on the test cluster."""

import base64
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.conftest import Namespace, wait_until

ROOT = Path(__file__).resolve().parents[4]
CLUSTER = "1"
MEMORY = "600Mi"


@dataclass(frozen=True)
class Fault:
    name: str
    lines: int = 20
    pause: float = 0
    image: str | None = None
    fills_memory: bool = False
    proxy: str | None = None
    # Called once the pod has printed 200 lines.
    disturb: Callable[[Namespace], None] | None = None
    # A pattern for the words that give the true cause.
    cause: str | None = None
    runs: int = 1


def evict(ns: Namespace) -> None:
    [pod] = [pod["metadata"]["name"] for pod in ns.get("pods")["items"]]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    create(eviction, "--raw", f"/api/v1/namespaces/{ns.name}/pods/{pod}/eviction")


def restart_api_server(_: Namespace) -> None:
    subprocess.run([ROOT / "scripts/cluster", "restart", CLUSTER, "apiserver"], check=True)


FAULTS = [
    Fault("lines", runs=3),
    Fault("image", image="missing:1", cause="ErrImagePull|ImagePullBackOff|missing:1 does not exist"),
    Fault("memory", fills_memory=True, cause="OOMKilled|over its memory limit|memory allocation"),
    Fault("eviction", lines=300, pause=0.05, disturb=evict, cause=r"[Ee]victed|EvictionByEvictionAPI"),
    # KubernetesPodOperator knows Istio's proxy by its name.
    Fault("istio", proxy="istio-proxy"),
    Fault("linkerd", proxy="linkerd-proxy"),
    Fault("restart", lines=600, pause=0.05, disturb=restart_api_server, runs=3),
]


def create(manifest: object, *flags: str) -> None:
    command = ["kubectl", "create", *flags, "-f", "-"]
    subprocess.run(command, input=json.dumps(manifest), text=True, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def mesh(ns: Namespace, proxy: str, folder: Path) -> Iterator[None]:
    """Add a container that runs until it is stopped to each pod. Linkerd puts its own first, and Istio last."""
    certificate, key = folder / "injector.crt", folder / "injector.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=injector"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", str(key), "-out", str(certificate)]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    container = {"name": proxy, "image": "busybox:1.35", "command": ["sh", "-c", "trap exit TERM; sleep 3600 & wait"]}
    place = "0" if proxy == "linkerd-proxy" else "-"
    patch = json.dumps([{"op": "add", "path": f"/spec/containers/{place}", "value": container}])
    program = ROOT / "crates/towline-cli/tests/support/injector.py"
    command = [sys.executable, str(program), str(certificate), str(key), patch]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as injector:
        try:
            assert injector.stdout
            _register_webhook(ns, injector.stdout.readline().split()[0], certificate)
            probe = ["run", "probe", "--image", "busybox:1.35", "--dry-run=server", "-o", "json"]
            wait_until(lambda: proxy in ns.kubectl(*probe, check=False))
            yield
        finally:
            injector.kill()
            ns.kubectl("delete", "mutatingwebhookconfiguration", ns.name, check=False)


def _register_webhook(ns: Namespace, port: str, certificate: Path) -> None:
    authority = base64.b64encode(certificate.read_bytes()).decode()
    webhook = {
        "name": "injector.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": authority},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    create({**kind, "metadata": {"name": ns.name}, "webhooks": [webhook]})
