"""Run Airflow's tasks as Towline jobs. This needs the extra `towline[airflow]`."""

from ._operator import TowlineOperator
from ._trigger import TowlineTrigger

__all__ = ["TowlineOperator", "TowlineTrigger"]
