"""The service against its own OpenAPI document."""

import subprocess
import urllib.error
from collections.abc import Iterator
from typing import Any

from conftest import Service

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"


def test_generated_requests_get_the_documented_answers(idle_service: Service) -> None:
    service = idle_service
    job = service.queue("ended")
    service.call("POST", f"/jobs/{job}/cancel")
    # A made-up address must never be called, and a check by a cluster that is down is rightly a 503.
    (service.folder / "schemathesis.toml").write_text(f"""
        [parameters]
        "path.id" = "{job}"
        [[operations]]
        include-operation-id = ["submit", "rerun"]
        parameters = {{ "query.dryRun" = "client", "path.id" = "{job}" }}
    """)
    command = ["schemathesis", "run", f"{service.url}/openapi.json", "-H", f"Authorization: Bearer {service.token}"]
    options = ["--checks", CHECKS, "--max-examples", "25", "--seed", "1", "--phases", "fuzzing"]
    options += ["--exclude-operation-id", "create_webhook"]
    patience = ["--request-timeout", "120", "--suppress-health-check", "all"]
    result = subprocess.run(command + options + patience, cwd=service.folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr


def mutations(value: Any) -> Iterator[Any]:
    """The value with each of its parts in turn replaced by one of another type."""
    yield from (None, 7, "\0", [], {})
    if isinstance(value, dict):
        for key, part in value.items():
            yield from ({**value, key: changed} for changed in mutations(part))
    elif isinstance(value, list):
        for index, part in enumerate(value):
            yield from ([*value[:index], changed, *value[index + 1 :]] for changed in mutations(part))


def test_a_submission_of_any_shape_is_queued_or_refused(idle_service: Service) -> None:
    container = {"name": "main", "image": "busybox", "command": ["true"], "env": [{"name": "A", "value": "b"}]}
    pod = {"containers": [container], "restartPolicy": "Never", "volumes": [{"name": "v", "emptyDir": {}}]}
    metadata = {"generateName": "odd-", "namespace": "default", "labels": {"a": "b"}, "annotations": {"a": "b"}}
    spec = {"parallelism": 1, "template": {"metadata": {"labels": {}}, "spec": pod}}
    body = {
        "job": {"env": ["C=d"], "fetch": ["out"], "cpu": "1"},
        "manifests": [{"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}],
        "patches": [{"metadata": {"labels": {"c": "d"}}, "spec": {"template": {"spec": {"containers": [container]}}}}],
        "tasks": {"names": ["N"], "rows": [["1"]]},
        "files": {"paths": [{"text": "in", "isFolder": False}], "archive": "AAAA"},
    }
    idle_service.call("POST", "/jobs", body)
    for changed in mutations(body):
        try:
            job = idle_service.call("POST", "/jobs", changed)["ids"][0]
            idle_service.call("POST", f"/jobs/{job}/rerun?dryRun=client", {"job": {"env": ["A=b", "C=d"]}})
        except urllib.error.HTTPError as refusal:
            assert refusal.code in (403, 422), (changed, refusal.read())
