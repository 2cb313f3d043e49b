"""Functions for the pool's tests. Workers import this as one of the caller's own modules, so it has no pytest."""

import os
import sys
import time
import uuid
from pathlib import Path

IMAGE = f"python:{sys.version_info.major}.{sys.version_info.minor}"


class Refused(Exception):
    def __init__(self, code, *, by):
        super().__init__(f"{by} refused with {code}")
        self.code = code


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


def square(number):
    return number * number


def throw(error_class, *arguments, **keywords):
    raise error_class(*arguments, **keywords)


def perform(action):
    return action()


class Gate:
    """Holds calls until it is opened. It is a folder, so they must share a pod."""

    def __init__(self, folder):
        self.folder = Path(folder, uuid.uuid4().hex)

    def enter(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / f"call-{uuid.uuid4().hex}").touch()

    def count(self):
        return len(list(self.folder.glob("call-*")))

    def wait(self):
        self.enter()
        while not (self.folder / "open").exists():
            time.sleep(0.01)

    def open(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "open").touch()

    def meet(self):
        """Return only once two calls have come."""
        self.enter()
        while self.count() < 2:
            time.sleep(0.01)
        return os.getpid()

    def die_until(self, attempt):
        self.enter()
        if self.count() < attempt:
            os._exit(1)
        return self.count()
