import asyncio
import pickle
import signal
import subprocess
import sys
import threading

import pytest

import towline
import towline.aio
from towline import _native


def test_a_failure_raises_with_its_code_reason_and_last_lines(ns):
    states = []
    with pytest.raises(towline.JobFailed) as raised:
        towline.run(
            ["sh", "-c", "seq 30; echo $A; exit 7"], env={"A": "$$ b"}, cpu=0.1, deadline=600, progress=states.append
        )
    failure = pickle.loads(pickle.dumps(raised.value))
    assert (failure.exit_code, failure.reason) == (7, "Error")
    assert failure.last_lines == [*map(str, range(12, 31)), "$$ b"]
    assert (states[0]["state"], states[-1]["state"]) == ("pending", "failed")


def test_a_handle_streams_times_out_and_cancels(ns):
    job = towline.submit(["sh", "-c", r"printf 'a\n\377\n'; sleep 600"], name="held")
    lines = job.lines()
    assert [next(lines).data, next(lines).data] == [b"a", b"\xff"]
    with pytest.raises(TimeoutError):
        job.wait(timeout=0.2)
    del job, lines
    job = towline.find("held")
    assert job.status()["state"] == "running"
    job.cancel()
    assert job.wait(check=False).state == "cancelled"
    assert [event["type"] for event in job.events()][-2:] == ["towline.pod.killed", "towline.job.cancelled"]


def test_bad_input_is_refused_before_anything_is_created(ns):
    with pytest.raises(towline.InvalidInput, match="512Mi"):
        towline.run(["true"], memory="512m")
    with pytest.raises(TypeError, match="memroy"):
        towline.run(["true"], memroy="1Gi")
    with pytest.raises(TypeError, match="list of words"):
        towline.run("echo hello")
    with pytest.raises(towline.InvalidInput, match="ZeroDivisionError"):
        towline.run(["true"], transform=lambda job: 1 / 0)
    with pytest.raises(towline.JobNotFound):
        towline.find("absent")
    assert ns.get("jobs")["items"] == []


def test_the_keyword_arguments_mirror_the_flags():
    assert {name.removesuffix("_") for name in towline.JobOptions.__annotations__} == set(_native.option_shapes())


