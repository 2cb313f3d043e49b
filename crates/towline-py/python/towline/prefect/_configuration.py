"""The job variables of a work pool, and the options that they give to a flow run's job."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, get_type_hints

from prefect.utilities.dockerutils import get_prefect_image_name
from prefect.workers.base import BaseJobConfiguration, BaseVariables
from pydantic import Field, create_model

from .._async_client import Client
from .._connections import split_place
from .._options import SHAPES, Options
from ._credentials import split_credentials

# The keywords also take paths and timedeltas, but job variables are JSON.
JSON_TYPES = {"Text": str | int | float, "List": list[str] | dict[str, Any] | str, "Switch": bool, "Count": int}


def _field(name: str, hint: Any) -> tuple[Any, Any]:
    shape = SHAPES.get(name.removesuffix("_"))
    description = f"Towline's option `{name.removesuffix('_').replace('_', '-')}`."
    return JSON_TYPES[shape] | None if shape else hint, Field(default=None, description=description)


# `name` and `env` keep the meaning that they have for all of Prefect's workers, and the worker sets `key`.
OPTION_FIELDS = {
    name: _field(name, hint)
    for name, hint in get_type_hints(Options).items()
    if name not in (*BaseVariables.model_fields, "key")
}
FIELDS: dict[str, Any] = {
    **OPTION_FIELDS,
    "stream_output": (bool, Field(default=True, description="Whether the worker prints the job's output.")),
}


class Configuration(BaseJobConfiguration):
    """One flow run's job variables. `TowlineJobConfiguration` adds a field for each option."""

    stream_output: bool = True

    @classmethod
    def _base_environment(cls) -> dict[str, str]:
        inherited = super()._base_environment()
        # The pod does not have the worker's folders.
        inherited.pop("PREFECT_HOME", None)
        # A worker may share its settings with a server, and the database's password is among those.
        return {name: value for name, value in inherited.items() if not name.startswith("PREFECT_SERVER_")}

    def place(self) -> dict[str, Any]:
        """Give the keywords that say where the job goes."""
        return split_place(self._given())[0]

    def words(self) -> list[str]:
        """Give the job's command."""
        command = self.command or ""
        return [command] if self._given().get("shell") else shlex.split(command)

    def options(self, labels: Mapping[str, str], related: Mapping[str, object]) -> dict[str, Any]:
        """Give the job's keywords, with the worker's own labels and related resources added."""
        given = self._given()
        if not self._has_image():
            given["image"] = get_prefect_image_name()
        # Left to itself, an evicted pod would report a crash first, without knowing the reason.
        env = {"PREFECT_FLOW_RUN_EXECUTE_SIGTERM_BEHAVIOR": "relinquish", **self.env}
        from_cluster = [item.partition("=")[0] for item in _items(given.get("secret_env"))]
        plain, secret = split_credentials(env, from_cluster)
        valid_labels = {key: _label_value(value) for key, value in self.labels.items()}
        return {
            "prefix": self.name,
            **given,
            "env": plain,
            "secret": list(dict.fromkeys([*_items(given.get("secret")), *secret])),
            "label": [*_items(valid_labels), *_items(given.get("label")), *_items(labels)],
            "related": [*_items(given.get("related")), *_items(related)],
        }

    def _has_image(self) -> bool:
        if self._given().keys() & {"image", "from_", "filename"}:
            return True
        return any(setting["key"] == "image" and setting["value"] for setting in Client(**self.place()).settings())

    def _given(self) -> dict[str, Any]:
        return self.model_dump(include=set(OPTION_FIELDS), exclude_none=True)


def _items(value: Mapping[str, object] | list[str] | str | None) -> list[str]:
    if isinstance(value, Mapping):
        return [key if item is None else f"{key}={item}" for key, item in value.items()]
    return [value] if isinstance(value, str) else value or []


def _label_value(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text)[:63].strip("_.-")


TowlineJobConfiguration = create_model("TowlineJobConfiguration", __base__=Configuration, **FIELDS)
TowlineVariables = create_model("TowlineVariables", __base__=BaseVariables, **FIELDS)
