"""The native clients that calls share, and what becomes of them in a forked child."""

import functools
import logging
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from . import _native
from ._keywords import Location, check_keywords
from ._options import Place

T = TypeVar("T")
Keywords = dict[str, Any]

# -P keeps a folder named towline, in the working directory, from being taken for this package.
ITSELF = [sys.executable, "-P", "-m", "towline"]
PLACE = tuple(Place.__annotations__)

os.register_at_fork(before=_native.before_fork, after_in_parent=_native.after_fork, after_in_child=_native.after_fork)


class PerProcess(Generic[T]):
    """A native object, which a forked child makes again for itself."""

    def __init__(self, value: T, make: Callable[[], T]) -> None:
        self._current = (os.getpid(), value)
        self._make = make

    def get(self) -> T:
        """Give this process's own."""
        if self._current[0] != os.getpid():
            self._current = (os.getpid(), self._make())
        return self._current[1]


def _log(is_warning: bool, message: str) -> None:
    logging.getLogger("towline").log(logging.WARNING if is_warning else logging.INFO, "%s", message)


@functools.lru_cache(maxsize=16)
def _client(settings: tuple[tuple[str, str], ...], profiles: tuple[str, ...], _surroundings: object) -> _native.Client:
    return _native.Client(dict(settings), list(profiles), [*ITSELF, "supervise"], _log)


def split_place(options: Mapping[str, Any]) -> tuple[Keywords, Keywords]:
    """Tell the keywords that say where jobs go from the others."""
    place = {key: value for key, value in options.items() if key in PLACE}
    return place, {key: value for key, value in options.items() if key not in PLACE}


def connect(place: Mapping[str, Any]) -> _native.Client:
    """Give the client for these keywords. Calls that agree on them share connections and watches."""
    check_keywords(place, Location)
    given = {key: value for key, value in place.items() if value is not None}
    profiles = given.pop("profile", ())
    further = given.pop("settings", {})
    if given.pop("local", False):
        given["local"] = "true"
    settings = {key: str(value) for key, value in given.items()} | dict(further)
    surroundings = (os.getpid(), os.getcwd(), frozenset(os.environ.items()))
    return _client(tuple(settings.items()), (profiles,) if isinstance(profiles, str) else tuple(profiles), surroundings)
