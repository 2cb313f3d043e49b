"""The asyncio interface. Cancelling a task leaves its job running."""

from ._async import Executor, Job, Launcher, find, run, submit
from ._async_client import Client, cancel, delete, fetch, get, logs, rerun
from ._async_client import list as list

# `list` is left out, so that `import *` does not hide Python's own.
__all__ = [
    "Client",
    "Executor",
    "Job",
    "Launcher",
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
