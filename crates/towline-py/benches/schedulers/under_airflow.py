"""Runs a case as the one task of `airflow dags test`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import environments
from case import Case, Observation, Runner
from tests.schedulers.airflow.installation import Airflow

PACKAGES = ["apache-airflow", "apache-airflow-providers-cncf-kubernetes"]
RUNNERS = [Runner("Towline", is_towline=True), Runner("KubernetesPodOperator")]


def image() -> str:
    return environments.image()


@contextmanager
def installed(home: Path) -> Iterator[Callable[[Case], Observation]]:
    airflow = Airflow(home)
    airflow.environment |= environments.variables("airflow", home)
    airflow.command("db", "migrate")

    def run(case: Case) -> Observation:
        dag = {"AIRFLOW__CORE__DAGS_FOLDER": str(case.folder / "dag.py"), "PYTHONPATH": str(case.folder)}
        return case.observe(["airflow", "dags", "test", "compare"], airflow.environment | dag)

    yield run
