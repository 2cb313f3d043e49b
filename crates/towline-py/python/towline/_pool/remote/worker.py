"""Runs the pool's calls, one at a time, on the main thread."""

import marshal
import os
import pickle
import sys
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING

import cloudpickle  # type: ignore[import-untyped]

from . import exceptions
from .protocol import READ_SIZE, SECONDS, Decoder, Reply, Request, encode, write_all

if TYPE_CHECKING:
    from .importer import Importer, Source


class Worker:
    """A second thread reads the requests, since some must be handled while a call runs."""

    def __init__(self, requests: int, replies: int, importer: "Importer") -> None:
        self._requests = requests
        self._replies = replies
        self._importer = importer
        self._process_id = os.getpid()
        self._calls: deque[tuple[int, bytearray]] = deque()
        self._arrivals: SimpleQueue[None] = SimpleQueue()
        self._modules: SimpleQueue[bytearray] = SimpleQueue()
        self._writing = threading.Lock()
        self._asking = threading.Lock()

    def run(self) -> None:
        """Serve until the requests end."""
        # Whole lines keep the output of several workers apart.
        sys.stdout = open(1, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
        sys.stderr = open(2, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
        threading.Thread(target=self._read_requests, name="towline-requests", daemon=True).start()
        self._importer.ask = self._ask_for_module
        self._reply(Reply.READY)
        while True:
            self._arrivals.get()
            self._run_next()

    def _run_next(self) -> None:
        try:
            kind, body = self._calls.popleft()
        except IndexError:
            # It was recalled.
            return
        started = time.perf_counter()
        try:
            reply, outcome = Reply.RETURNED, _pickle_result(_call(kind, body))
        except BaseException as error:
            reply, outcome = Reply.RAISED, exceptions.pack(error)
        for stream in (sys.stdout, sys.stderr):
            # The call may have closed or replaced it.
            with suppress(Exception):
                stream.flush()
        if os.getpid() != self._process_id:
            # The call forked, and only one process may answer.
            os._exit(0)
        self._reply(reply, outcome, SECONDS.pack(time.perf_counter() - started))

    def _reply(self, kind: Reply, *parts: bytes) -> None:
        with self._writing:
            write_all(self._replies, encode(kind, *parts))

    def _ask_for_module(self, name: str) -> "Source | None":
        # A forked process has no thread that would read the answer.
        if os.getpid() != self._process_id:
            return None
        with self._asking:
            self._reply(Reply.IMPORT, name.encode())
            while True:
                # An earlier import that a signal handler interrupted has left its answer here.
                answer: tuple[str, Source | None] = marshal.loads(self._modules.get())
                if answer[0] == name:
                    return answer[1]

    def _read_requests(self) -> None:
        decoder = Decoder()
        try:
            while data := os.read(self._requests, READ_SIZE):
                self._handle(decoder, data)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)

    def _handle(self, decoder: Decoder, data: bytes) -> None:
        for kind, body in decoder.feed(data):
            if kind == Request.MODULE:
                self._modules.put(body)
            elif kind == Request.RECALL:
                self._reply(Reply.RECALLED, b"%d" % self._drop_waiting_calls())
            else:
                self._calls.append((kind, body))
                self._arrivals.put(None)

    def _drop_waiting_calls(self) -> int:
        # The main thread takes from the other end, so those dropped are always the last that were sent.
        count = 0
        with suppress(IndexError):
            while True:
                self._calls.pop()
                count += 1
        return count


def _call(kind: int, body: bytearray) -> object:
    function, arguments, keywords = pickle.loads(body)
    # A large pickle need not stay in memory while the call runs.
    body.clear()
    if kind == Request.CHUNK:
        return [function(*each) for each in arguments]
    return function(*arguments, **keywords)


def _pickle_result(value: object) -> bytes:
    try:
        pickled: bytes = cloudpickle.dumps(value)
    except Exception as error:
        error.add_note("The call's result could not be pickled.")
        raise
    return pickled
