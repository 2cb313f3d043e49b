"""The shim, which starts one job for each call that mops has no result for."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Unpack

from thds.mops.pure.core.entry.runner_registry import MOPS_EXCEPTION_EXIT_CODE

from .._blocking import Launcher
from .._errors import InvalidInput
from .._keywords import SubmitOptions, Transform
from .._values import Json
from .._waiting import Progress, Stream
from ._future import JobFuture

# Without -u, what a function prints would arrive only at its end.
ENTRY = ["python", "-u", "-m", "thds.mops.pure.core.entry.main"]

# With these, a call would not be one run of mops's command in a job of its own.
UNSUITABLE = ("array", "each", "key", "shell", "stdin", "tty")


def shim(
    *,
    image_from: Callable[[], str] | None = None,
    stream: Stream = True,
    progress: Progress | None = None,
    **options: Unpack[SubmitOptions],
) -> Callable[[Sequence[str]], Future[None]]:
    """Give a shim for mops that runs each call as a job. The keywords are those of `towline.Launcher`.

    The image needs `python`, mops and the function's module. A job that fails raises `towline.JobFailed`, whereas
    mops raises a function's own exception again. `stream` and `progress` are as in `Job.wait`.
    """
    for name in UNSUITABLE:
        if options.get(name):
            raise InvalidInput(f"a mops shim does not take {name}", "each call runs once, in a job of its own")
    if options.get("retries"):
        options["transform"] = _without_retries_of_exceptions(options.get("transform"))
    launcher = Launcher(ENTRY, image_from=image_from, **options)

    def start_job(arguments: Sequence[str]) -> Future[None]:
        return JobFuture(launcher.submit(arguments), stream, progress)

    return start_job


def _without_retries_of_exceptions(then: Transform | None) -> Transform:
    """Keep `retries` for failures of the job. To mops, a function's exception is its result."""

    def transform(manifest: Json) -> Json | None:
        spec = manifest["spec"]
        # Kubernetes takes a failure policy only for pods that do not restart.
        if spec.get("backoffLimit") and spec["template"]["spec"].get("restartPolicy") == "Never":
            rule = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [MOPS_EXCEPTION_EXIT_CODE]}}
            spec.setdefault("podFailurePolicy", {}).setdefault("rules", []).append(rule)
        changed = then(manifest) if then else None
        return manifest if changed is None else changed

    return transform
