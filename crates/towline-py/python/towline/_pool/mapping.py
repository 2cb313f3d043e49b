"""`Pool.map`, which submits its calls a window at a time."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sized
from concurrent.futures import CancelledError, Future
from typing import Any, Generic, Self, TypeVar

from .calls import Call, function_key
from .dispatcher import Dispatcher
from .remote.protocol import Request

T = TypeVar("T")

# For each process. It lets the others go on while the oldest call is slow.
MIN_WINDOW = 16
# Of an input that has no length, and whose results nobody has begun to read.
MAX_CALLS_AT_SHUTDOWN = 10_000


class Window:
    """The futures of one `map` that are submitted and not yet read. It is in `unfinished` while input remains."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        unfinished: set["Window"],
        function: Callable[..., object],
        iterables: tuple[Iterable[Any], ...],
        chunk_size: int,
        size: int | None,
    ) -> None:
        self.futures: deque[Future[list[Any]]] = deque()
        self.is_being_read = False
        self.stopped_by: Exception | None = None
        self._dispatcher = dispatcher
        self._unfinished = unfinished
        self._function = function
        self._key = function_key(function, chunk_size)
        self._arguments = zip(*iterables, strict=False)
        self._has_end = any(isinstance(iterable, Sized) for iterable in iterables)
        self._chunk_size = chunk_size
        self._size = size
        # `shutdown` may come from another thread than the reader.
        self._lock = threading.RLock()
        unfinished.add(self)

    def fill(self) -> None:
        """Submit calls until the window is full. Short calls need a wider one to keep the processes busy."""
        depth = self._dispatcher.durations.depth(self._key)
        size = self._size or self._dispatcher.size * max(MIN_WINDOW, 3 * depth)
        while len(self.futures) < size and self._submit_next():
            pass

    def _submit_next(self) -> bool:
        with self._lock:
            if self not in self._unfinished:
                return False
            try:
                if chunk := list(itertools.islice(self._arguments, self._chunk_size)):
                    call = Call(Request.CHUNK, self._key, self._function, chunk, {})
                    self._dispatcher.add(call)
                    self.futures.append(call.future)
                    return True
            except Exception as error:
                # The reader first gets the results that come before it.
                self.stopped_by = error
            self._unfinished.discard(self)
            return False

    def prepare_for_shutdown(self, cancel: bool) -> None:
        """Submit the rest, as the standard pools would have, as far as that is safe with an endless input."""
        if cancel:
            self._stop(CancelledError())
            return
        limit = 0 if self.is_being_read else MAX_CALLS_AT_SHUTDOWN
        while (self._has_end or len(self.futures) < limit) and self._submit_next():
            pass
        self._stop(RuntimeError("the pool was shut down before map had read all of its input"))
        if self.stopped_by and not self.is_being_read:
            logging.getLogger("towline").warning("a map has left out calls: %r", self.stopped_by)

    def _stop(self, reason: Exception) -> None:
        if self in self._unfinished:
            self.stopped_by = reason
            self._unfinished.discard(self)

    def cancel(self) -> None:
        """Submit no more, and cancel what has not started."""
        self._unfinished.discard(self)
        self.stopped_by = None
        while self.futures:
            self.futures.pop().cancel()


class Results(Generic[T]):
    """The iterator that `map` gives. Closing it, or dropping it after the first result, cancels the rest."""

    def __init__(self, pool: object, window: Window, timeout: float | None) -> None:
        # The pool would shut down if it were collected.
        self._pool = pool
        self._window = window
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._values: deque[T] = deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        if not self._values:
            try:
                self._values.extend(self._next_chunk())
            except BaseException:
                self.close()
                raise
        return self._values.popleft()

    def _next_chunk(self) -> list[T]:
        window = self._window
        window.is_being_read = True
        window.fill()
        if not window.futures:
            raise window.stopped_by or StopIteration
        try:
            chunk = window.futures[0].result(None if self._deadline is None else self._deadline - time.monotonic())
        except StopIteration as error:
            # It would pass for the end of the results.
            raise RuntimeError("the function raised StopIteration") from error
        window.futures.popleft()
        return chunk

    def close(self) -> None:
        """Cancel the calls that have not started."""
        self._window.cancel()
        self._values.clear()
        self._pool = None

    def __del__(self) -> None:
        # A map that nobody reads is there for its effects, and goes on.
        if self._window.is_being_read:
            self.close()
