"""Jobs, launchers and executors for asyncio."""

import json
from asyncio import wrap_future
from collections.abc import AsyncIterator
from contextlib import closing
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self, Unpack

from ._connections import connect
from ._inside import Completed, Input, Output, PortForward, open_streams, words_of
from ._keywords import LineOptions, RunOptions, Transform
from ._options import Command, Duration, JobOptions, Options, to_spec
from ._shared import BaseExecutor, BaseJob, BaseLauncher, BaseStream, T
from ._values import Json, KnownTask, Line, Result, Task, TaskEvent, read_json, read_line, read_task, read_task_event
from ._waiting import Progress, Sinks, Stream, Wait


class ItemStream(BaseStream[T]):
    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        if not self._items:
            self._receive(await wrap_future(self._more()))
        if not self._items:
            raise StopAsyncIteration
        return self._read(self._items.popleft())


class Job(BaseJob):
    """A job. Dropping it, or cancelling a call, leaves the job running."""

    async def status(self) -> Json:
        """Give its status now, as `towline show -o json` prints it."""
        self.last_status = read_json(await wrap_future(self._native.status()))
        return self.last_status

    async def wait(
        self,
        timeout: Duration | None = None,
        *,
        progress: Progress | None = None,
        check: bool = True,
        sink: Sinks = (),
        stream: Stream = False,
    ) -> Result:
        """Wait for its end, and raise `JobFailed` unless it succeeded or `check` is off.

        `progress` gets each new status, and `sink` has URLs for its events. `stream=True` prints its output from the
        first line, as it comes; a function in its place gets each `Line`.
        """
        return await self._wait(Wait(self._native, timeout, progress, check, sink, stream))

    async def _wait(self, wait: Wait, lends_streams: bool = False) -> Result:
        with closing(ItemStream(wait.start(self._native, lends_streams), wait.take)) as items:
            try:
                while (result := await anext(items)) is None:
                    pass
            finally:
                self.last_status = wait.status or self.last_status
            return result

    def lines(self) -> AsyncIterator[Line]:
        """Give its output, from the first line to the last. A gap is logged as a warning."""
        return self.logs(follow=True)

    def logs(self, **options: Unpack[LineOptions]) -> AsyncIterator[Line]:
        """Give its output so far, or with `follow` until it ends. The keywords are the flags of `towline logs`."""
        return ItemStream(self._native.logs(self._line_query(options)), read_line)

    def events(self) -> AsyncIterator[Json]:
        """Give its lifecycle events as CloudEvents, from the first to the last."""
        return ItemStream(self._native.events(), read_json)

    async def fetch(self, folder: str | Path = ".", *, overwrite: bool = False) -> list[Path]:
        """Wait for its command to end, copy what its `fetch` option names into `folder`, and give the paths."""
        return await wrap_future(self._native.fetch(Path(folder), overwrite))

    async def attach(self, input: Input = None, *, stdout: Output = None, stderr: Output = None) -> Completed:
        """Give `input` to a job that was submitted with `stdin=True`, and take its output, byte for byte.

        Each stream may be a binary file. An output that has none is in the result. `wait` then gives the outcome.
        """
        with open_streams(input, stdout, stderr) as streams, closing(self._native.attach(streams.descriptors)) as job:
            return streams.finish(await wrap_future(job.code))

    async def exec(
        self,
        command: Command,
        /,
        *,
        input: Input = None,
        stdout: Output = None,
        stderr: Output = None,
        tty: bool = False,
        index: int | None = None,
    ) -> Completed:
        """Run a command in its container, with streams as `attach` has them. `index` picks a task of an array."""
        with (
            open_streams(input, stdout, stderr) as streams,
            closing(self._native.target(index).exec(words_of(command), tty, streams.descriptors)) as process,
        ):
            return streams.finish(await wrap_future(process.code))

    async def copy_from(self, path: str, destination: str | Path = ".", *, index: int | None = None) -> Path:
        """Copy a file or folder from its container, as `cp -r` would, and give its place."""
        return await wrap_future(self._native.target(index).copy_from(path, str(destination)))

    async def copy_to(self, source: str | Path, path: str = ".", *, index: int | None = None) -> None:
        """Copy a file or folder into its container, as `cp -r` would."""
        await wrap_future(self._native.target(index).copy_to(str(source), path))

    async def forward_port(self, port: int, *, local: int = 0, index: int | None = None) -> PortForward:
        """Forward one of its ports to `local` on loopback, or else to any port that is free."""
        return PortForward(await wrap_future(self._native.target(index).forward_port(local, port)))

    async def tasks(self) -> list[Json]:
        """Give each task of an array with its columns, as `towline tasks -o json` prints it."""
        return list(json.loads(await wrap_future(self._native.tasks())))

    async def resource_use(self) -> list[Json]:
        """Give what each of its running pods uses now, as `towline top -o json` prints it."""
        return list(json.loads(await wrap_future(self._native.resource_use())))

    async def cancel(self) -> None:
        """End it for good, and wait for its pods to go."""
        await wrap_future(self._native.cancel())

    async def delete(self, *, purge: bool = False) -> None:
        """Remove it with its pods. Its record and output stay in the store, unless `purge` is on."""
        await wrap_future(self._native.delete(purge))

    async def rerun(self, command: Command = (), /, **options: Unpack[RunOptions]) -> Result:
        """Run it again as a new job, as `run` would. `failed=True` runs only the tasks that did not succeed."""
        return await run(command, **self._for_rerun(options))


