"""Runs a case as a program that makes one memoized call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import environments
from case import Case, Observation, Runner

PACKAGES = ["thds-mops", "kubernetes"]
RUNNERS = [
    Runner("Towline", is_towline=True),
    Runner("thds.mops.k8s"),
    Runner("thds.mops.k8s with no retries", options={"mops.k8s.job.retry_count": 0}, only_for="memory"),
]


def image() -> str:
    packages = [f"{name}=={version}" for name, version in environments.pins("mops").items()]
    return environments.image("compare-mops", "--no-deps", *packages)


@contextmanager
def installed(home: Path) -> Iterator[Callable[[Case], Observation]]:
    def run(case: Case) -> Observation:
        (case.folder / "store").mkdir()
        return case.observe(["python", "call.py"], environments.variables("mops", home))

    yield run
