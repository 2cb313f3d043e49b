"""What the worker asks Prefect's server about flow runs, and what it tells it."""

from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter, WorkQueueFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Crashed


async def submission_of(client: PrefectClient, flow_run_id: UUID) -> str:
    """Identify the latest time that a worker took this flow run, by the Pending state that it then set.

    The flow run's own id would not do, since a flow run that is retried or resumed needs a new job.
    """
    states = await client.read_flow_run_states(flow_run_id)
    pending = [state for state in states if state.name == "Pending"]
    return str(max(pending, key=lambda state: state.timestamp).id if pending else flow_run_id)


async def has_started(client: PrefectClient, flow_run_id: UUID) -> bool:
    """Say whether the flow has begun to run since a worker last took it."""
    states = await client.read_flow_run_states(flow_run_id)
    steps = [state for state in states if state.is_pending() or state.is_running()]
    return bool(steps) and max(steps, key=lambda state: state.timestamp).is_running()


async def flow_runs_in(client: PrefectClient, states: list[str], pool: str, queues: Collection[str]) -> list[FlowRun]:
    """Give the flow runs in these types of state, from these queues or else from the whole pool."""
    found: list[FlowRun] = []
    while page := await client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate({"state": {"type": {"any_": states}}}),
        work_pool_filter=WorkPoolFilter.model_validate({"name": {"any_": [pool]}}),
        work_queue_filter=WorkQueueFilter.model_validate({"name": {"any_": list(queues)}}) if queues else None,
        sort=FlowRunSort.ID_DESC,
        offset=len(found),
    ):
        found += page
    return found


async def end_flow_run(client: PrefectClient, flow_run_id: UUID, submission: str, message: str, cancel: bool) -> bool:
    """End a flow run whose job did not succeed, unless it no longer depends on that job. Say whether it crashed."""
    with suppress(ObjectNotFound):
        flow_run = await client.read_flow_run(flow_run_id)
        state = flow_run.state
        if state is None or state.is_final() or _awaits_new_job(flow_run):
            return False
        if await submission_of(client, flow_run_id) != submission:
            return False
        is_cancelled = cancel or state.is_cancelling()
        ending = Cancelled if is_cancelled else Crashed
        await client.set_flow_run_state(flow_run_id, ending(message=message))
        return not is_cancelled
    return False


def _awaits_new_job(flow_run: FlowRun) -> bool:
    state = flow_run.state
    if state and state.is_scheduled():
        # A flow's own retries are scheduled too, but they wait inside the job.
        return not (flow_run.empirical_policy.retry_type == "in_process" and state.name == "AwaitingRetry")
    return bool(state and state.is_paused() and state.state_details.pause_reschedule)
