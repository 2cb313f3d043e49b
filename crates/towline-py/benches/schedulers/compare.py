"""Runs each fault under Towline's plug-in and then under the scheduler's own runner, and prints what happened.

`scripts/compare-schedulers` runs it. Only one runner is up at a time.
"""

import os
import re
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import environments
import under_airflow
import under_mops
import under_prefect
from case import Case, Observation
from faults import FAULTS, Fault, restart_api_server

SCHEDULERS = {"airflow": under_airflow, "prefect": under_prefect, "mops": under_mops}


def count_lines(text: str) -> str:
    numbers = re.findall(r"line (\d+) of the work", text)
    distinct = len(set(numbers))
    return f"{distinct} lines and {len(numbers) - distinct} repeats"


def report(case: Case, seen: Observation) -> None:
    cost = f"{seen.seconds:.1f} s, {seen.process.cpu_seconds:.1f} s of CPU, {seen.process.peak_mib:.0f} MiB"
    print(f"{case.fault.name}, {case.runner.name}: {seen.state}; {cost}; load {os.getloadavg()[0]:.1f}")
    details = [f"{count_lines(text)} in the {place}" for place, text in seen.output.items()]
    if cause := case.fault.cause:
        places = [place for place, text in {"message": seen.message, **seen.output}.items() if re.search(cause, text)]
        details.append(f"the cause is in: {', '.join(places) or 'none'}")
    print(f"    {'; '.join(details)}; {seen.pods_left} pods left")
    if seen.message:
        print(f"    {len(seen.message)} characters: {' '.join(seen.message.split())[:200]}")
    sys.stdout.flush()


def compare(name: str, scheduler: ModuleType, faults: list[Fault]) -> None:
    versions = environments.pins(name)
    print("\n#", ", ".join(f"{package} {versions[package]}" for package in scheduler.PACKAGES), flush=True)
    image = scheduler.image()
    with tempfile.TemporaryDirectory() as home, scheduler.installed(Path(home)) as run:
        for fault in faults:
            runners = [runner for runner in scheduler.RUNNERS if runner.only_for in (None, fault.name)]
            for number in range(1, fault.runs + 1):
                for runner in runners:
                    label = re.sub(r"\W+", "-", f"{fault.name} {runner.name} {number}").lower()
                    case = Case(fault, runner, fault.image or image, environments.COMPARE / "runs" / name / label)
                    with case.prepared():
                        report(case, run(case))
                    if fault.disturb is restart_api_server:
                        # The kubelet can take a minute to see new pods again, which is not the next runner's doing.
                        environments.run_one_pod(image)


def main(words: list[str]) -> None:
    known = [*SCHEDULERS, *(fault.name for fault in FAULTS)]
    if unknown := [word for word in words if word not in known]:
        sys.exit(f"there is no {unknown[0]!r}; choose among {', '.join(known)}")
    faults = [fault for fault in FAULTS if fault.name in words] or FAULTS
    for name in [name for name in SCHEDULERS if name in words] or SCHEDULERS:
        compare(name, SCHEDULERS[name], faults)


if __name__ == "__main__":
    main(sys.argv[1:])
