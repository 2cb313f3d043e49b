"""The messages between a pool and one of its processes: a kind, a size, and that many bytes."""

import os
import struct
from collections.abc import Iterator
from enum import IntEnum

HEADER = struct.Struct("!BQ")
SECONDS = struct.Struct("!d")
READ_SIZE = 1 << 18


class Request(IntEnum):
    """From the pool to the worker."""

    CALL = 1  # A pickle of the function, its arguments and its keywords.
    CHUNK = 2  # The same, with a list of argument tuples, each for one call.
    MODULE = 3  # The answer to IMPORT.
    RECALL = 4  # Drop the calls that have not started.


class Reply(IntEnum):
    """From the worker to the pool. Calls are answered in the order in which they were sent."""

    READY = 1
    RETURNED = 2  # A pickle of the value, and the seconds that the call took.
    RAISED = 3  # What `exceptions.pack` gives, and the seconds.
    IMPORT = 4  # The name of a module.
    RECALLED = 5  # How many calls were dropped.


class Packet(IntEnum):
    """From the supervisor to the pool."""

    STDOUT = 1
    STDERR = 2
    REPLIES = 3  # The next bytes of the worker's replies.
    EXITED = 4  # The worker's exit code, which is negative for a signal.
    TERMINATED = 5  # The worker has ended because its pod is stopping.


def encode(kind: int, *parts: bytes) -> list[bytes]:
    """Give the pieces of a message. A large part is not copied."""
    size = sum(map(len, parts))
    pieces = [HEADER.pack(kind, size), *parts]
    return [b"".join(pieces)] if size < READ_SIZE else pieces


def write_all(descriptor: int, pieces: list[bytes]) -> None:
    """Write to a descriptor that blocks."""
    for piece in pieces:
        rest = memoryview(piece)
        while rest:
            rest = rest[os.write(descriptor, rest) :]


class Decoder:
    """Finds the messages in a stream of bytes."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes | bytearray) -> Iterator[tuple[int, bytearray]]:
        """Give the kind and body of each message that these bytes complete."""
        self._buffer += data
        while len(self._buffer) >= HEADER.size:
            kind, size = HEADER.unpack_from(self._buffer)
            if len(self._buffer) < HEADER.size + size:
                return
            del self._buffer[: HEADER.size]
            yield kind, self._take(size)

    def _take(self, size: int) -> bytearray:
        # Only the smaller side of the cut is copied.
        if size > len(self._buffer) // 2:
            body = self._buffer
            self._buffer = body[size:]
            del body[size:]
        else:
            body = self._buffer[:size]
            del self._buffer[:size]
        return body
