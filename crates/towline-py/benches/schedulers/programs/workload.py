"""What the pod does, under every scheduler and runner."""

import json
import os
import signal
import time
from pathlib import Path

CASE = json.loads(Path(__file__).with_name("case.json").read_text())
# Each run has a copy of these programs, in a folder that the pod mounts at the same path.
FOLDER = Path(CASE["folder"])
# Ten seconds in, by when a runner that polls has found the pod too.
UNDER_WAY_LINE = 200


def exit_zero_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))


def work() -> None:
    for number in range(1, CASE["lines"] + 1):
        print(f"line {number} of the work", flush=True)
        if number == UNDER_WAY_LINE:
            (FOLDER / "under-way").touch()
        time.sleep(CASE["pause"])
    if CASE["fills_memory"]:
        print(len(b"x" * 2**30))


if __name__ == "__main__":
    exit_zero_on_sigterm()
    work()
