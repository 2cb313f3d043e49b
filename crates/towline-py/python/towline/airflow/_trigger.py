"""Follows a deferred task's job in the triggerer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from airflow.sdk import Connection
from airflow.triggers.base import BaseTrigger, TriggerEvent

from .. import aio
from .._connections import Keywords
from .._errors import JobNotFound
from ._connection import location_of
from ._outcome import to_event
from ._task_log import TaskLog


class TowlineTrigger(BaseTrigger):
    """Logs a job's output, and fires when it has ended. It keeps the connection's id, and never its content."""

    def __init__(self, name: str, location: Keywords, kubernetes_conn_id: str | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.name = name
        self.location = location
        self.kubernetes_conn_id = kubernetes_conn_id
        self._job: aio.Job | None = None

    def serialize(self) -> tuple[str, dict[str, Any]]:
        """Give what the triggerer makes this trigger from."""
        keywords = {"name": self.name, "location": self.location, "kubernetes_conn_id": self.kubernetes_conn_id}
        return "towline.airflow.TowlineTrigger", keywords

    async def run(self) -> AsyncIterator[TriggerEvent]:
        """Wait for the job's end."""
        job = self._job = await self._find_job()
        log = TaskLog(self.log)
        result = await job.wait(check=False, stream=log.write_line, progress=log.write_status)
        yield TriggerEvent(to_event(result))  # type: ignore[no-untyped-call]

    async def on_kill(self) -> None:
        """Cancel the job. Airflow calls this when a user ends the task, and not when the triggerer stops."""
        with suppress(JobNotFound):
            # The next try may have taken the name by now, so a job that was found before is preferred.
            job = self._job or await self._find_job()
            await job.cancel()

    async def _find_job(self) -> aio.Job:
        extras = {}
        if self.kubernetes_conn_id:
            connection = await Connection.async_get(self.kubernetes_conn_id)
            extras = await connection.aextra_dejson()
        client = await asyncio.to_thread(self._connect, extras)
        return await client.get(self.name)

    def _connect(self, extras: Keywords) -> aio.Client:
        client = aio.Client(**location_of(extras, self.location))
        # A client's first call reads files and opens the store, which must not hold up the event loop.
        client.settings()
        return client
