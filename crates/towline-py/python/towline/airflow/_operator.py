"""The operator, which runs one job for each try of a task."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NoReturn

from airflow.sdk import BaseOperator, Connection, Context, conf
from airflow.sdk.exceptions import AirflowException, TaskDeferralTimeout

from .._blocking import Job, Launcher, find
from .._connections import Keywords
from .._errors import InvalidInput, JobFailed, JobNotFound
from .._options import Command, Many
from .._values import Json, Result
from ._connection import location_of
from ._keywords import LOCATION, NOT_DEFERRABLE, OPTIONS, declare_options
from ._outcome import to_xcom
from ._task_log import TaskLog
from ._trigger import TowlineTrigger

# Airflow gives the work of a dead worker to a new try, with a new number and id. So the task's state store keeps,
# under this name, the job whose end no try has seen yet.
RECORD = "towline_job"

UNSUCCESSFUL = ("failed", "cancelled", "lost")


class TowlineOperator(BaseOperator):
    """Runs a command as a job, logs its output, and raises `towline.JobFailed` unless it succeeds.

    It takes the keywords of `towline.submit` beside Airflow's, and renders templates in all of them. `retries` is
    Airflow's, and `job_retries` is Towline's. With no `kubernetes_conn_id`, Towline's settings choose the cluster.
    """

    template_fields: Sequence[str] = ("command", "image", "env", "options", "kubernetes_conn_id")
    template_fields_renderers = {"env": "json", "options": "json"}

    @declare_options
    def __init__(
        self,
        *,
        command: Command = (),
        image: str | None = None,
        env: Many | None = None,
        job_retries: int | None = None,
        kubernetes_conn_id: str | None = None,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        options = {name: kwargs.pop(name, None) for name in OPTIONS} | {"retries": job_retries}
        super().__init__(**kwargs)
        self.command = command
        self.image = image
        self.env = env
        self.options: Keywords = {name: value for name, value in options.items() if value is not None}
        self.kubernetes_conn_id = kubernetes_conn_id

        obstacles = [name for name in NOT_DEFERRABLE if name in self.options]
        if deferrable and obstacles:
            raise InvalidInput(f"task {self.task_id} cannot be deferred, because it has {' and '.join(obstacles)}")
        if deferrable is None:
            deferrable = not obstacles and conf.getboolean("operators", "default_deferrable", fallback=False)
        self.deferrable = deferrable

        self._submission: Future[Job] | None = None
        self._is_killed = False

    def execute(self, context: Context) -> Json:
        """Start the job, or attach to the one that a dead worker has left, and wait for its end."""
        job = self._start_or_attach(context)
        if self.deferrable:
            self._defer_until_end(job, context)
        log = TaskLog(self.log)
        result = job.wait(check=False, stream=log.write_line, progress=log.write_status)
        return self._finish(result, context)

    def execute_complete(self, context: Context, event: Json) -> Json:
        """End a deferred task as its job has ended."""
        return self._finish(Result(**event), context)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        """Go on after a deferral. If that has timed out, Airflow calls no `on_kill`, so the job is cancelled here."""
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except TaskDeferralTimeout:
            self._cancel_recorded_job(context)
            raise

    def on_kill(self) -> None:
        """Cancel the job. This runs in a signal handler, so it must not talk to Airflow."""
        self._is_killed = True
        if self._submission and not self._submission.exception():
            self._submission.result().cancel()

    def _start_or_attach(self, context: Context) -> Job:
        task_instance = context["ti"]
        record = _read_record(context)
        # Clearing a task raises its `max_tries`, and asks for a new start.
        if record and record["max_tries"] != task_instance.max_tries:
            self._cancel_recorded_job(context)
        elif record:
            job = self._submit(record["key"], context)
            status = job.status()
            if status["state"] not in UNSUCCESSFUL:
                self.log.info("Attached to job %s of an earlier try", job.name)
                return job
            TaskLog(self.log).write_status(status)
        job = self._submit(f"airflow/{task_instance.id}", context)
        self.log.info("Started job %s in namespace %s", job.name, job.namespace)
        return job

    def _submit(self, key: str, context: Context) -> Job:
        task_instance = context["ti"]
        launcher = Launcher(
            transform=self.options.get("transform"),
            prefix=None if "name" in self.options else _label_value(self.task_id),
            label={"dag_id": _label_value(self.dag_id), "task_id": _label_value(self.task_id)},
            annotation={"run_id": task_instance.run_id},
            **self._location(),
        )
        options = {name: value for name, value in self.options.items() if name not in (*LOCATION, "transform")}
        # The key is kept first, so that no job exists that the next try could not find.
        record: Json = {"key": key, "max_tries": task_instance.max_tries}
        context["task_state_store"].set(RECORD, record)
        if self._is_killed:
            raise AirflowException("the task was killed before its job was started")
        # On a thread, the submission outlasts a signal or a timeout, and `on_kill` gets the job that comes of it.
        thread = ThreadPoolExecutor(1)
        self._submission = thread.submit(
            launcher.submit, self.command, image=self.image, env=self.env, key=key, **options
        )
        thread.shutdown(wait=False)
        job = self._submission.result()
        context["task_state_store"].set(RECORD, record | {"name": job.name, "namespace": job.namespace})
        return job

    def _defer_until_end(self, job: Job, context: Context) -> NoReturn:
        location: Keywords = self._own_location() | {"namespace": job.namespace or None}
        if "kubeconfig" in location:
            location["kubeconfig"] = os.fspath(location["kubeconfig"])
        # Airflow does not apply `execution_timeout` to a deferred task by itself.
        timeout = self.execution_timeout
        if timeout:
            timeout -= datetime.now(UTC) - context["ti"].start_date
        trigger = TowlineTrigger(job.name, location, self.kubernetes_conn_id)
        self.defer(trigger=trigger, method_name="execute_complete", timeout=timeout)

    def _finish(self, result: Result, context: Context) -> Json:
        # A job that can never start is left in the cluster by any wait but that of its submitter.
        if result.state != "succeeded":
            self._cancel_recorded_job(context)
        context["task_state_store"].delete(RECORD)
        if result.state != "succeeded":
            raise JobFailed(result)
        return to_xcom(result)

    def _cancel_recorded_job(self, context: Context) -> None:
        record = _read_record(context)
        if "name" not in record:
            return
        location: Keywords = self._location() | {"namespace": record["namespace"] or None}
        with suppress(JobNotFound):
            job = find(record["name"], **location)
            if job.status()["state"] not in ("succeeded", *UNSUCCESSFUL):
                job.cancel()

    def _own_location(self) -> Keywords:
        return {name: value for name, value in self.options.items() if name in LOCATION}

    def _location(self) -> Keywords:
        extras = Connection.get(self.kubernetes_conn_id).extra_dejson if self.kubernetes_conn_id else {}
        return location_of(extras, self._own_location())


def _read_record(context: Context) -> Json:
    record = context["task_state_store"].get(RECORD)
    return record if isinstance(record, dict) else {}


def _label_value(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "-", text)[:63].strip("_.-") or "task"
