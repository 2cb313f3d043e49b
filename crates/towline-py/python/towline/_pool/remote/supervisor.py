"""Forks the worker, and merges its output and its replies into one stream.

This is a process and not a thread, so that it works while a call holds the GIL, and keeps what a worker
printed just before it crashed.
"""

import os
import select
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from .protocol import READ_SIZE, Packet, encode, write_all

if TYPE_CHECKING:
    from .importer import Importer

TO_POOL = 1
# No pipe holds more than this.
PIPE_SIZE = 1 << 20


def main(importer: "Importer") -> None:
    """Run until the worker ends or the pool hangs up."""
    stdout, stderr, replies = os.pipe(), os.pipe(), os.pipe()
    worker_id = os.fork()
    if worker_id:
        for _, write_end in (stdout, stderr, replies):
            os.close(write_end)
        Supervisor(worker_id, stdout[0], stderr[0], replies[0]).run()
        return

    # With a group of its own, whatever its calls start can be ended with it.
    os.setpgid(0, 0)
    requests = os.dup(0)
    nothing = os.open(os.devnull, os.O_RDONLY)
    for standard, descriptor in enumerate((nothing, stdout[1], stderr[1])):
        os.dup2(descriptor, standard)
    for descriptor in (nothing, *stdout, *stderr, replies[0]):
        os.close(descriptor)

    # Only this process needs cloudpickle.
    from .worker import Worker

    Worker(requests, replies[1], importer).run()


class Supervisor:
    """The parent of one worker."""

    def __init__(self, worker_id: int, stdout: int, stderr: int, replies: int) -> None:
        self._worker_id = worker_id
        self._pipes = {Packet.REPLIES: replies, Packet.STDOUT: stdout, Packet.STDERR: stderr}
        self._exit_code: int | None = None
        self._is_terminated = False
        self._signals, wakeup = os.pipe()
        for descriptor in (*self._pipes.values(), wakeup):
            os.set_blocking(descriptor, False)
        signal.set_wakeup_fd(wakeup)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGHUP, lambda *_: sys.exit())
        signal.signal(signal.SIGTERM, self._terminate)

    def run(self) -> None:
        """Relay until the end, and leave no process behind."""
        try:
            with suppress(ConnectionError):
                self._relay_until_end()
        finally:
            self._signal_worker(signal.SIGKILL)
            if self._exit_code is None:
                os.waitpid(self._worker_id, 0)

    def _relay_until_end(self) -> None:
        self._check_worker()
        while self._exit_code is None:
            readable, _, _ = select.select([TO_POOL, self._signals, *self._pipes.values()], [], [])
            # Nothing is ever sent this way, so it is readable only once the pool has gone.
            if TO_POOL in readable:
                return
            if self._signals in readable:
                os.read(self._signals, READ_SIZE)
                self._check_worker()
            self._relay()
        self._relay()
        kind = Packet.TERMINATED if self._is_terminated else Packet.EXITED
        write_all(TO_POOL, encode(kind, b"%d" % self._exit_code))

    def _check_worker(self) -> None:
        # The end of its pipes is no sign, since a process that it forked may hold them.
        ended, status = os.waitpid(self._worker_id, os.WNOHANG)
        if ended:
            self._exit_code = os.waitstatus_to_exitcode(status)

    def _relay(self) -> None:
        # Replies are read first and sent last, so that a call's output always comes before its result.
        replies = self._read(Packet.REPLIES)
        pieces = self._read(Packet.STDOUT) + self._read(Packet.STDERR) + replies
        write_all(TO_POOL, pieces)

    def _read(self, kind: Packet) -> list[bytes]:
        if kind not in self._pipes:
            return []
        try:
            data = os.read(self._pipes[kind], PIPE_SIZE)
        except BlockingIOError:
            return []
        if not data:
            del self._pipes[kind]
            return []
        return encode(kind, data)

    def _terminate(self, *_: object) -> None:
        self._is_terminated = True
        self._signal_worker(signal.SIGTERM)

    def _signal_worker(self, number: int) -> None:
        # Either may have gone already, or the group may not exist yet.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._worker_id, number)
            return
        if self._exit_code is None:
            with suppress(ProcessLookupError):
                os.kill(self._worker_id, number)
