"""A call on its way to a worker, its outcome, and how long calls take."""

import functools
import pickle
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from .._errors import TowlineError
from .remote import exceptions
from .remote.protocol import Request

# Calls are sent ahead to a process only if they take less than this many seconds.
SHORT = 0.005
# The seconds of work, and the number of calls, that a process may hold.
MAX_WORK_AHEAD = 0.05
MAX_CALLS_AHEAD = 256
# Bytes count as time, so that large calls are never piled up.
BYTES_PER_SECOND = 50e6
# After a slow call, this share of the estimate remains with each quick one.
DECAY = 0.75
MAX_FUNCTIONS = 1000

FunctionKey = tuple[int, int]


def function_key(function: Callable[..., object], chunk_size: int = 1) -> FunctionKey:
    """Identify a function's code without keeping it alive. A mix-up costs only a wrong estimate."""
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(function, "__code__", None) or (function if hasattr(function, "__name__") else type(function))
    return id(code), chunk_size


@dataclass(slots=True, eq=False)
class Call:
    """It is pickled only when it is sent, so that waiting calls can share a large argument."""

    kind: Request
    key: FunctionKey
    function: Callable[..., object]
    arguments: Any
    keywords: dict[str, Any]
    future: Future[Any] = field(default_factory=Future)
    is_claimed: bool = False
    failures: int = 0
    disruptions: int = 0
    size: int = 0
    sent_at: float = 0

    def claim(self) -> bool:
        """Mark its future as running, unless it was cancelled."""
        self.is_claimed = self.is_claimed or self.future.set_running_or_notify_cancel()
        return self.is_claimed

    def pickle(self) -> bytes | None:
        """Give its pickle, or fail it."""
        try:
            pickled: bytes = cloudpickle.dumps((self.function, self.arguments, self.keywords))
        except BaseException as error:
            error.add_note("The call's function or arguments could not be pickled.")
            self.future.set_exception(error)
            return None
        self.size = len(pickled)
        return pickled

    def returned(self, pickled: memoryview) -> None:
        """Give its future the worker's result."""
        try:
            value = pickle.loads(pickled)
        except BaseException as error:
            error.add_note("The call's result could not be unpickled.")
            self.future.set_exception(error)
        else:
            self.future.set_result(value)

    def raised(self, packed: memoryview) -> None:
        """Give its future the worker's exception."""
        name, cause, error = exceptions.unpack(packed)
        if error is None:
            error = TowlineError(f"the call raised {name}, which cannot be unpickled here")
        # A class may forbid setting attributes, as a frozen dataclass does.
        BaseException.__setattr__(error, "__cause__", cause)
        self.future.set_exception(error)

    def fail(self, error: BaseException) -> None:
        """Fail it, unless it was cancelled or has its outcome."""
        if self.claim() and not self.future.done():
            self.future.set_exception(error)


class Durations:
    """Estimates how long each function's next call takes. It takes several quick calls to count as short."""

    def __init__(self) -> None:
        self._estimates: dict[FunctionKey, float] = {}

    def record(self, key: FunctionKey, seconds: float, size: int) -> None:
        """Note a call that took this long, and moved this many bytes."""
        earlier = self._estimates.get(key, 4 * SHORT)
        if len(self._estimates) > MAX_FUNCTIONS:
            self._estimates.clear()
        # The cap lets a function that was slow once, as for its imports, soon count as short.
        self._estimates[key] = min(max(seconds + size / BYTES_PER_SECOND, earlier * DECAY), MAX_WORK_AHEAD)

    def forget(self, key: FunctionKey) -> None:
        """Drop an estimate that has proved wrong."""
        self._estimates.pop(key, None)

    def depth(self, key: FunctionKey) -> int:
        """Give how many calls of this function a process may hold at once."""
        estimate = self._estimates.get(key, SHORT)
        return 1 if estimate >= SHORT else min(MAX_CALLS_AHEAD, int(MAX_WORK_AHEAD / estimate))
