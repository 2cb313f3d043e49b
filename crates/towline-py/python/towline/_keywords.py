"""The keywords of a client's calls, typed so that editors complete them."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict

from ._errors import InvalidInput
from ._options import Duration, Options, Place, duration_text
from ._values import Json
from ._waiting import Progress, Sinks, Stream

Transform = Callable[[Json], Json | None]
State = Literal["queued", "pending", "running", "succeeded", "failed", "cancelled", "lost"]


class Location(Place, total=False):
    """Where jobs are. `local` is for this machine."""

    local: bool


class SubmitOptions(Options, total=False):
    """What `submit` takes."""

    transform: Transform | None
    local: bool


class RunOptions(SubmitOptions, total=False):
    """What `run` takes."""

    timeout: Duration | None
    progress: Progress | None
    check: bool
    sink: Sinks
    stream: Stream


class ListOptions(Location, total=False):
    """Which jobs to list, as the flags of `towline list` say it. `selector` may also be a dict of labels."""

    selector: str | Mapping[str, str]
    state: State | Iterable[State]
    all_namespaces: bool
    all_clusters: bool
    history: bool


class LineOptions(TypedDict, total=False):
    """Which lines to give, as the flags of `towline logs` say it."""

    follow: bool
    tail: int | None
    since: Duration | None
    container: str | None
    attempt: int | None
    index: int | None


class LogOptions(LineOptions, Location, total=False):
    """Which lines to give, and where their job is."""


def check_keywords(given: Iterable[str], known: type) -> None:
    """Refuse any keyword that the typed dict `known` does not have."""
    for keyword in given:
        if keyword not in known.__annotations__:
            raise TypeError(f"unexpected keyword argument {keyword!r}")


def take_list_query(options: dict[str, Any]) -> str:
    """Remove the keywords that choose jobs, and write them for the Rust library."""
    selector, states = options.pop("selector", ""), options.pop("state", ())
    if isinstance(selector, Mapping):
        selector = ",".join(f"{key}={value}" for key, value in selector.items())
    switches = {name: bool(options.pop(name, False)) for name in ("all_namespaces", "all_clusters", "history")}
    return json.dumps({"selector": selector, "states": [states] if isinstance(states, str) else [*states], **switches})


def take_line_query(options: dict[str, Any]) -> str:
    """Remove the keywords that choose lines, and write them for the Rust library."""
    query = {name: options.pop(name, None) for name in LineOptions.__annotations__}
    for name, lowest in (("tail", 0), ("attempt", 1), ("index", 0)):
        if query[name] is not None and query[name] < lowest:
            raise InvalidInput(f"{name} cannot be less than {lowest}")
    since = None if query["since"] is None else duration_text(query["since"])
    return json.dumps(query | {"follow": bool(query["follow"]), "since": since})
