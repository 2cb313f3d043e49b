"""A service for each test, started from the `towline` on the path."""

import json
import os
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

TOKEN = "first-administrator"
DOWN = """
current-context: far
contexts: [{name: far, context: {cluster: far}}]
clusters: [{name: far, cluster: {server: 'http://127.0.0.1:1'}}]
"""


@dataclass
class Service:
    """It runs processes, and has one cluster, which is down."""

    url: str
    folder: Path
    token: str = TOKEN

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def run(self, name: str, script: str, **options: object) -> str:
        job = {"name": name, "command": ["sh", "-c", script], "workdir": str(self.folder), "grace": "1s", **options}
        return str(self.call("POST", "/jobs", {"job": job, "local": True})["ids"][0])

    def queue(self, name: str, **options: object) -> str:
        job = {"name": name, "image": "busybox:1.35", **options}
        return str(self.call("POST", "/jobs", {"job": job, "namespace": "ml"})["ids"][0])


def serve(folder: Path, *flags: str) -> Iterator[Service]:
    command = shutil.which("towline")
    assert command, "these tests need the towline command: run scripts/test"
    (folder / "down").write_text(DOWN)
    variables = {"HOME": str(folder), "PATH": os.environ["PATH"], "TOWLINE_ADMIN_TOKEN": TOKEN}
    arguments = [command, "serve", "--listen", "127.0.0.1:0", "--kubeconfig", "down", *flags]
    log = folder / "service.log"
    with log.open("w") as stderr, subprocess.Popen(arguments, cwd=folder, env=variables, stderr=stderr) as process:
        try:
            while "\n" not in (rest := log.read_text().partition("listening on ")[2]):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield Service(rest.splitlines()[0], folder)
        finally:
            process.terminate()
    assert "panicked" not in log.read_text(), log.read_text()


@pytest.fixture
def service(tmp_path: Path) -> Iterator[Service]:
    yield from serve(tmp_path, "--local")


@pytest.fixture
def idle_service(tmp_path: Path) -> Iterator[Service]:
    """One that runs nothing, whatever it is asked."""
    yield from serve(tmp_path)