class Launcher(BaseLauncher):
    """Starts jobs that share a command prefix and options. A call's own options win."""

    async def submit(
        self, command: Command = (), /, *, local: bool | None = None, **options: Unpack[JobOptions]
    ) -> Job:
        """Start a job."""
        native = await wrap_future(self._for_call(local).submit(to_spec(command, options)))
        return Job(native, self._place_of_call(local))

    async def run(
        self,
        command: Command = (),
        /,
        *,
        local: bool | None = None,
        timeout: Duration | None = None,
        progress: Progress | None = None,
        check: bool = True,
        sink: Sinks = (),
        stream: Stream = False,
        **options: Unpack[JobOptions],
    ) -> Result:
        """Start a job and wait for its end, as `submit` and `Job.wait` do. With `stdin`, it gets Python's streams."""
        wait = Wait(self._native, timeout, progress, check, sink, stream)
        job = await self.submit(command, local=local, **options)
        return await job._wait(wait, lends_streams=True)

    async def dry_run(
        self, command: Command = (), /, *, server: bool = False, **options: Unpack[JobOptions]
    ) -> list[Json]:
        """Give the objects that would be created. With `server`, the cluster checks them too."""
        return list(json.loads(await wrap_future(self._for_call().dry_run(to_spec(command, options), server))))


class Executor(BaseExecutor):
    """Runs tasks for a long-lived scheduler. Iterating gives the events of them all, until it is stopped."""

    @cached_property
    def _events(self) -> ItemStream[TaskEvent]:
        return ItemStream(self._native.events, read_task_event)

    def __aiter__(self) -> AsyncIterator[TaskEvent]:
        return self._events

    async def run(self, command: Command = (), /, *, metadata: Any = None, **options: Unpack[JobOptions]) -> str:
        """Start a task, and give its id. The same `key` gives the same id."""
        return await wrap_future(self._native.run(to_spec(command, options), json.dumps(metadata)))

    async def kill(self, task_id: str) -> bool:
        """Ask for a task's end, and say whether that was accepted."""
        return await wrap_future(self._native.kill(task_id))

    async def reconcile(self, task: KnownTask) -> Task:
        """Ask the cluster about a task. One that is confirmed missing is lost for good."""
        return read_task(await wrap_future(self._native.reconcile(json.dumps(asdict(task)))))

    async def stop(self) -> None:
        """End the events after those already seen. The tasks go on."""
        await wrap_future(self._native.stop())


async def submit(
    command: Command = (), /, *, transform: Transform | None = None, local: bool = False, **options: Unpack[Options]
) -> Job:
    """Start a job. The keyword arguments mirror the command's flags."""
    return await Launcher(command, transform=transform, local=local, **options).submit()


async def run(
    command: Command = (),
    /,
    *,
    transform: Transform | None = None,
    local: bool = False,
    timeout: Duration | None = None,
    progress: Progress | None = None,
    check: bool = True,
    sink: Sinks = (),
    stream: Stream = False,
    **options: Unpack[Options],
) -> Result:
    """Start a job and wait for its end, as `submit` and `Job.wait` do."""
    launcher = Launcher(command, transform=transform, local=local, **options)
    return await launcher.run(timeout=timeout, progress=progress, check=check, sink=sink, stream=stream)


async def find(name: str, /, *, local: bool = False, **options: Unpack[Options]) -> Job:
    """Find a job by its name, in the cluster or else in the store."""
    place = {**options, "local": local}
    return Job(await wrap_future(connect(place).job(name)), place)
