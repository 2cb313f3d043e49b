"""Run a container on Kubernetes as if it ran in your terminal.

These calls block, with the GIL released. `towline.aio` has the same for asyncio.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._blocking import Executor, Job, Launcher, find, run, submit
from ._blocking_client import Client, cancel, delete, fetch, get, logs, rerun
from ._blocking_client import list as list
from ._errors import InvalidInput, JobFailed, JobNotFound, TowlineError, WaitTimeout
from ._inside import Completed, PortForward
from ._options import JobOptions, Options
from ._values import KnownTask, Line, Result, Task, TaskEvent, TaskResult

if TYPE_CHECKING:
    from . import aio as aio
    from ._pool import Pool
else:

    def __getattr__(name: str) -> object:
        # Importing asyncio or cloudpickle takes longer than all the rest, and a scheduler may not be installed.
        if name in ("aio", "airflow", "mops", "prefect"):
            return import_module(f".{name}", __name__)
        if name == "Pool":
            return import_module("._pool", __name__).Pool
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# `list` is left out, so that `import *` does not hide Python's own.
__all__ = [
    "Client",
    "Completed",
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
    "Pool",
    "PortForward",
    "Result",
    "Task",
    "TaskEvent",
    "TaskResult",
    "TowlineError",
    "WaitTimeout",
    "cancel",
    "delete",
    "fetch",
    "find",
    "get",
    "logs",
    "rerun",
    "run",
    "submit",
]
