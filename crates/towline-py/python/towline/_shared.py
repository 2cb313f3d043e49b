"""What the blocking and the asyncio classes have in common."""

import functools
import json
import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import asdict
from typing import Any, Generic, TypeVar, Unpack

from . import _native
from ._errors import JobFailed
from ._options import Command, Duration, Options, duration_text, to_spec
from ._values import Json, KnownTask, Result, Task, read_task

T = TypeVar("T")
Transform = Callable[[Json], Json | None]
Progress = Callable[[Json], object]
Sinks = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# -P keeps a folder named towline, in the working directory, from being taken for this package.
ITSELF = [sys.executable, "-P", "-m", "towline"]
PLACE = ("namespace", "cluster", "context", "kubeconfig")


def _log(is_warning: bool, message: str) -> None:
    logging.getLogger("towline").log(logging.WARNING if is_warning else logging.INFO, "%s", message)


@functools.lru_cache(maxsize=16)
def _client(settings: tuple[tuple[str, str], ...], profiles: tuple[str, ...], _surroundings: object) -> _native.Client:
    return _native.Client(dict(settings), list(profiles), [*ITSELF, "supervise"], _log)


def take_client(options: dict[str, Any]) -> _native.Client:
    """Remove the keywords that say where jobs go. Calls that agree on them share connections and watches."""
    settings = {key: str(value) for key in PLACE if (value := options.pop(key, None)) is not None}
    settings |= options.pop("settings", None) or {}
    profiles = options.pop("profile", None) or ()
    surroundings = (os.getcwd(), frozenset(os.environ.items()))
    return _client(tuple(settings.items()), (profiles,) if isinstance(profiles, str) else tuple(profiles), surroundings)


class BaseStream(Generic[T]):
    """Keeps its request for more items across an interrupt or a cancellation, so that none is lost."""

    def __init__(self, native: _native.Stream, read: Callable[[str], T]) -> None:
        self._native = native
        self._read = read
        self._items: deque[str] = deque()
        self._request: Future[list[str]] | None = None

    def _more(self) -> Future[list[str]]:
        if self._request is None:
            self._request = self._native.next()
        return self._request

    def _receive(self, items: list[str]) -> None:
        self._request = None
        self._items.extend(items)

    def close(self) -> None:
        """Stop following. The job goes on."""
        self._native.close()

    def __del__(self) -> None:
        self.close()


class BaseJob:
    """A job. Dropping it leaves the job running. `ports` has the local port for each that `port` has named."""

    def __init__(self, native: _native.Job) -> None:
        self._native = native
        self.name, self.namespace = native.identity()
        self.ports = native.ports()

    def __repr__(self) -> str:
        return f"<towline job {self.namespace}/{self.name}>"


def waiting(owner: _native.Job | _native.Launcher, timeout: Duration | None, sink: Sinks) -> _native.Waiting:
    """Check how to wait, and open the sinks."""
    sinks = [sink] if isinstance(sink, str | os.PathLike) else sink
    return owner.waiting(None if timeout is None else duration_text(timeout), [os.fspath(one) for one in sinks])


def conclude(item: Json, progress: Progress | None, check: bool) -> Result | None:
    """Pass a status on, or make the result of an outcome."""
    status = item["status"]
    if "last_lines" not in item:
        if progress:
            progress(status)
        return None
    result = Result(
        status["name"], status["state"], status["exitCode"], status.get("reason"), item["last_lines"], status
    )
    if check and result.state != "succeeded":
        raise JobFailed(result)
    return result


class BaseLauncher:
    """Fixed options and a command prefix, which each call adds to.

    `image_from` gives the image when a job on a cluster first needs it. `transform` gets each Job or Pod
    as a dict before it is sent, and returns it. Both are called on another thread. `local` runs the same
    calls on this machine.
    """

    def __init__(
        self,
        command: Command = (),
        /,
        *,
        image_from: Callable[[], str] | None = None,
        transform: Transform | None = None,
        local: bool = False,
        **options: Unpack[Options],
    ) -> None:
        def transform_text(text: str) -> str:
            manifest = json.loads(text)
            changed = transform(manifest) if transform else None
            return json.dumps(manifest if changed is None else changed)

        fixed = dict(options)
        client = take_client(fixed)
        self._native = _native.Launcher(
            client, to_spec(command, fixed), image_from, transform_text if transform else None
        )
        self.local = local

    def counters(self) -> dict[str, int]:
        """Count its jobs: those `launched`, those not yet seen to end (`unfinished`), and those that `failed`."""
        counts: dict[str, int] = json.loads(self._native.counters())
        return counts

    def _for_call(self, local: bool | None = None) -> _native.Launcher:
        return self._native.with_local(self.local if local is None else local)


class BaseExecutor:
    """Runs tasks for a long-lived scheduler. `known` are its tasks from before a restart."""

    def __init__(
        self,
        launcher: BaseLauncher,
        known: Iterable[KnownTask] = (),
        *,
        raw_objects: bool = False,
        store_output: bool = False,
    ) -> None:
        tasks = json.dumps([asdict(task) for task in known])
        self._native = _native.Executor(launcher._for_call(), tasks, raw_objects, store_output)

    def task(self, task_id: str) -> Task | None:
        """Give what is known of a task: its node and its timed history."""
        task = self._native.task(task_id)
        return None if task is None else read_task(task)

    def forget(self, task_id: str) -> None:
        """Stop following a task, and free what is known of it."""
        self._native.forget(task_id)


def find_job(name: str, local: bool, options: Options) -> Future[_native.Job]:
    """Look a job up by its name."""
    place: dict[str, Any] = dict(options)
    if local:
        place["settings"] = {**(place.get("settings") or {}), "local": "true"}
    client = take_client(place)
    if place:
        raise TypeError(f"unexpected keyword argument {next(iter(place))!r}")
    return client.job(name)
