"""Keeps Prefect's credentials out of a job's plain variables, which anyone who may read Jobs can see."""

import os
from collections.abc import Collection, Mapping

from prefect.settings import get_current_settings

from .._errors import InvalidInput

CREDENTIALS = ("PREFECT_API_KEY", "PREFECT_API_AUTH_STRING", "PREFECT_CLIENT_CUSTOM_HEADERS")


def export_credentials() -> None:
    """Put those of Prefect's profile in the environment, where the `secret` option and the event sink read them."""
    settings = get_current_settings().to_environment_variables(exclude_unset=True)
    os.environ.update({name: settings[name] for name in CREDENTIALS if name in settings})


def split_credentials(env: Mapping[str, str | None], from_cluster: Collection[str]) -> tuple[list[str], list[str]]:
    """Give the options `env` and `secret` for these variables. Secrets in the cluster set those in `from_cluster`."""
    plain, secret = [], []
    for name, value in env.items():
        if name in from_cluster:
            continue
        if name not in CREDENTIALS:
            plain.append(f"{name}={value}")
        elif value == os.environ.get(name):
            secret.append(name)
        else:
            raise InvalidInput(
                f"the job variable env sets {name}, which anyone who may read Jobs could see",
                f"leave it out to use the worker's own, or set secret_env to {name}=SECRET/KEY",
            )
    return plain, secret
