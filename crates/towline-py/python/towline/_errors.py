"""The package's exceptions."""

from typing import Any

from ._values import Result


class TowlineError(Exception):
    """Says which step failed and why. `hint` is what to try, and `reason` is as in a job's status."""

    def __init__(self, message: str, hint: str | None = None, reason: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint
        self.reason = reason
        if hint:
            self.add_note(f"hint: {hint}")


class InvalidInput(TowlineError, ValueError):
    """The input was rejected, and no job was created."""


class JobNotFound(TowlineError, LookupError):
    """There is no such job."""


class WaitTimeout(TowlineError, TimeoutError):
    """The wait ran out. The job goes on."""


class JobFailed(TowlineError):
    """The job failed, was cancelled or was lost. `exit_code` is what `towline run` would exit with."""

    def __init__(self, result: Result) -> None:
        status = result.status
        super().__init__(
            f"job {result.name} {result.state}: {status.get('message')}", status.get("hint"), result.reason
        )
        self.result = result
        self.exit_code = result.exit_code
        self.last_lines = result.last_lines

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)


def from_native(kind: str, message: str, hint: str | None, reason: str | None) -> TowlineError:
    """Make the exception for an error of the Rust library."""
    classes = {"Invalid": InvalidInput, "NotFound": JobNotFound, "TimedOut": WaitTimeout}
    return classes.get(kind, TowlineError)(message, hint, reason)
