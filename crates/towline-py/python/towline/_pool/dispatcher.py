"""The thread that deals a pool's calls to its processes, and starts a process again when it ends."""

import os
import selectors
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from .._errors import TowlineError
from .calls import Call, Durations
from .connection import Connection, Ending
from .workers import BrokenPool, Workers

# Calls that were sent ahead are taken back if they have waited this many seconds.
RECALL_AFTER = 0.2
# Nothing tells this thread of a cancelled future, so it looks this often.
CHECK_INTERVAL = 0.1
# Nothing is sent ahead behind a call of this many bytes.
LARGE_CALL = 1 << 18
MAX_FAILED_STARTS = 3
MAX_RESTART_DELAY = 30
# A call that runs out of memory can take its whole pod each time, which looks like an eviction from here.
MAX_DISRUPTIONS = 10
# A pod is also lost when its job ends. Its calls wait this many seconds for that reason, which is the better one.
WAIT_FOR_REASON = 2


@dataclass(frozen=True)
class RetryPolicy:
    """When a call runs again after its process or its pod has gone."""

    retries: int
    survive_disruptions: bool

    def allows(self, call: Call, ending: Ending) -> bool:
        """Count a failure against a call, and say whether it may run again."""
        if ending.is_pod_lost and self.survive_disruptions and call.disruptions < MAX_DISRUPTIONS:
            call.disruptions += 1
        else:
            call.failures += 1
        return call.failures <= self.retries


@dataclass(eq=False)
class _Slot:
    """The place of one process in a worker."""

    index: int
    connection: Connection | None = None
    start_at: float = 0
    failed_starts: int = 0


