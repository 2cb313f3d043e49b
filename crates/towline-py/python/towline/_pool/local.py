"""Workers that are processes on this machine."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from .._errors import InvalidInput
from .sources import ARGUMENTS
from .workers import BrokenPool, Streams, with_output

# Calls may depend on these, unlike on the image or the placement.
NOT_HONOURED = ("deadline", "env-file", "env-from", "secret-env", "send", "volume")
EXIT_TIMEOUT = 5


class LocalProcess:
    """A supervisor, which ends its worker when its streams close."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def wait(self) -> int:
        """Give its exit code."""
        try:
            return self._process.wait(EXIT_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()

    def close(self) -> None:
        """Wait until it has gone."""
        self.wait()


class LocalWorkers:
    """`spec` has the job options as `to_spec` gives them. The workers share a machine, so `setup` runs once."""

    def __init__(self, count: int, slots: int | None, spec: Mapping[str, Any]) -> None:
        self.count = count
        self.slots = slots or _whole_cores(spec.get("cpu", ""))
        self._script = spec.get("setup")
        self._folder = os.path.abspath(spec.get("workdir", "."))
        self._environment = dict(os.environ)
        for variable in spec.get("env", ()):
            name, has_value, value = variable.partition("=")
            if has_value:
                self._environment[name] = value
        self._lock = threading.Lock()
        self._setup: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        if ignored := [name.replace("-", "_") for name in NOT_HONOURED if spec.get(name)]:
            logging.getLogger("towline").warning("a local pool ignores %s", ", ".join(ignored))

    def watch(self, on_ready: Callable[[], None]) -> None:
        """Run the setup."""
        if self._script:
            self._run_setup(self._script)
        on_ready()

    def _run_setup(self, script: str) -> None:
        # With a pipe, a server that the script leaves running would hold this up.
        with tempfile.TemporaryFile() as output:
            with self._lock:
                if self._is_closed:
                    return
                self._setup = self._spawn(["/bin/sh", "-c", script], subprocess.DEVNULL, *[output.fileno()] * 2)
            if code := self._setup.wait():
                output.seek(0)
                lines = output.read().decode(errors="replace").splitlines()
                raise BrokenPool(with_output(f"the pool's setup failed with exit code {code}", lines))

    def start(self, index: int, streams: Streams) -> LocalProcess:
        """Start a process of this Python."""
        return LocalProcess(self._spawn([sys.executable, *ARGUMENTS], *(stream.fileno() for stream in streams)))

    def _spawn(self, command: list[str], stdin: int, stdout: int, stderr: int) -> subprocess.Popen[bytes]:
        # In a session of its own it gets no Ctrl-C from the terminal, just as a pod gets none.
        return subprocess.Popen(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=self._folder,
            env=self._environment,
            start_new_session=True,
        )

    def close(self) -> None:
        """End the setup, if it still runs."""
        with self._lock:
            self._is_closed = True
        if self._setup and self._setup.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._setup.pid, signal.SIGKILL)
            self._setup.wait()


def _whole_cores(cpu: str) -> int:
    request = cpu.partition(":")[0] or "1"
    try:
        return max(1, int(float(request[:-1]) / 1000 if request.endswith("m") else float(request)))
    except (ValueError, OverflowError):
        raise InvalidInput(f"cpu: {cpu!r} is not a number of CPUs, such as 2 or 500m") from None
