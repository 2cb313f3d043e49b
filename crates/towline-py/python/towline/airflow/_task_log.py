"""Writes a job's output and progress to a task's log."""

from typing import TYPE_CHECKING

from .._values import Json, Line

if TYPE_CHECKING:
    from airflow.sdk.types import Logger


class TaskLog:
    """Has the functions that a wait takes as `stream` and `progress`."""

    def __init__(self, log: "Logger") -> None:
        self._log = log
        self._last_status = ""

    def write_line(self, line: Line) -> None:
        """Log a line of output."""
        self._log.info("%s", line.text if line.index is None else f"[task {line.index}] {line.text}")

    def write_status(self, status: Json) -> None:
        """Log the job's state and the reason for it, if either has changed."""
        text = f"Job {status['name']}: {status['state']}"
        if reason := status.get("reason"):
            text += f" ({reason})"
        if message := status.get("message"):
            text += f": {message}"
        if text != self._last_status:
            self._last_status = text
            self._log.info("%s", text)