class Dispatcher:
    """Other threads only add to its queue and set its flags. It must not keep the `Pool` from being collected."""

    def __init__(self, workers: Workers, policy: RetryPolicy) -> None:
        self.durations = Durations()
        self.size = workers.count * workers.slots
        self._workers = workers
        self._policy = policy
        # The first calls go to different workers.
        self._slots = [_Slot(index) for _ in range(workers.slots) for index in range(workers.count)]
        self._queue: deque[Call] = deque()
        self._lost: deque[tuple[float, Call, Ending]] = deque()
        self._long_backlog = 2 * self.size
        # Garbage collection may close the pool on a thread that holds this.
        self._lock = threading.RLock()
        self._may_start = False
        self._is_closing = False
        self._failure: BrokenPool | None = None
        self._has_stopped = threading.Event()
        self._process_id = os.getpid()
        self._selector = selectors.DefaultSelector()
        self._wakeups, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._selector.register(self._wakeups, selectors.EVENT_READ, lambda: self._wakeups.recv(4096))
        self._thread = threading.Thread(target=self._run, name="towline-pool", daemon=True)
        self._thread.start()
        threading.Thread(target=self._watch, name="towline-pool-watch", daemon=True).start()

    @property
    def has_stopped(self) -> bool:
        """Whether nothing of the pool runs in this process. A forked child has none of its threads."""
        return self._has_stopped.is_set() or os.getpid() != self._process_id

    def check_open(self) -> None:
        """Raise unless calls can be added."""
        if os.getpid() != self._process_id:
            raise RuntimeError("a pool cannot be used in a process that was forked from its owner")
        if self._is_closing:
            raise RuntimeError("cannot schedule new futures after shutdown")
        if self._failure:
            raise _copy(self._failure)

    def add(self, call: Call) -> None:
        """Queue a call."""
        with self._lock:
            self.check_open()
            self._queue.append(call)
            backlog = len(self._queue)
        # Behind a long backlog, the next result wakes the thread soon enough.
        if backlog <= self._long_backlog + 1:
            self._wake()

    def close(self, cancel: bool) -> None:
        """Take no more calls, and stop once all have their outcome."""
        with self._lock:
            self._is_closing = True
        if cancel:
            for call in self._queue.copy():
                call.future.cancel()
        self._wake()

    def abort(self, failure: BrokenPool) -> None:
        """Fail all calls, and stop."""
        with self._lock:
            self._failure = self._failure or failure
        self._wake()

    def join(self) -> None:
        """Wait until it has stopped. A future's callback runs on the thread itself, and so cannot wait."""
        if not self.has_stopped and threading.current_thread() is not self._thread:
            # After Ctrl-C, `Thread.join` can take a running thread for ended.
            self._has_stopped.wait()

    def _wake(self) -> None:
        # If it is full the thread will wake anyway, and if it is closed the thread has stopped.
        with suppress(OSError):
            self._waker.send(b"\0")

    def _watch(self) -> None:
        def on_ready() -> None:
            self._may_start = True
            self._wake()

        try:
            self._workers.watch(on_ready)
        except Exception as error:
            self.abort(_as_failure(error))

    def _run(self) -> None:
        try:
            while self._step():
                for key, _ in self._selector.select(self._timeout()):
                    key.data()
        except BaseException as error:
            self.abort(_as_failure(error))
        try:
            self._stop()
        finally:
            self._has_stopped.set()

    def _connections(self) -> list[Connection]:
        return [slot.connection for slot in self._slots if slot.connection]

    def _step(self) -> bool:
        """Do all that is due, and say whether to go on."""
        # It is read first, since a call may be added until it is set.
        is_closing = self._is_closing
        if self._failure:
            return False
        now = time.monotonic()
        for slot in self._slots:
            self._tend(slot, now)
        while self._lost and self._lost[0][0] <= now:
            _, call, ending = self._lost.popleft()
            call.fail(_without_result(ending))
        connections = self._connections()
        self._deal([connection for connection in connections if connection.takes_calls], now)
        for connection in connections:
            connection.flush()
        return not is_closing or bool(self._queue or self._lost) or any(connection.calls for connection in connections)

    def _timeout(self) -> float | None:
        has_timers = self._may_start and not all(slot.connection for slot in self._slots)
        has_calls_ahead = any(len(connection.calls) > 1 for connection in self._connections())
        return CHECK_INTERVAL if self._queue or self._lost or has_timers or has_calls_ahead else None

    def _tend(self, slot: _Slot, now: float) -> None:
        if connection := slot.connection:
            if connection.recalled:
                self._take_back(connection)
            if connection.has_ended:
                self._handle_end(slot, connection, now)
            elif len(connection.calls) > 1 and not connection.is_recalling:
                if now - connection.calls[0].sent_at > RECALL_AFTER:
                    connection.recall()
        if slot.connection is None and self._may_start and now >= slot.start_at:
            slot.connection = Connection(self._workers, slot.index, self._selector, self.durations)

    def _take_back(self, connection: Connection) -> None:
        for call in (*connection.calls, *connection.recalled):
            self.durations.forget(call.key)
        self._queue.extendleft(reversed(connection.recalled))
        connection.recalled.clear()

    def _deal(self, connections: list[Connection], now: float) -> None:
        """Give a call to each idle process. Then send short calls ahead, to save their round trips."""
        for connection in connections:
            while not connection.calls and self._queue:
                self._send_next(connection, now)
        share = len(self._queue) // self.size
        for connection in connections:
            while self._may_send_ahead(connection, share):
                self._send_next(connection, now)
        while self._queue and self._queue[0].future.cancelled():
            # This tells those who wait for the future.
            self._queue.popleft().claim()

    def _may_send_ahead(self, connection: Connection, share: int) -> bool:
        if len(self._queue) <= self._long_backlog:
            return False
        if not connection.calls:
            return True
        first = connection.calls[0]
        following = self._queue[0]
        depth = min(self.durations.depth(first.key), self.durations.depth(following.key), share + 1)
        return len(connection.calls) < depth and connection.calls[-1].size < LARGE_CALL

    def _send_next(self, connection: Connection, now: float) -> None:
        call = self._queue.popleft()
        if call.claim() and (pickled := call.pickle()):
            call.sent_at = now
            connection.send(call, pickled)

    def _handle_end(self, slot: _Slot, connection: Connection, now: float) -> None:
        ending = connection.ending()
        connection.hang_up()
        connection.close()
        slot.connection = None
        if connection.is_ready:
            slot.failed_starts = 0
            self._settle_calls(list(connection.calls), ending, now)
            return
        slot.failed_starts += 1
        slot.start_at = now + min(CHECK_INTERVAL * 2 ** min(slot.failed_starts - 1, 10), MAX_RESTART_DELAY)
        has_others = any(other.is_ready for other in self._connections())
        # If the pods have gone for good, `watch` has the better reason.
        if slot.failed_starts >= MAX_FAILED_STARTS and not has_others and not ending.is_pod_lost:
            raise BrokenPool(f"the pool cannot start: {ending.message}", ending.hint, ending.reason)

    def _settle_calls(self, calls: list[Call], ending: Ending, now: float) -> None:
        """Fail or repeat the calls of a process that has gone. If only it died, those after the first never began."""
        may_have_run = len(calls) if ending.is_pod_lost else 1
        again = []
        for position, call in enumerate(calls):
            if position >= may_have_run or self._policy.allows(call, ending):
                again.append(call)
            elif ending.is_pod_lost:
                self._lost.append((now + WAIT_FOR_REASON, call, ending))
            else:
                call.fail(_without_result(ending))
        self._queue.extendleft(reversed(again))

    def _stop(self) -> None:
        connections = self._connections()
        self._slots.clear()
        self._queue.extend(call for _, call, _ in self._lost)
        self._lost.clear()
        try:
            for connection in connections:
                connection.hang_up()
                self._queue.extendleft(reversed([*connection.calls, *connection.recalled]))
            while self._failure and self._queue:
                self._queue.popleft().fail(_copy(self._failure))
        finally:
            for connection in connections:
                connection.close()
            self._workers.close()
            for resource in (self._selector, self._wakeups, self._waker):
                resource.close()


def _without_result(ending: Ending) -> TowlineError:
    hint = ending.hint or "to run such a call again, pass `retries` to the pool"
    return TowlineError(f"the call has no result, since {ending.message}", hint, ending.reason)


def _as_failure(error: BaseException) -> BrokenPool:
    if isinstance(error, BrokenPool):
        return error
    failure = BrokenPool(f"the pool has stopped: {str(error) or type(error).__name__}")
    failure.__cause__ = error
    return failure


def _copy(failure: BrokenPool) -> BrokenPool:
    # An exception that is raised many times would collect all their tracebacks.
    copy = BrokenPool(str(failure), failure.hint, failure.reason)
    copy.__cause__ = failure.__cause__
    return copy