def test_the_transform_sees_the_finished_job_after_its_namespace_exists(missing_ns):
    def transform(job):
        missing_ns.kubectl("create", "configmap", "made", "--from-literal", "A=by the hook")
        job["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "made"}}]
        job["metadata"]["annotations"] = {}
        return job

    result = towline.run(["sh", "-c", "echo $A"], create_namespace=True, transform=transform)
    assert result.last_lines == ["by the hook"]
    assert "towline.dev/submission" in missing_ns.get("job", result.name)["metadata"]["annotations"]


def test_a_launcher_has_a_prefix_a_lazy_image_overrides_and_a_local_switch(ns):
    asked = []
    launcher = towline.Launcher(
        ["sh", "-c", 'echo "$0" $A $B ${TOWLINE_IMAGE#busybox:}'],
        image_from=lambda: asked.append("image") or "busybox:latest",
        env={"A": "fixed", "B": "fixed"},
        pull="IfNotPresent",
    )
    assert launcher.run(["here"], local=True).status["cluster"] == "local"
    assert asked == []
    assert launcher.run(["there"], env={"B": "own"}).last_lines == ["there fixed own latest"]
    options = {
        "dns_policy": "Default",
        "share_process_namespace": True,
        "container": "work",
        "restart_policy": "OnFailure",
    }
    [pod] = launcher.dry_run(["x"], pod=True, server=True, **options)
    spec = pod["spec"]
    assert [spec["dnsPolicy"], spec["shareProcessNamespace"], spec["containers"][0]["name"], spec["restartPolicy"]] == [
        *options.values()
    ]
    assert asked == ["image"]


def test_waiting_leaves_other_threads_free(ns):
    job = towline.submit(["sh", "-c", ns.AWAIT_RELEASE], name="waited")
    is_waiting = threading.Event()
    threading.Thread(target=lambda: is_waiting.wait() and ns.release("waited")).start()
    assert job.wait(progress=lambda status: is_waiting.set()).exit_code == 0


def test_ctrl_c_interrupts_a_wait_and_leaves_the_job(ns):
    code = "import towline; towline.run(['sleep', '600'], name='kept', progress=lambda status: print(flush=True))"
    waiting = subprocess.Popen(
        [sys.executable, "-c", code],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    waiting.stdout.readline()
    waiting.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in waiting.communicate(timeout=180)[1]
    assert ns.running_pod("kept")


def test_asyncio_runs_jobs_side_by_side_and_cancelling_leaves_them(ns):
    async def main():
        results = await asyncio.gather(*(towline.aio.run(["echo", str(number)]) for number in range(3)))
        assert [result.last_lines for result in results] == [["0"], ["1"], ["2"]]
        job = await towline.aio.submit(["sh", "-c", f"{ns.AWAIT_RELEASE}; echo late; exit 4"], name="kept")
        lines = job.lines()
        for waiting in (job.wait(), anext(lines)):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(waiting, 0.2)
        await asyncio.to_thread(ns.release, "kept")
        assert [line.text async for line in lines] == ["late"]
        with pytest.raises(towline.JobFailed, match="code 4"):
            await job.wait()
        executor = towline.aio.Executor(towline.aio.Launcher(local=True))
        await executor.run(["true"])
        assert [(await anext(aiter(executor))).phase for _ in range(3)] == ["pending", "running", "succeeded"]

    asyncio.run(main())


def test_the_wheel_installs_the_command(ns):
    command = f"{sys.prefix}/bin/towline"
    for flags in ([], ["--local"]):
        ended = subprocess.run([command, "run", *flags, "--", "sh", "-c", "echo hello; exit 7"], capture_output=True)
        assert (ended.stdout, ended.returncode) == (b"hello\n", 7)


def test_an_array_takes_files_in_and_out_and_is_counted(ns, tmp_path):
    (tmp_path / "seed").write_text("7")
    launcher = towline.Launcher(["sh", "-c"], send=tmp_path / "seed", hold=60)
    script = "echo hello; echo $TOWLINE_INDEX $(cat seed) >out; exit $TOWLINE_INDEX"
    job = launcher.submit([script], array="0-1", fetch=f"out:{tmp_path}/results")
    assert launcher.counters() == {"launched": 1, "unfinished": 1, "failed": 0}
    assert sorted(line.index for line in job.lines()) == [0, 1]
    assert job.wait(check=False).status["failedIndexes"] == [1]
    assert (tmp_path / "results/1/out").read_text() == "1 7\n"
    assert launcher.counters() == {"launched": 1, "unfinished": 0, "failed": 1}

    subprocess.run(["towline", "submit", "--name", "kept", "--fetch", "out", "--", "touch", "out"], check=True)
    assert towline.find("kept").fetch(tmp_path / "later") == [tmp_path / "later/out"]


@pytest.mark.parametrize("mistake", [{"timeout": "soon"}, {"timeout": -1}, {"sink": "-"}, {"retries": -1}])
def test_a_mistake_in_how_to_wait_starts_no_job(ns, mistake):
    with pytest.raises(towline.InvalidInput, match=next(iter(mistake))):
        towline.run(["true"], name="unborn", **mistake)
    with pytest.raises(towline.JobNotFound):
        towline.find("unborn")


def test_a_launcher_waits_as_a_job_does(ns, tmp_path):
    launcher = towline.Launcher(["sh", "-c"], local=True)
    assert launcher.run(["exit 3"], timeout="5m", check=False, sink=tmp_path / "events").exit_code == 3
    assert "towline.job.failed" in (tmp_path / "events").read_text()
