"""Workers that are the pods of one Job."""

import logging
import socket
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from .. import _native
from .._blocking import Job, Launcher
from .._connections import PLACE
from .._errors import JobFailed, JobNotFound, TowlineError
from .._keywords import Transform
from .._options import to_spec
from .._values import Json
from .sources import ARGUMENTS
from .workers import BrokenPool, Streams, with_output

FINISH_TIMEOUT = 30

log = logging.getLogger("towline")


class PodProcess:
    """A process in a worker's pod."""

    def __init__(self, target: _native.Target, streams: Streams) -> None:
        stdin, stdout, stderr = streams
        self._running = target.serve((stdin.fileno(), stdout.fileno(), stderr.fileno()))
        # Holding stdout open makes it end just when the exit code is known.
        self._stdout = stdout.dup()
        self._running.code.add_done_callback(self._end_stdout)

    def _end_stdout(self, _: object) -> None:
        # The pool may have closed its end already.
        with self._stdout, suppress(OSError):
            self._stdout.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        """Give its exit code, or raise `TowlineError` if its pod was lost."""
        return self._running.code.result()

    def close(self) -> None:
        """Hang up on it."""
        self._running.close()


class ClusterWorkers:
    """Creates the Job, without waiting for its pods."""

    def __init__(self, options: dict[str, Any], transform: Transform | None) -> None:
        self.count: int = options["workers"]
        place = {key: options.pop(key, None) for key in PLACE}
        launcher = Launcher(transform=transform, **place)._for_call()
        starting = launcher.start_workers(to_spec(["python3", *ARGUMENTS], options))
        try:
            native, self.slots = starting.result()
        except KeyboardInterrupt:
            _finish_once_started(starting)
            raise
        self.job = Job(native)
        self._last_notice: str | None = None

    def watch(self, on_ready: Callable[[], None]) -> None:
        """Follow the Job to its end. A process waits for its pod by itself, so it may be started at once."""
        on_ready()
        try:
            self.job.wait(progress=self._report)
        except JobFailed as error:
            message = with_output(f"the pool's workers have ended: {error}", error.last_lines)
            # A pool does not take that option.
            hint = None if "--keep-failed" in (error.hint or "") else error.hint
            raise BrokenPool(message, hint, error.reason) from None
        except TowlineError as error:
            raise BrokenPool(f"cannot follow the pool's workers: {error}", error.hint, error.reason) from error
        raise BrokenPool(
            f"the pool's workers have ended: job {self.job.name} is over",
            "workers end themselves once they have had no connection for as long as `idle` says",
        )

    def _report(self, status: Json) -> None:
        # Without this, a pool that has no room in the cluster would wait in silence.
        notice = status.get("message")
        if notice and notice != self._last_notice and status["state"] in ("queued", "pending"):
            log.log(logging.WARNING if status.get("hint") else logging.INFO, "pool %s: %s", self.job.name, notice)
        self._last_notice = notice

    def start(self, index: int, streams: Streams) -> PodProcess:
        """Start a process in a worker's pod, as soon as that is set up."""
        return PodProcess(self.job._native.target(index), streams)

    def close(self) -> None:
        """End the Job as succeeded."""
        _finish(self.job._native)


def _finish_once_started(starting: Future[tuple[_native.Job, int]]) -> None:
    # The library goes on creating the Job, and nobody else would end it.
    with suppress(TowlineError, TimeoutError):
        _finish(starting.result(FINISH_TIMEOUT)[0])


def _finish(job: _native.Job) -> None:
    try:
        job.finish().result(FINISH_TIMEOUT)
    except JobNotFound:
        pass
    except (TowlineError, TimeoutError) as error:
        reason = str(error) or "the cluster does not answer"
        log.warning("cannot end job %s: %s; its pods will end themselves once idle", job.identity()[0], reason)
