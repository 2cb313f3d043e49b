"""The flows that the tests run in pods."""

import os
import time

from prefect import flow


@flow(log_prints=True)
def greet():
    print(f"hello from {os.environ['TOWLINE_JOB']}")


@flow
def fail():
    raise ValueError("the flow's own mistake")


@flow
def sleep():
    time.sleep(600)


@flow
def fill_memory():
    return len(b"x" * 2**30)
