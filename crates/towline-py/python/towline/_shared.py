"""What the blocking and the asyncio classes have in common."""

import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import asdict
from functools import partial
from typing import Any, Generic, Self, TypeVar, Unpack

from . import _native
from ._connections import Keywords, PerProcess, connect, split_place
from ._keywords import LineOptions, Location, Transform, check_keywords, take_line_query
from ._native import Job as NativeJob
from ._native import Launcher as NativeLauncher
from ._options import Command, Options, to_spec
from ._values import Json, KnownTask, Task, read_task

T = TypeVar("T")


class BaseStream(Generic[T]):
    """Keeps its request for more items across an interrupt or a cancellation, so that none is lost."""

    def __init__(self, native: _native.Stream, read: Callable[[str], T]) -> None:
        self._native = native
        self._read = read
        self._items: deque[str] = deque()
        self._request: Future[list[str]] | None = None
        self._process_id = os.getpid()

    def _more(self) -> Future[list[str]]:
        # A forked child would wait for ever for its parent's request, whereas a new one raises.
        if self._request is None or self._process_id != os.getpid():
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


def _handle(place: Keywords, reference: str) -> NativeJob:
    return connect(place).handle(reference)


class BaseJob:
    """A job. Dropping it leaves the job running.

    `ports` has the local port for each that `port` has named. `last_status` is what `list`, `status` or `wait` last
    gave for it.
    """

    def __init__(self, native: NativeJob, place: Keywords | None = None, status: Json | None = None) -> None:
        self._place = place or {}
        self._reference = native.reference
        self._natives = PerProcess(native, partial(_handle, self._place, self._reference))
        self.name, self.namespace = native.identity()
        self.ports = native.ports()
        self.last_status = status

    @property
    def _native(self) -> NativeJob:
        return self._natives.get()

    @classmethod
    def _restore(cls, place: Keywords, reference: str, status: Json | None) -> Self:
        return cls(_handle(place, reference), place, status)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._place, self._reference, self.last_status)

    def __repr__(self) -> str:
        state = f", last seen {self.last_status['state']}" if self.last_status else ""
        return f"<towline job {self.namespace}/{self.name}{state}>"

    def _line_query(self, options: LineOptions) -> str:
        check_keywords(options, LineOptions)
        return take_line_query(dict(options))

    def _for_rerun(self, options: Mapping[str, Any]) -> Keywords:
        kind = json.loads(self._reference)["kind"].lower()
        own_namespace = {"namespace": self.namespace} if self.namespace else {}
        return rerun_options(f"{kind}/{self.name}", {**self._place, **own_namespace, **options})


def rerun_options(name: str, options: Mapping[str, Any]) -> Keywords:
    """Give the keywords with which `run` repeats a job. `from_` by itself would stop the job's sidecars."""
    return {"sidecars": "wait", **options, "from_": name}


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

        def make() -> NativeLauncher:
            return NativeLauncher(connect(place), spec, image_from, transform_text if transform else None)

        place, fixed = split_place(options)
        self._place = place
        spec = to_spec(command, fixed)
        self._natives = PerProcess(make(), make)
        self.local = local

    @property
    def _native(self) -> NativeLauncher:
        return self._natives.get()

    def counters(self) -> dict[str, int]:
        """Count its jobs: those `launched`, those not yet seen to end (`unfinished`), and those that `failed`."""
        counts: dict[str, int] = json.loads(self._native.counters())
        return counts

    def _is_local(self, local: bool | None) -> bool:
        return self.local if local is None else local

    def _for_call(self, local: bool | None = None) -> NativeLauncher:
        return self._native.with_local(self._is_local(local))

    def _place_of_call(self, local: bool | None) -> Keywords:
        return {**self._place, "local": self._is_local(local)}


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


class BaseClient:
    """A namespace, a cluster and settings for its calls. A call's own keywords win.

    Making one costs nothing: the settings are read, and the cluster is contacted, when a call needs them.
    """

    def __init__(self, **location: Unpack[Location]) -> None:
        check_keywords(location, Location)
        self._place: Keywords = dict(location)
        if kubeconfig := location.get("kubeconfig"):
            self._place["kubeconfig"] = os.path.abspath(os.path.expanduser(kubeconfig))

    def __repr__(self) -> str:
        # The other settings may hold a token.
        shown = (f"{key}={value!r}" for key, value in self._place.items() if key != "settings")
        return f"towline.Client({', '.join(shown)})"

    def settings(self) -> list[Json]:
        """Give each setting and where it came from, as `towline config -o json` prints them."""
        return list(json.loads(connect(self._place).settings))

    def _with(self, options: Mapping[str, Any]) -> Keywords:
        settings = {**(self._place.get("settings") or {}), **(options.get("settings") or {})}
        return {**self._place, **options, "settings": settings}
