"""One run of a fault under one runner, and what is observed of it."""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from faults import MEMORY, Fault, mesh
from process import Process
from tests.conftest import Namespace, wait_until

# Longer than KubernetesPodOperator's timeout for a pod's start, and than one of mops's watches.
LIMIT_SECONDS = 150
CLEANUP_SECONDS = 10
NO_END = "no end"


@dataclass(frozen=True)
class Runner:
    name: str
    is_towline: bool = False
    options: dict[str, object] = field(default_factory=dict)
    # A runner with options is tried only on the fault whose result they change.
    only_for: str | None = None


@dataclass
class Observation:
    state: str
    message: str
    seconds: float
    # By where a user would read it.
    output: dict[str, str]
    pods_left: int
    process: Process


@dataclass
class Case:
    fault: Fault
    runner: Runner
    image: str
    folder: Path
    ns: Namespace = field(default_factory=Namespace)

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Give the case its folder, its namespace and any mesh."""
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(Path(__file__).with_name("programs"), self.folder)
        (self.folder / "case.json").write_text(json.dumps(self._description()))
        self.ns.create()
        with ExitStack() as stack:
            stack.callback(self._remove_namespace)
            if self.fault.proxy:
                stack.enter_context(mesh(self.ns, self.fault.proxy, self.folder))
            yield

    def wait(self, has_ended: Callable[[], bool], interval: float) -> float:
        """Disturb the pod when it is under way, and give the seconds until the end or the limit."""
        started = time.monotonic()
        disturb = self.fault.disturb
        while not has_ended() and time.monotonic() - started < LIMIT_SECONDS:
            if disturb and (self.folder / "under-way").exists():
                disturb(self.ns)
                disturb = None
            time.sleep(interval)
        return time.monotonic() - started

    def pods_left(self) -> int:
        """Count the pods that still wait or run, after a little time for them to end."""
        wait_until(lambda: self.ns.kubectl("get", "--raw", "/readyz", check=False))
        deadline = time.monotonic() + CLEANUP_SECONDS
        query = ["pods", "--field-selector", "status.phase!=Succeeded,status.phase!=Failed"]
        while (pods := self.ns.get(*query)["items"]) and time.monotonic() < deadline:
            time.sleep(1)
        return len(pods)

    def observe(self, command: list[str], variables: dict[str, str]) -> Observation:
        """Run a program that ends with its job, and that writes any error to the file `error`."""
        log, error = self.folder / "output.log", self.folder / "error"
        process = Process(command, variables, log)
        try:
            seconds = self.wait(lambda: process.poll() is not None, interval=0.05)
            state = {None: NO_END, 0: "success"}.get(process.poll(), "failed")
        finally:
            process.stop()
        message = error.read_text() if error.exists() else ""
        return Observation(state, message, seconds, {"output": log.read_text()}, self.pods_left(), process)

    def _description(self) -> dict[str, object]:
        return {
            "is_towline": self.runner.is_towline,
            "options": self.runner.options,
            "folder": str(self.folder),
            "namespace": self.ns.name,
            "image": self.image,
            "memory": MEMORY,
            "lines": self.fault.lines,
            "pause": self.fault.pause,
            "fills_memory": self.fault.fills_memory,
        }

    def _remove_namespace(self) -> None:
        self.ns.kubectl("delete", "jobs,pods", "--all", "--grace-period=1", "--timeout=30s", check=False)
        self.ns.kubectl("delete", "namespace", self.ns.name, "--wait=false", check=False)
