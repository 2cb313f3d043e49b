"""What a pool needs from the place where its processes run."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from socket import socket
from typing import Protocol

from .._errors import TowlineError

Streams = tuple[socket, socket, socket]


class BrokenPool(TowlineError, BrokenExecutor):
    """The pool can run no more calls."""


class Process(Protocol):
    """One process that runs the arguments of `sources.ARGUMENTS`."""

    def wait(self) -> int:
        """Give its exit code once its stdout has ended, or raise `TowlineError` if its pod was lost."""

    def close(self) -> None:
        """Let go of it, after its streams were closed. That ends it."""


class Workers(Protocol):
    """`count` workers, each with room for `slots` processes."""

    count: int
    slots: int

    def watch(self, on_ready: Callable[[], None]) -> None:
        """Call `on_ready` once processes may be started. Raise `BrokenPool` if the workers fail, then or later."""

    def start(self, index: int, streams: Streams) -> Process:
        """Start a process in a worker, with these as its stdin, stdout and stderr. The caller closes them."""

    def close(self) -> None:
        """End the workers, and with that `watch`."""


def with_output(message: str, lines: list[str]) -> str:
    """Add a program's last lines to the message of an error."""
    return "\n  ".join([message, *lines[-20:]])
