"""The public class, its options, and how it ends."""

import atexit
import json
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from types import TracebackType
from typing import Any, ParamSpec, TypeVar, Unpack

from .._connections import PLACE
from .._errors import InvalidInput
from .._keywords import Transform
from .._options import Options, to_spec
from .calls import Call, function_key
from .cluster import ClusterWorkers
from .dispatcher import Dispatcher, RetryPolicy
from .local import LocalWorkers
from .mapping import Results, Window
from .remote.protocol import Request
from .workers import BrokenPool, Workers

P = ParamSpec("P")
T = TypeVar("T")

REFUSED = {
    "it runs functions, and no command": ("shell", "stdin", "tty"),
    "its calls are its tasks": ("array", "each", "failed", "fail_fast", "log_fraction", "parallel", "task_deadline"),
    "its calls return their results": ("fetch", "hold", "sync"),
    "its pods are its own, and end with it": ("keep_failed", "key", "on_interrupt", "pod", "warm"),
}


class Pool(Executor):
    """Runs Python functions in the pods of one job, or with `local` in processes on this machine.

    `workers` is the number of pods, and `slots` the number of processes in each. The other keywords are as
    for `submit`. The image needs only this program's version of Python. Unpickling a result trusts the pod.
    """

    def __init__(self, *, transform: Transform | None = None, local: bool = False, **options: Unpack[Options]) -> None:
        given = _checked(options)
        survives = bool(given.get("survive_disruptions") or given.get("spot"))
        policy = RetryPolicy(given.get("retries", 0), survives)
        self._workers: Workers = _local_workers(given) if local else ClusterWorkers(given, transform)
        self._lifetime = _Lifetime(Dispatcher(self._workers, policy))
        self._dispatcher = self._lifetime.dispatcher
        # Dask reads this, as it does of the standard pools.
        self._max_workers = self._dispatcher.size
        weakref.finalize(self, self._lifetime.shut_down, wait=False, cancel=False).atexit = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Have a worker call `fn` with these arguments."""
        call = Call(Request.CALL, function_key(fn), fn, args, kwargs)
        self._dispatcher.add(call)
        return call.future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """Give the results of `fn` for each item, in order. The input is read as the results are.

        `chunksize` items travel as one call, and at most `buffersize` calls are ahead of the reader.
        """
        _check_count("chunksize", chunksize)
        if buffersize is not None:
            _check_count("buffersize", buffersize)
        self._dispatcher.check_open()
        window = Window(self._dispatcher, self._lifetime.maps, fn, iterables, chunksize, buffersize)
        results: Results[T] = Results(self, window, timeout)
        window.fill()
        if window.stopped_by:
            raise window.stopped_by
        return results

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls, and end the workers once the others are done. Ctrl-C here ends them at once."""
        self._lifetime.shut_down(wait, cancel_futures)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._lifetime.interrupt()
        else:
            self.shutdown()


class _Lifetime:
    """What ends a pool. It outlives the `Pool`, whose calls go on after that was collected."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.maps: set[Window] = set()
        _running.difference_update([other for other in _running.copy() if other.dispatcher.has_stopped])
        _running.add(self)

    def shut_down(self, wait: bool, cancel: bool) -> None:
        try:
            for window in self.maps.copy():
                window.prepare_for_shutdown(cancel)
            self.dispatcher.close(cancel)
            if wait:
                self.dispatcher.join()
        except KeyboardInterrupt:
            self.interrupt()
            raise

    def interrupt(self) -> None:
        """End the calls that run, as Ctrl-C in a terminal does to those of a `ProcessPoolExecutor`."""
        self.shut_down(wait=False, cancel=True)
        self.dispatcher.abort(BrokenPool("the pool was interrupted"))
        self.dispatcher.join()


_running: set[_Lifetime] = set()


@atexit.register
def _end_all() -> None:
    # In an interactive session, the last exception is not why Python exits.
    is_interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1")
    for lifetime in _running.copy():
        if lifetime.dispatcher.has_stopped:
            continue
        try:
            if is_interrupted:
                lifetime.interrupt()
            else:
                lifetime.shut_down(wait=True, cancel=False)
        except KeyboardInterrupt:
            is_interrupted = True


def _checked(options: Options) -> dict[str, Any]:
    given: dict[str, Any] = {"workers": 1} | {name: value for name, value in options.items() if value is not None}
    for why, names in REFUSED.items():
        for name in names:
            if given.pop(name, False) is not False:
                raise InvalidInput(f"a pool does not take {name}: {why}")
    if given.get("if_exists") == "attach":
        raise InvalidInput('a pool does not take if_exists="attach": its pods are its own, and end with it')
    for name in ("workers", "slots"):
        _check_count(name, given.get(name, 1))
    return given


def _check_count(name: str, value: object) -> None:
    if not isinstance(value, int):
        raise TypeError(f"{name} takes a whole number")
    if value < 1:
        raise InvalidInput(f"{name} must be at least 1")


def _local_workers(given: dict[str, Any]) -> LocalWorkers:
    unused = (*PLACE, "workers", "slots", "idle")
    spec = to_spec((), {name: value for name, value in given.items() if name not in unused})
    return LocalWorkers(given["workers"], given.get("slots"), json.loads(spec))
