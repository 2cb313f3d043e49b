"""The caller's side of the protocol with one process. Nothing here waits for the process."""

import codecs
import marshal
import selectors
import signal
import socket
import sys
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from .._errors import JobNotFound, TowlineError
from . import sources
from .calls import Call, Durations
from .remote.protocol import READ_SIZE, SECONDS, Decoder, Packet, Reply, Request, encode
from .workers import BrokenPool, Workers, with_output

KEPT_STDERR = 4096


@dataclass(frozen=True)
class Ending:
    """Why a process has gone. If its pod was lost, nobody knows how far it got with its calls."""

    message: str
    hint: str | None = None
    reason: str | None = None
    is_pod_lost: bool = False


class Connection:
    """One process, from its start to its end. Each key that it registers has the method to call as its data."""

    def __init__(self, workers: Workers, index: int, selector: selectors.BaseSelector, durations: Durations) -> None:
        self.calls: deque[Call] = deque()
        self.recalled: list[Call] = []
        self.is_ready = False
        self.is_recalling = False
        self.has_ended = False
        self._index = index
        self._selector = selector
        self._durations = durations
        self._greeting: bytes | None = b""
        self._packets = Decoder()
        self._replies = Decoder()
        self._outputs = {Packet.STDOUT: _Output("stdout"), Packet.STDERR: _Output("stderr")}
        self._unsent: deque[bytes | memoryview] = deque()
        self._is_blocked = False
        self._complaints = b""
        self._ending: Ending | None = None

        with ExitStack() as theirs, ExitStack() as ours:
            pairs = []
            for _ in range(3):
                near, far = socket.socketpair()
                near.setblocking(False)
                # `socket.setdefaulttimeout` would have made it non-blocking.
                far.setblocking(True)
                pairs.append((ours.enter_context(near), theirs.enter_context(far)))
            self._process = workers.start(index, (pairs[0][1], pairs[1][1], pairs[2][1]))
            ours.pop_all()
        self._stdin, self._stdout, self._stderr = (near for near, _ in pairs)
        selector.register(self._stdout, selectors.EVENT_READ, self._read_stdout)
        selector.register(self._stderr, selectors.EVENT_READ, self._read_stderr)

    @property
    def takes_calls(self) -> bool:
        """Whether a call may be sent now."""
        return self.is_ready and not (self.is_recalling or self._is_blocked or self._ending)

    def send(self, call: Call, pickled: bytes) -> None:
        """Queue a call for `flush`."""
        self.calls.append(call)
        self._unsent.extend(encode(call.kind, pickled))

    def recall(self) -> None:
        """Ask for the calls that have not started. They appear in `recalled`."""
        self.is_recalling = True
        self._unsent.extend(encode(Request.RECALL))

    def flush(self) -> None:
        """Write as much as the process takes now."""
        try:
            while self._unsent:
                piece = self._next_piece()
                written = self._stdin.send(piece)
                self._unsent.popleft()
                if written < len(piece):
                    self._unsent.appendleft(memoryview(piece)[written:])
        except BlockingIOError:
            pass
        except OSError:
            # The process has gone, which the end of its stdout will show.
            self._unsent.clear()
        if self._unsent and not self._is_blocked:
            self._selector.register(self._stdin, selectors.EVENT_WRITE, self.flush)
        elif self._is_blocked and not self._unsent:
            self._selector.unregister(self._stdin)
        self._is_blocked = bool(self._unsent)

    def _next_piece(self) -> bytes | memoryview:
        """Join the small pieces at the front, so that many calls take one write."""
        small = []
        size = 0
        while self._unsent and size + len(self._unsent[0]) < READ_SIZE:
            size += len(self._unsent[0])
            small.append(self._unsent.popleft())
        if small:
            self._unsent.appendleft(b"".join(small))
        return self._unsent[0]

    def _read_stderr(self) -> None:
        # Calls print through stdout's packets, so this is what Python or the agent has to say.
        data = _receive(self._stderr)
        if data:
            self._complaints = (self._complaints + data)[-KEPT_STDERR:]
        elif data is not None:
            self._unregister(self._stderr)

    def _read_stdout(self) -> None:
        data = _receive(self._stdout)
        if not data:
            self.has_ended = data is not None
        elif self._greeting is not None:
            self._read_greeting(self._greeting + data)
        else:
            for kind, body in self._packets.feed(data):
                self._handle_packet(Packet(kind), body)

    def _read_greeting(self, text: bytes) -> None:
        # The image's Python may print something of its own first.
        python, is_whole, _ = text.partition(sources.GREETING)[2].partition(b"\n")
        self._greeting = None if is_whole else text
        if not is_whole:
            return
        theirs = python.decode(errors="replace")
        if theirs != sources.PYTHON:
            raise BrokenPool(
                f"the image has {_python_name(theirs)}, but this program runs on {_python_name(sources.PYTHON)}",
                "pickled functions work only on the same version; "
                f'use an image such as "python:{sys.version_info.major}.{sys.version_info.minor}"',
            )
        self._unsent.append(sources.program())

    def _handle_packet(self, kind: Packet, body: bytearray) -> None:
        if kind == Packet.REPLIES:
            for reply, content in self._replies.feed(body):
                self._handle_reply(reply, content)
        elif kind == Packet.EXITED:
            self._ending = self._exit(int(body))
        elif kind == Packet.TERMINATED:
            self._ending = Ending(f"worker {self._index} was told to stop", is_pod_lost=True)
        else:
            self._outputs[kind].write(body)

    def _handle_reply(self, kind: int, body: bytearray) -> None:
        if kind in (Reply.RETURNED, Reply.RAISED):
            call = self.calls[0]
            (seconds,) = SECONDS.unpack_from(body, len(body) - SECONDS.size)
            self._durations.record(call.key, seconds, call.size + len(body))
            settle = call.returned if kind == Reply.RETURNED else call.raised
            settle(memoryview(body)[: -SECONDS.size])
            self.calls.popleft()
        elif kind == Reply.IMPORT:
            name = body.decode()
            self._unsent.extend(encode(Request.MODULE, marshal.dumps((name, sources.own_module(name)))))
        elif kind == Reply.RECALLED:
            self.is_recalling = False
            self.recalled[:0] = reversed([self.calls.pop() for _ in range(int(body))])
        elif kind == Reply.READY:
            self.is_ready = True

    def ending(self) -> Ending:
        """Say why it has ended, once `has_ended` is set."""
        try:
            code = self._process.wait()
        except JobNotFound as error:
            hint = "its pod may have been evicted or have run out of memory; with `retries`, such a call runs again"
            return self._ending or Ending(f"worker {self._index} was lost: {error}", hint, is_pod_lost=True)
        except TowlineError as error:
            # Before the start this is a refusal, which no new pod would mend.
            message = f"worker {self._index} cannot be reached: {error}"
            return self._ending or Ending(message, error.hint, error.reason, is_pod_lost=self.is_ready)
        self._read_stderr()
        return self._ending or self._exit(code)

    def _exit(self, code: int) -> Ending:
        how = f"exited with code {code}"
        hint = None
        if code < 0:
            names = {number.value: number.name for number in signal.Signals}
            how = f"was killed by {names.get(-code, f'signal {-code}')}"
        if code == -signal.SIGKILL:
            hint = "if it ran out of memory, raise `memory` or lower `slots`"
        elif code == 127 and not self.is_ready:
            hint = "the image needs `python3` on its PATH"
        lines = self._complaints.decode(errors="replace").splitlines()
        return Ending(with_output(f"the process in worker {self._index} {how}", lines), hint)

    def hang_up(self) -> None:
        """Close its streams, which ends the process."""
        for stream in (self._stdin, self._stdout, self._stderr):
            self._unregister(stream)
            # Closing is not enough if this program has forked. The other end may have gone already.
            with stream, suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Let go of the process, after `hang_up`."""
        self._process.close()

    def _unregister(self, stream: socket.socket) -> None:
        with suppress(KeyError):
            self._selector.unregister(stream)


class _Output:
    """Passes a process's output to whatever `sys.stdout` or `sys.stderr` is at the time."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, data: bytearray) -> None:
        text = self._decoder.decode(data)
        stream = getattr(sys, self._name)
        # A stream that is missing, closed or full must not fail any call.
        with suppress(Exception):
            try:
                stream.write(text)
            except UnicodeEncodeError as error:
                stream.write(text.encode(error.encoding, "backslashreplace").decode(error.encoding))
            stream.flush()


def _receive(stream: socket.socket) -> bytes | None:
    """Give what has arrived, which is empty at the end, or None if there is nothing yet."""
    try:
        return stream.recv(READ_SIZE)
    except BlockingIOError:
        return None
    except ConnectionError:
        return b""


def _python_name(text: str) -> str:
    return text.replace("cpython", "Python")
