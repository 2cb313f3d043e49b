"""A Prefect worker of type `towline`, which runs each flow run as a job."""

from ._worker import TowlineWorker

__all__ = ["TowlineWorker"]
