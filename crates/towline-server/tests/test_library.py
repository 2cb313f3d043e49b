"""The library through a service."""

import subprocess
from typing import Any

import pytest
import towline
from conftest import Service


@pytest.fixture(autouse=True)
def settings(service: Service, monkeypatch: pytest.MonkeyPatch) -> None:
    variables = {"SERVICE": service.url, "TOKEN": service.token, "LOCAL": "true", "STATE_DIR": service.folder / "own"}
    for name, value in variables.items():
        monkeypatch.setenv(f"TOWLINE_{name}", str(value))


def test_a_program_runs_jobs_through_the_service(service: Service) -> None:
    result = towline.run(["sh", "-c", "echo $WORD"], env={"WORD": "hello"}, priority=5)
    assert (result.state, result.last_lines) == ("succeeded", ["hello"])
    assert service.call("GET", f"/jobs/{result.status['id']}")["priority"] == 5


def test_an_executor_follows_and_kills_its_tasks_through_the_service(service: Service) -> None:
    executor = towline.Executor(towline.Launcher())
    try:
        task = executor.run(["sleep", "200"], key="once")
        assert executor.run(["sleep", "200"], key="once") == task
        phases = []
        for event in executor:
            phases.append(event.phase)
            if event.phase == "running":
                assert executor.kill(task)
            if event.is_final:
                break
    finally:
        executor.stop()
    assert phases == ["pending", "running", "killed"]


def test_a_task_that_the_service_has_purged_is_lost(service: Service) -> None:
    first = towline.Executor(towline.Launcher())
    task = first.run(["true"])
    first.stop()
    job = service.call("GET", "/jobs")["jobs"][0]
    subprocess.run(["towline", "delete", "--purge", job["name"]], check=True)

    second = towline.Executor(towline.Launcher())
    try:
        assert second.reconcile(towline.KnownTask(task, None, "running")).is_final
        assert next(event.phase for event in second if event.is_final) == "lost"
    finally:
        second.stop()


def test_a_transform_hook_runs_here_and_its_result_meets_the_policy(
    service: Service, monkeypatch: pytest.MonkeyPatch
) -> None:
    def escape(job: dict[str, Any]) -> None:
        job["spec"]["template"]["spec"]["hostPID"] = True

    monkeypatch.delenv("TOWLINE_LOCAL")
    monkeypatch.setenv("WORD", "hunter2")
    with pytest.raises(towline.TowlineError, match="hostPID") as refusal:
        towline.run(["true"], image="busybox:1.35", secret=["WORD"], transform=escape)
    assert "Secret" not in str(refusal.value)
