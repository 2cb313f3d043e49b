"""What the package's calls give back."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

Json = dict[str, Any]
Phase = Literal["pending", "running", "succeeded", "failed", "killed", "lost"]


@dataclass(frozen=True)
class TaskResult:
    """How one task of an array ended, at its last attempt. An `unfinished` one was cut short or never started."""

    index: int
    state: Literal["succeeded", "failed", "unfinished"]
    exit_code: int | None
    reason: str | None
    message: str | None = field(repr=False)


@dataclass(frozen=True, repr=False)
class Result:
    """How a job ended. `status` is what `towline show -o json` prints."""

    name: str
    state: str
    exit_code: int
    reason: str | None
    last_lines: list[str]
    status: Json

    @cached_property
    def tasks(self) -> list[TaskResult]:
        """The result of each task of an array, in the order of their indexes."""
        last = {attempt["index"]: attempt for attempt in self.status["attempts"] if "index" in attempt}
        failed = set(self.status.get("failedIndexes", ()))
        unfinished = _indexes_in(self.status.get("unfinishedIndexes", ""))

        def result_of(index: int) -> TaskResult:
            if index in unfinished:
                return TaskResult(index, "unfinished", None, None, None)
            if index not in failed:
                return TaskResult(index, "succeeded", 0, None, None)
            attempt = last.get(index, {})
            return TaskResult(index, "failed", attempt.get("exitCode"), attempt.get("reason"), attempt.get("message"))

        # What the first release stored has no list of all indexes.
        indexes = _indexes_in(self.status.get("indexes", "")) or {*last, *failed, *unfinished}
        return [result_of(index) for index in sorted(indexes)]

    def __repr__(self) -> str:
        parts = [f"{self.state} ({self.reason})" if self.reason else self.state, f"exit code {self.exit_code}"]
        if counts := self.status.get("tasks"):
            parts.append(f"{counts['succeeded']} of {self.status['completions']} tasks succeeded")
        return f"<towline result {self.name}: {', '.join(parts)}>"


@dataclass(frozen=True)
class Line:
    """One line of output, without its newline. In `text`, bytes that are not UTF-8 are replaced."""

    text: str
    data: bytes = field(repr=False)
    time: datetime
    pod: str
    container: str
    attempt: int
    index: int | None = None


@dataclass(frozen=True)
class KnownTask:
    """A task as its scheduler has kept it. Events up to `phase`, the last handled, are not repeated."""

    id: str
    metadata: Any = None
    phase: Phase | None = None


@dataclass(frozen=True)
class Task:
    """What an executor knows of a task."""

    id: str
    metadata: Any
    node: str | None
    history: list[tuple[Phase, datetime]]
    is_final: bool


@dataclass(frozen=True)
class TaskEvent:
    """One change of a task. `raw` is the Job or Pod, on request and unless it was gone."""

    task_id: str
    metadata: Any
    phase: Phase
    time: datetime
    is_final: bool
    succeeded: bool | None
    exit_code: int | None
    reason: str | None
    message: str | None
    node: str | None
    raw: Json | None = field(repr=False)


def read_json(item: str) -> Json:
    value: Json = json.loads(item)
    return value


def _indexes_in(ranges: str) -> set[int]:
    bounds = [part.split("-") for part in ranges.split(",") if part]
    return {index for ends in bounds for index in range(int(ends[0]), int(ends[-1]) + 1)}


def read_line(item: str) -> Line:
    return line_of(json.loads(item))


def line_of(fields: list[Any]) -> Line:
    text, raw, time, pod, container, attempt, index = fields
    return Line(
        text, text.encode() if raw is None else bytes(raw), datetime.fromisoformat(time), pod, container, attempt, index
    )


def read_task(item: str) -> Task:
    task = read_json(item)
    task["history"] = [(phase, datetime.fromisoformat(time)) for phase, time in task["history"]]
    return Task(**task)


def read_task_event(item: str) -> TaskEvent:
    event = read_json(item)
    event["time"] = datetime.fromisoformat(event["time"])
    return TaskEvent(**event)
