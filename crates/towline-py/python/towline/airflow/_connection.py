"""Turns the extras of a `kubernetes` connection into the keywords that say where jobs go."""

import functools
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from .._connections import Keywords
from .._errors import InvalidInput

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def location_of(extras: Mapping[str, Any], own: Mapping[str, Any]) -> Keywords:
    """Give the connection's keywords together with the task's `own`, which win."""
    fields = {name.removeprefix("extra__kubernetes__"): value for name, value in extras.items()}
    location = {
        "kubeconfig": own.get("kubeconfig") or _kubeconfig_path(fields),
        "context": fields.get("cluster_context"),
        "namespace": fields.get("namespace"),
    }
    # Airflow's form saves an empty field as "".
    return {name: value for name, value in location.items() if value} | dict(own)


def _kubeconfig_path(fields: Mapping[str, Any]) -> str | None:
    in_cluster = str(fields.get("in_cluster")).lower() == "true"
    path = fields.get("kube_config_path")
    content = fields.get("kube_config")
    if sum(map(bool, (in_cluster, path, content))) > 1:
        raise InvalidInput("the connection may have only one of in_cluster, kube_config_path and kube_config")
    if in_cluster:
        content = _in_cluster_kubeconfig()
    if content:
        file = _unnamed_file(content if isinstance(content, str) else json.dumps(content))
        return f"/proc/self/fd/{file.fileno()}"
    return os.path.expanduser(path) if path else None


@functools.cache
def _unnamed_file(content: str) -> IO[str]:
    # With no name, it leaves no credentials behind when the worker is killed. It stays open, because Towline may read
    # it again, and shares one client among the calls that name the same path.
    file = tempfile.TemporaryFile("w")
    file.write(content)
    file.flush()
    return file


def _in_cluster_kubeconfig() -> dict[str, Any]:
    # By itself, Towline would prefer a kubeconfig that the worker happens to have.
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not port:
        raise InvalidInput("the connection has in_cluster, but this process does not run in a pod")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    name = "in-cluster"
    namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    cluster = {"server": server, "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")}
    return {
        "current-context": name,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"tokenFile": str(SERVICE_ACCOUNT / "token")}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}],
    }
