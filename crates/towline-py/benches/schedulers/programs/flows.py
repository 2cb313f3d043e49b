"""The Prefect flow. Prefect's own process in the pod takes SIGTERM."""

import workload
from prefect import flow


@flow(log_prints=True)
def work() -> None:
    workload.work()
