"""The worker: it submits a job for each flow run, and tells Prefect if the job fails."""

from functools import partial
from typing import Any
from uuid import UUID

from anyio.abc import TaskStatus
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import InfrastructureNotFound
from prefect.workers.base import BaseVariables, BaseWorker, BaseWorkerResult

from .. import aio
from .._errors import JobFailed, JobNotFound, TowlineError
from .._values import Json, Line
from ._configuration import Configuration, TowlineJobConfiguration, TowlineVariables
from ._credentials import export_credentials
from ._flow_runs import end_flow_run, flow_runs_in, has_started, submission_of

SUBMISSION_LABEL = "prefect-submission"
UNFINISHED = ["PENDING", "RUNNING", "PAUSED", "CANCELLING"]


class TowlineWorkerResult(BaseWorkerResult):
    """How a flow run's job ended. `status_code` is 0 unless that crashed the flow run."""


class TowlineWorker(BaseWorker[Configuration, BaseVariables, TowlineWorkerResult]):
    """Runs each flow run as a job on Kubernetes. The job variables are Towline's options."""

    type = "towline"
    job_configuration = TowlineJobConfiguration
    job_configuration_variables = TowlineVariables
    _display_name = "Towline"
    _description = "Run flow runs as Kubernetes jobs, with Towline."

    async def setup(self) -> None:
        """Prepare the worker to run."""
        export_credentials()
        self._followed: dict[aio.Job, UUID] = {}
        self._cancelling: set[aio.Job] = set()
        self._should_reattach = True
        await super().setup()

    async def sync_with_backend(self) -> None:
        """Send a heartbeat. The first one also follows the jobs that earlier workers left running."""
        await super().sync_with_backend()
        if self._should_reattach and self._work_pool and self._runs_task_group:
            flow_runs = await flow_runs_in(self.client, UNFINISHED, self._work_pool_name, self._work_queues)
            self._should_reattach = False
            for flow_run in flow_runs:
                if flow_run.id not in self._followed.values():
                    self._runs_task_group.start_soon(self._reattach, flow_run)

    async def get_and_submit_flow_runs(self) -> list[FlowRun]:
        """Poll for flow runs to submit, and for those to cancel."""
        # Prefect leaves cancelling to the pod, which cannot do it before it has started.
        if self._followed and self._runs_task_group:
            flow_runs = await flow_runs_in(self.client, ["CANCELLING"], self._work_pool_name, self._work_queues)
            cancelled = {flow_run.id for flow_run in flow_runs}
            for job, flow_run_id in self._followed.items():
                if flow_run_id in cancelled and job not in self._cancelling:
                    self._cancelling.add(job)
                    self._runs_task_group.start_soon(self._cancel_unless_running, flow_run_id, job)
        return await super().get_and_submit_flow_runs()

    async def run(
        self, flow_run: FlowRun, configuration: Configuration, task_status: TaskStatus[Any] | None = None
    ) -> TowlineWorkerResult:
        """Submit the flow run's job, and wait for its end. If the worker stops, the job goes on."""
        submission = await submission_of(self.client, flow_run.id)
        try:
            options = configuration.options({SUBMISSION_LABEL: submission}, self._related(flow_run))
            job = await aio.submit(configuration.words(), key=submission, **options)
        except TowlineError as error:
            # Prefect makes the state's message of the error's text alone.
            raise TowlineError(_with_hint(error), reason=error.reason) from None
        self.get_flow_run_logger(flow_run).info("Submitted job %s in namespace %s", job.name, job.namespace)
        identifier = f"{job.namespace}:{job.name}"
        if task_status:
            task_status.started(identifier)
        code = await self._follow(flow_run, submission, job, configuration.stream_output)
        return TowlineWorkerResult(identifier=identifier, status_code=code)

    async def kill_infrastructure(
        self, infrastructure_pid: str, configuration: Configuration, grace_seconds: int = 30
    ) -> None:
        """Cancel a flow run's job. Its pod gets the time that the job's own `grace` gives."""
        namespace, _, name = infrastructure_pid.partition(":")
        place = configuration.place()
        place["namespace"] = namespace
        try:
            await aio.cancel(name, **place)
        except JobNotFound as error:
            raise InfrastructureNotFound(str(error)) from error

    def _related(self, flow_run: FlowRun) -> dict[str, object]:
        related = {
            "flow-run": flow_run.id,
            "flow": flow_run.flow_id,
            "deployment": flow_run.deployment_id,
            "work-pool": self.work_pool.id,
            "worker": self.name,
        }
        return {role: name for role, name in related.items() if name}

    async def _follow(self, flow_run: FlowRun, submission: str, job: aio.Job, stream: bool) -> int:
        """Wait for the job, and pass a failure on to its flow run. Give a code other than 0 if that crashed it."""
        logger = self.get_flow_run_logger(flow_run)
        logged: set[str] = set()

        def log_wait(status: Json) -> None:
            message = status.get("message")
            if status["state"] in ("queued", "pending") and message and message not in logged:
                logged.add(message)
                logger.info("Job %s is waiting: %s", job.name, message)

        self._followed[job] = flow_run.id
        try:
            on_line = partial(_print_line, job.name) if stream else False
            await job.wait(progress=log_wait, sink=f"prefect+{self.client.api_url}", stream=on_line)
            return 0
        except JobFailed as failure:
            message = f"{failure.reason}: {_with_hint(failure)}"
            is_cancelled = failure.result.state == "cancelled"
            if not is_cancelled:
                logger.error("%s", "\n".join([message, *failure.last_lines]))
            try:
                has_crashed = await end_flow_run(self.client, flow_run.id, submission, message, is_cancelled)
            except Exception:
                # Prefect's server may be down, so a later heartbeat tries again.
                self._should_reattach = True
                raise
            if not has_crashed:
                return 0
            # Prefect takes 125 for Docker's code, and would advise checking the image even after an eviction.
            return 1 if failure.exit_code == 125 else failure.exit_code or 1
        finally:
            del self._followed[job]

    async def _cancel_unless_running(self, flow_run_id: UUID, job: aio.Job) -> None:
        """Cancel the job, but leave a running flow to stop by itself, so that its cancellation hooks run."""
        try:
            if not await has_started(self.client, flow_run_id) or (await job.status())["state"] != "running":
                await job.cancel()
        except Exception:
            # An error that left this task would stop the whole worker. The next poll tries again.
            self._logger.exception("Cannot cancel job %s", job.name)
        finally:
            self._cancelling.discard(job)

    async def _reattach(self, flow_run: FlowRun) -> None:
        """Follow the job that the flow run has. This never submits one, since the flow may have run already."""
        logger = self.get_flow_run_logger(flow_run)
        try:
            submission = await submission_of(self.client, flow_run.id)
            configuration = await self.job_configuration.resolve_for_flow_run(
                flow_run, client=self.client, work_pool=self.work_pool, worker_name=self.name
            )
            for job in await aio.list(selector={SUBMISSION_LABEL: submission}, **configuration.place()):
                logger.info("Worker %r follows job %s, which was submitted earlier", self.name, job.name)
                if await self._follow(flow_run, submission, job, stream=False):
                    # Only its submitter removes a job that cannot start, and this one must not start later.
                    await job.cancel()
        except Exception:
            # An error that left this task would stop the whole worker.
            logger.exception("Cannot follow the job of flow run %r", flow_run.name)


def _with_hint(error: TowlineError) -> str:
    return f"{error}\nhint: {error.hint}" if error.hint else str(error)


def _print_line(job_name: str, line: Line) -> None:
    print(f"[{job_name}] {line.text}", flush=True)
