"""The streams of a process in a job, and its forwarded ports."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Self

from . import _native
from ._options import Command

Input = bytes | IO[bytes] | None
Output = IO[bytes] | None


@dataclass(frozen=True)
class Completed:
    """How a process in a job ended. An output is empty if it went to a file."""

    exit_code: int
    stdout: bytes
    stderr: bytes


class PortForward:
    """A port on 127.0.0.1 that leads to a job's, until it is closed or dropped."""

    def __init__(self, native: _native.PortForward) -> None:
        self._native = native
        self.local_port = native.local_port

    def close(self) -> None:
        """Stop listening, and end its connections."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def words_of(command: Command) -> list[str]:
    """Check a command for a running job."""
    if isinstance(command, str | bytes):
        raise TypeError('the command is a list of words; for one shell string, pass ["sh", "-c", text]')
    return [os.fspath(word) for word in command]


def _is_system_file(file: IO[bytes]) -> bool:
    # Others, such as gzip's, may have a descriptor too, whose bytes are not theirs.
    return isinstance(getattr(file, "raw", file), io.FileIO)


class Streams:
    """The library needs descriptors, so what has none goes through a temporary file."""

    def __init__(self, stack: ExitStack, input: Input, stdout: Output, stderr: Output) -> None:
        if any(isinstance(stream, str | io.TextIOBase) for stream in (input, stdout, stderr)):
            raise TypeError("a process's streams are bytes; encode the text, or open the file in binary mode")
        self._stack = stack
        self._input = self._open_input(input)
        self._outputs = [(wanted, self._open_output(wanted)) for wanted in (stdout, stderr)]
        self.descriptors = (self._input.fileno(), self._outputs[0][1].fileno(), self._outputs[1][1].fileno())

    def _temporary_file(self) -> IO[bytes]:
        return self._stack.enter_context(tempfile.TemporaryFile())

    def _open_input(self, input: Input) -> IO[bytes]:
        source = io.BytesIO(input or b"") if isinstance(input, bytes | bytearray | memoryview | None) else input
        if not _is_system_file(source):
            copy = self._temporary_file()
            shutil.copyfileobj(source, copy)
            copy.flush()
            copy.seek(0)
            source = copy
        if source.seekable():
            # Python may have read ahead.
            os.lseek(source.fileno(), source.tell(), os.SEEK_SET)
        return source

    def _open_output(self, wanted: Output) -> IO[bytes]:
        if wanted is None or not _is_system_file(wanted):
            return self._temporary_file()
        wanted.flush()
        return wanted

    def finish(self, exit_code: int) -> Completed:
        """Hand over what went to temporary files."""
        captured = []
        for wanted, used in self._outputs:
            if used is not wanted:
                used.seek(0)
            if wanted is not None and used is not wanted:
                shutil.copyfileobj(used, wanted)
            captured.append(used.read() if wanted is None else b"")
        return Completed(exit_code, *captured)


@contextmanager
def open_streams(input: Input, stdout: Output, stderr: Output) -> Iterator[Streams]:
    """Give the streams, and remove their temporary files afterwards."""
    with ExitStack() as stack:
        yield Streams(stack, input, stdout, stderr)
