"""A child process whose CPU time and peak memory are known once it has ended."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class Process:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str], log: Path) -> None:
        self.cpu_seconds = 0.0
        self.peak_mib = 0.0
        with log.open("w") as output:
            self._child = subprocess.Popen(
                command, env=variables, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def poll(self) -> int | None:
        """Give the exit code, if it has ended."""
        return self._reap(os.WNOHANG)

    def stop(self) -> None:
        if self.poll() is None:
            os.kill(self._child.pid, signal.SIGKILL)
            self._reap(0)

    def _reap(self, flags: int) -> int | None:
        # Popen's own methods would discard the usage.
        if self._child.returncode is None:
            pid, status, usage = os.wait4(self._child.pid, flags)
            if pid:
                self._child.returncode = os.waitstatus_to_exitcode(status)
                self.cpu_seconds = usage.ru_utime + usage.ru_stime
                self.peak_mib = usage.ru_maxrss / 1024
        return self._child.returncode
