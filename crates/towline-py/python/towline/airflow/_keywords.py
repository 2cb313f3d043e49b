"""Which of an operator's keywords are Towline's."""

import inspect
from collections.abc import Callable
from typing import TypeVar

from .._keywords import Location, SubmitOptions

Init = TypeVar("Init", bound=Callable[..., None])

LOCATION = tuple(Location.__annotations__)

# `retries` is Airflow's own, the operator chooses the `key`, and a task has no input or terminal to give.
OPTIONS = tuple(name for name in SubmitOptions.__annotations__ if name not in ("retries", "key", "stdin", "tty"))

# Only the process that started a job carries these out. `settings` may hold a token, which a trigger must not keep.
NOT_DEFERRABLE = ("fetch", "sync", "port", "start_timeout", "sidecars", "settings")


def declare_options(init: Init) -> Init:
    """Add the options to a signature. Airflow looks there for `default_args`, `partial` and `expand`."""
    signature = inspect.signature(init)
    *named, others = signature.parameters.values()
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in OPTIONS
        if name not in signature.parameters
    ]
    init.__signature__ = signature.replace(parameters=[*named, *added, others])  # type: ignore[attr-defined]
    return init
