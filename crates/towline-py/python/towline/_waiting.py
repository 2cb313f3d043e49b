"""How a call waits for a job: what it passes on meanwhile, and what it gives at the end."""

import json
import os
import sys
from collections import deque
from collections.abc import Callable, Sequence

from . import _native
from ._errors import JobFailed
from ._options import Duration, duration_text
from ._values import Json, Line, Result, line_of

Progress = Callable[[Json], object]
Sinks = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Stream = bool | Callable[[Line], object]

LAST_LINES = 20


def print_line(line: Line) -> None:
    """Write a line to stdout, byte for byte where that takes bytes. A notebook's takes only text."""
    prefix = "" if line.index is None else f"[task {line.index}] "
    if binary := getattr(sys.stdout, "buffer", None):
        sys.stdout.flush()
        binary.write(prefix.encode() + line.data + b"\n")
        binary.flush()
    else:
        print(prefix + line.text, flush=True)


class Wait:
    """One wait. It is made before its job, so that a mistake in it starts none."""

    def __init__(
        self,
        owner: _native.Job | _native.Launcher,
        timeout: Duration | None,
        progress: Progress | None,
        check: bool,
        sink: Sinks,
        stream: Stream,
    ) -> None:
        sinks = [os.fspath(one) for one in ([sink] if isinstance(sink, str | os.PathLike) else sink)]
        self._options = owner.waiting(None if timeout is None else duration_text(timeout), sinks)
        self._progress = progress
        self._check = check
        self._on_line = stream if callable(stream) else print_line if stream else None
        self._last_lines: deque[str] = deque(maxlen=LAST_LINES)
        self.status: Json | None = None

    def start(self, job: _native.Job, lends_streams: bool) -> _native.Stream:
        """Give the items for `take`. With `lends_streams`, a job that has `stdin` gets Python's streams."""
        return job.wait(self._options, lends_streams, self._on_line is not None)

    def take(self, text: str) -> Result | None:
        """Pass a line or a status on, or make the result of an outcome."""
        item = json.loads(text)
        if isinstance(item, list):
            self._take_line(line_of(item))
            return None
        self.status = status = item["status"]
        if "last_lines" not in item:
            if self._progress:
                self._progress(status)
            return None
        last_lines = item["last_lines"] or list(self._last_lines)
        result = Result(status["name"], status["state"], status["exitCode"], status.get("reason"), last_lines, status)
        if self._check and result.state != "succeeded":
            raise JobFailed(result)
        return result

    def _take_line(self, line: Line) -> None:
        self._last_lines.append(line.text)
        if self._on_line:
            self._on_line(line)
