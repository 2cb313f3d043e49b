"""The functions that the tests' pods run. Their image has no Towline."""

import importlib.util
import os
import signal
import socket
import time
from pathlib import Path

from thds.mops import pure


@pure.magic()
def square(number):
    print(f"squaring {number}")
    return {"square": number**2, "host": socket.gethostname(), "has_towline": bool(importlib.util.find_spec("towline"))}


@pure.magic()
def look_up(key):
    return {}[key]


@pure.magic()
def fill_memory():
    return len(b"x" * 2**30)


@pure.magic()
def hold(number):
    """Wait to be released, and exit with 0 if the pod is stopped first."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    print(f"holding {number}")
    while not Path("/tmp/go").exists():
        time.sleep(0.1)
    return number
