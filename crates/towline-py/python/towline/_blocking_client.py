"""The client whose calls block."""

import builtins
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

from ._blocking import ItemStream, Job, Launcher, find, run, submit
from ._connections import connect, split_place
from ._keywords import ListOptions, Location, LogOptions, RunOptions, SubmitOptions, take_line_query, take_list_query
from ._options import Command, Duration, Options, duration_text, to_spec
from ._shared import BaseClient, rerun_options
from ._values import Json, Line, Result, read_json, read_line


class Client(BaseClient):
    """Does what the command does, with a namespace, a cluster and settings of its own. A call's own keywords win."""

    def run(self, command: Command = (), /, **options: Unpack[RunOptions]) -> Result:
        """Start a job and wait for its end, as `submit` and `Job.wait` do."""
        return run(command, **self._with(options))

    def submit(self, command: Command = (), /, **options: Unpack[SubmitOptions]) -> Job:
        """Start a job. The keyword arguments mirror the command's flags."""
        return submit(command, **self._with(options))

    def apply(self, **options: Unpack[Options]) -> builtins.list[Job]:
        """Start all the jobs of the manifests that `filename` names, after the objects that come with them."""
        place, spec = split_place(self._with(options))
        place["local"] = spec.pop("local", False)
        natives = connect(place).apply(to_spec((), spec)).result()
        return [Job(native, place) for native in natives]

    def dry_run(
        self, command: Command = (), /, *, server: bool = False, **options: Unpack[SubmitOptions]
    ) -> builtins.list[Json]:
        """Give the objects that `submit` would create. With `server`, the cluster checks them too."""
        return Launcher(command, **self._with(options)).dry_run(server=server)

    def list(self, **options: Unpack[ListOptions]) -> builtins.list[Job]:
        """List jobs, oldest first. Each has its status as `last_status`."""
        place = self._with(options)
        query = take_list_query(place)
        listed = connect(place).list(query).result()
        return [Job(native, place, read_json(status)) for native, status in listed]

    def get(self, name: str, /, **location: Unpack[Location]) -> Job:
        """Find a job by its name, in the cluster or else in the store."""
        return find(name, **self._with(location))

    def logs(self, name: str, /, **options: Unpack[LogOptions]) -> Iterator[Line]:
        """Give a job's output so far, or with `follow` until it ends, from whichever source still has it."""
        place = self._with(options)
        query = take_line_query(place)
        return ItemStream(connect(place).logs(name, query), read_line)

    def cancel(self, name: str, /, **location: Unpack[Location]) -> None:
        """End a job for good, and wait for its pods to go."""
        job = self.get(name, **location)
        job.cancel()

    def delete(self, name: str, /, *, purge: bool = False, **location: Unpack[Location]) -> None:
        """Remove a job with its pods. Its record and output stay in the store, unless `purge` is on."""
        job = self.get(name, **location)
        job.delete(purge=purge)

    def rerun(self, name: str, command: Command = (), /, **options: Unpack[RunOptions]) -> Result:
        """Run a job again as a new one. `failed=True` runs only the tasks that did not succeed."""
        return run(command, **rerun_options(name, self._with(options)))

    def fetch(
        self, name: str, /, folder: str | Path = ".", *, overwrite: bool = False, **location: Unpack[Location]
    ) -> builtins.list[Path]:
        """Wait for a job's command to end, copy what its `fetch` option names into `folder`, and give the paths."""
        job = self.get(name, **location)
        return job.fetch(folder, overwrite=overwrite)

    def warm_pods(self) -> builtins.list[Json]:
        """Give your warm pods, as `towline warm list -o json` prints them."""
        return builtins.list(json.loads(connect(self._place).warm_pods().result()))

    def stop_warm_pods(self, *names: str) -> None:
        """End these warm pods, or with no name all of yours in the namespace."""
        connect(self._place).stop_warm_pods([*names]).result()

    def doctor(self) -> builtins.list[Json]:
        """Check the connection, the credentials and the permissions, as `towline doctor -o json` does."""
        return builtins.list(json.loads(connect(self._place).doctor().result()))

    def prune(
        self, *, older_than: Duration | None = None, max_size: str | int | None = None, dry_run: bool = False
    ) -> Json:
        """Trim the store by age and size, as `towline prune -o json` does."""
        age = None if older_than is None else duration_text(older_than)
        size = None if max_size is None else str(max_size)
        return read_json(connect(self._place).prune(age, size, dry_run).result())


_default = Client()
cancel = _default.cancel
delete = _default.delete
fetch = _default.fetch
get = _default.get
list = _default.list
logs = _default.logs
rerun = _default.rerun
