"""Python's values for `array` and `each`, as the Rust library takes them."""

import json
import operator
import os
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from ._errors import InvalidInput

Indexes = Iterable[int]
Items = Iterable[Mapping[str, Any]] | Iterable[str | float | os.PathLike[str]]

# One more than the library takes, so that it refuses an endless input.
MOST_ITEMS = 100_001


def indexes_text(indexes: Indexes) -> str:
    """Write indexes as `--array` takes them."""
    numbers = sorted({operator.index(index) for index in islice(indexes, MOST_ITEMS)})
    if not numbers:
        raise InvalidInput("array has no index")
    if numbers[0] < 0:
        raise InvalidInput("array cannot have a negative index")
    is_unbroken = numbers[-1] - numbers[0] + 1 == len(numbers)
    return f"{numbers[0]}-{numbers[-1]}" if is_unbroken else ",".join(map(str, numbers))


def table_of(items: Items) -> dict[str, Any]:
    """Make a row of each item."""
    # Iterating over these would give their keys, and so run the wrong tasks.
    if isinstance(items, Mapping | bytes) or hasattr(items, "columns"):
        raise TypeError('each takes a list of dicts or of strings; for a data frame, pass frame.to_dict("records")')
    given: list[Any] = list(islice(items, MOST_ITEMS))
    rows = [item for item in given if isinstance(item, Mapping)]
    if not rows:
        return {"names": ["TOWLINE_ITEM"], "rows": [[_value_text(item)] for item in given]}
    if len(rows) < len(given):
        raise TypeError("each takes either dicts or strings, not both")
    names = list(dict.fromkeys(name for row in rows for name in row))
    return {"names": list(map(str, names)), "rows": [[_value_text(row.get(name)) for name in names] for row in rows]}


def _value_text(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, default=str)
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    return "" if value is None else str(value)
