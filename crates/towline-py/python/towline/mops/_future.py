"""The future through which mops learns that a call's job has ended."""

import threading
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from thds.core.futures import LazyFuture
from thds.mops.pure.core.entry.runner_registry import MOPS_EXCEPTION_EXIT_CODE

from .._blocking import Job
from .._errors import JobFailed
from .._values import Line
from .._waiting import Progress, Stream, print_line


class JobFuture(Future[None]):
    """Is done when the job has ended. Unless it then has an exception, mops reads the result from its store."""

    def __init__(self, job: Job, stream: Stream, progress: Progress | None = None) -> None:
        super().__init__()
        self._job = job
        self._prints = stream is True
        # Keeps the end of a job that `cancel` is stopping from being taken for a failure.
        self._ending = threading.RLock()
        stream = self._print if self._prints else stream
        # As a daemon it lets the program exit. The job goes on, and mops finds its result at the next run.
        threading.Thread(target=self._follow, args=(stream, progress), name=f"towline-{job.name}", daemon=True).start()

    def running(self) -> bool:
        """Say whether the job has yet to end."""
        return not self.done()

    def cancel(self) -> bool:
        """End the job for good, unless it has ended, and say whether the call is now cancelled."""
        with self._ending:
            if not self.done():
                self._job.cancel()
                super().cancel()
                self.set_running_or_notify_cancel()
            return self.cancelled()

    def __reduce__(self) -> tuple[Any, ...]:
        # mops passes futures between processes. A copy follows the job only once it is asked.
        return LazyFuture, (partial(JobFuture, self._job, self._prints),)

    def _print(self, line: Line) -> None:
        prefix = f"[{self._job.name}] "
        print_line(replace(line, text=prefix + line.text, data=prefix.encode() + line.data))

    def _follow(self, stream: Stream, progress: Progress | None) -> None:
        error: BaseException | None = None
        try:
            self._job.wait(stream=stream, progress=progress)
        except JobFailed as failure:
            # With this code, the function's own exception is in the store, and mops raises that.
            if failure.exit_code != MOPS_EXCEPTION_EXIT_CODE:
                error = failure
        except BaseException as other:
            error = other
        with self._ending:
            if self.cancelled():
                return
            if error is None:
                self.set_result(None)
            else:
                self.set_exception(error)
