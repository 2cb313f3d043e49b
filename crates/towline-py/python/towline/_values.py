"""What the package's calls give back."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

Json = dict[str, Any]
Phase = Literal["pending", "running", "succeeded", "failed", "killed", "lost"]


@dataclass(frozen=True)
class Result:
    """How a job ended. `status` is what `towline show -o json` prints."""

    name: str
    state: str
    exit_code: int
    reason: str | None
    last_lines: list[str]
    status: Json = field(repr=False)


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


def read_line(item: str) -> Line:
    text, raw, time, pod, container, attempt, index = json.loads(item)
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
