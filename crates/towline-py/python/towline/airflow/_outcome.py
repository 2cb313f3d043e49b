"""The part of a job's result that goes into Airflow's database, as a trigger's event or as an XCom."""

from dataclasses import asdict, replace

from .._values import Json, Result

LONGEST_LINE = 16 * 1024
STATUS_KEYS = ("name", "namespace", "state", "exitCode", "reason", "message", "hint")


def to_event(result: Result) -> Json:
    """Give the keywords for a `Result` that is small, however many tasks the job had."""
    status = {key: result.status[key] for key in STATUS_KEYS if key in result.status}
    return asdict(replace(result, status=status, last_lines=_last_line_if_short(result)))


def to_xcom(result: Result) -> Json:
    """Give the task's return value."""
    return {
        "name": result.name,
        "namespace": result.status.get("namespace"),
        "state": result.state,
        "exit_code": result.exit_code,
        "last_line": next(iter(_last_line_if_short(result)), None),
    }


def _last_line_if_short(result: Result) -> list[str]:
    # A part of a line could be taken for the whole.
    return [line for line in result.last_lines[-1:] if len(line) <= LONGEST_LINE]
