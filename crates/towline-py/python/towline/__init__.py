"""Run a container on Kubernetes as if it ran in your terminal.

These calls block, with the GIL released. `towline.aio` has the same for asyncio.
"""

from ._blocking import Executor, Job, Launcher, find, run, submit
from ._errors import InvalidInput, JobFailed, JobNotFound, TowlineError, WaitTimeout
from ._options import JobOptions, Options
from ._values import KnownTask, Line, Result, Task, TaskEvent

__all__ = [
    "Executor",
    "InvalidInput",
    "Job",
    "JobFailed",
    "JobNotFound",
    "JobOptions",
    "KnownTask",
    "Launcher",
    "Line",
    "Options",
    "Result",
    "Task",
    "TaskEvent",
    "TowlineError",
    "WaitTimeout",
    "find",
    "run",
    "submit",
]
