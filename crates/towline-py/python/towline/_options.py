"""Keyword arguments, which mirror the command's flags."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict

from . import _native
from ._errors import InvalidInput
from ._tasks import Indexes, Items, indexes_text, table_of

Text = str | float | timedelta | os.PathLike[str]
Many = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | Mapping[str, Any]
Duration = str | float | timedelta
Command = Sequence[str | os.PathLike[str]]

SHAPES = _native.option_shapes()
DURATIONS = {"deadline", "start_timeout", "grace", "ttl", "task_deadline", "hold", "keep_failed", "sync", "idle"}


class JobOptions(TypedDict, total=False):
    """The job options, as the reference lists them. A flag of the form K=V also takes a dict."""

    image: Text | None
    registry: Text | None
    pull: Text | None
    keep_entrypoint: bool | None
    shell: bool | None
    workdir: Text | None
    setup: Text | None
    pod: bool | None
    container: Text | None
    stdin: bool | None
    tty: bool | None
    port: int | str | Sequence[int | str] | None
    keep_failed: Text | None
    agent: Text | None
    name: Text | None
    prefix: Text | None
    key: Text | None
    if_exists: Text | None
    label: Many | None
    annotation: Many | None
    env: Many | None
    env_file: Many | None
    env_from: Many | None
    secret_env: Many | None
    secret: Many | None
    cpu: Text | None
    memory: Text | None
    disk: Text | None
    gpu: int | None
    shm_size: Text | None
    node_selector: Many | None
    affinity: Many | None
    tolerate: Many | None
    spot: bool | None
    priority_class: Text | None
    priority: int | None
    kueue: Text | None
    service_account: Text | None
    restricted: bool | None
    cap_add: Many | None
    cap_drop: Many | None
    user: Text | None
    fs_group: int | None
    volume: Many | None
    pull_secret: Many | None
    retries: int | None
    survive_disruptions: bool | None
    deadline: Text | None
    start_timeout: Text | None
    grace: Text | None
    ttl: Text | None
    on_interrupt: Text | None
    sidecars: Text | None
    create_namespace: bool | None
    array: Text | Indexes | None
    each: Text | Items | None
    parallel: int | None
    task_deadline: Text | None
    fail_fast: bool | None
    log_fraction: Text | None
    warm: bool | None
    workers: int | None
    slots: int | None
    idle: Text | None
    send: Many | None
    fetch: Many | None
    hold: Text | None
    sync: Text | None
    force: bool | None
    restart_policy: Text | None
    dns_policy: Text | None
    share_process_namespace: bool | None
    related: Many | None
    filename: Many | None
    from_: Text | None
    set: Many | None
    patch: Many | None
    failed: bool | None


class Place(TypedDict, total=False):
    """Where jobs go. `settings` takes any other setting."""

    namespace: str | None
    cluster: str | None
    context: str | None
    kubeconfig: str | os.PathLike[str] | None
    service: str | None
    profile: str | Sequence[str] | None
    settings: Mapping[str, str] | None


class Options(JobOptions, Place, total=False):
    """The job options, and where the job goes."""


def to_spec(command: Command, options: Mapping[str, Any]) -> str:
    """Describe a job to the Rust library."""
    if isinstance(command, str | bytes):
        raise TypeError("the command is a list of words; for one shell string, pass [text] and shell=True")
    spec: dict[str, Any] = {"command": [os.fspath(word) for word in command]}
    for keyword, value in options.items():
        name = keyword.removesuffix("_")
        if name not in SHAPES:
            raise TypeError(f"unexpected keyword argument {keyword!r}")
        if value is not None:
            spec[name.replace("_", "-")] = _convert(name, value)
    return json.dumps(spec)


def duration_text(value: Duration) -> str:
    """Write a duration as the command's flags take it."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    return f"{seconds:.3f}s" if isinstance(seconds, int | float) else str(value)


def _convert(name: str, value: Any) -> Any:
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    if name == "array" and is_collection:
        return indexes_text(value)
    if name == "each" and is_collection:
        return table_of(value)
    if SHAPES[name] == "Text":
        return duration_text(value) if name in DURATIONS else str(value)
    if SHAPES[name] != "List":
        if not isinstance(value, int):
            raise TypeError(f"{name} takes {'True or False' if SHAPES[name] == 'Switch' else 'a whole number'}")
        if value < 0:
            raise InvalidInput(f"{name} cannot be negative")
        return value
    if name == "port":
        return [str(port) for port in ([value] if isinstance(value, int | str) else value)]
    if isinstance(value, Mapping):
        for key in value:
            if "=" in key:
                raise ValueError(f"{name}: the key {key!r} has an equals sign")
        return [key if item is None else f"{key}={item}" for key, item in value.items()]
    return [os.fspath(item) for item in ([value] if isinstance(value, str | os.PathLike) else value)]
