import asyncio
import contextlib
import io
import itertools
import json
import pickle
import subprocess
import sys

import pytest

import towline
import towline.aio


def texts(lines):
    return [line.text for line in lines]


def test_a_client_lists_reads_reruns_and_removes_the_jobs_of_its_own_namespace(ns, monkeypatch, tmp_path):
    monkeypatch.setenv("TOWLINE_NAMESPACE", "elsewhere")
    client = towline.Client(namespace=ns.name, settings={"label": "team=ml"})
    client.submit(["sh", "-c", "seq 3; mkdir out; echo kept >out/a"], name="done", fetch="out").wait()
    waits = client.submit(["sh", "-c", ns.AWAIT_RELEASE], name="waits", label={"step": "2"})

    assert [job.name for job in client.list(selector="team=ml")] == ["done", "waits"]
    assert [job.name for job in client.list(selector={"step": "2"})] == ["waits"]
    assert repr(client.list(state="succeeded")) == f"[<towline job {ns.name}/done, last seen succeeded>]"
    assert towline.list() == []
    assert texts(client.logs("done", tail=2)) == ["2", "3"]
    assert texts(towline.logs("done", namespace=ns.name)) == ["1", "2", "3"]
    assert texts(waits.logs()) == []

    client.cancel("waits")
    assert waits.wait(check=False).state == "cancelled"
    waits.delete(purge=True)
    again = client.get("done").rerun(force=True)
    assert (again.name != "done", again.last_lines) == (True, ["1", "2", "3"])

    for job in client.list():
        job.delete(purge=job.name != "done")
    assert client.list() == []
    assert [job.name for job in client.list(history=True)] == ["done"]
    assert texts(client.logs("done")) == ["1", "2", "3"]
    client.delete("done", purge=True)
    with pytest.raises(towline.JobNotFound):
        client.get("done")


def test_outputs_are_fetched_by_name(ns, tmp_path):
    submit = ["submit", "--name", "makes", "--fetch", "out", "--shell", "--", "mkdir -p out; echo made >out/a"]
    subprocess.run([sys.executable, "-m", "towline", *submit], check=True)
    towline.fetch("makes", tmp_path / "here")
    assert (tmp_path / "here/out/a").read_text() == "made\n"


def test_manifests_with_several_jobs_are_applied_and_the_rest_of_the_commands_answer(ns, tmp_path):
    client = towline.Client()
    [first], [second] = (client.dry_run(["echo", name], name=name) for name in ("first", "second"))
    (tmp_path / "both.json").write_text(json.dumps({"kind": "List", "items": [first, second]}))
    assert [job.wait().last_lines for job in client.apply(filename="both.json")] == [["first"], ["second"]]

    assert all(check["ok"] for check in client.doctor() if check["required"])
    assert {setting["key"]: setting.get("value") for setting in client.settings()}["namespace"] == ns.name
    assert client.prune(older_than=0, dry_run=True)["removed"] == 2

    assert client.run(["hostname"], warm=True).last_lines == [client.warm_pods()[0]["pod"]]
    with pytest.raises(towline.JobNotFound, match="no warm pod"):
        client.stop_warm_pods("other")
    client.stop_warm_pods()
    assert client.warm_pods() == []


@pytest.mark.parametrize("where", [{}, {"workers": 1}, {"local": True}], ids=str)
def test_each_takes_dicts_and_gives_a_result_for_each_task(ns, where):
    rows = [{"C": 1, "learning rate": 'a,"b"\n$c'}, {"C": 10, "layers": [1, 2]}]
    script = 'echo "$learning_rate|$layers"; exit $((C / 10 * 3))'
    result = towline.run([script], shell=True, each=rows, check=False, **where)
    outcomes = [(task.index, task.state, task.exit_code, task.reason) for task in result.tasks]
    assert outcomes == [(0, "succeeded", 0, None), (1, "failed", 3, "Error")]
    assert repr(result) == f"<towline result {result.name}: failed (Error), exit code 3, 1 of 2 tasks succeeded>"
    local = "local" in where
    assert texts(towline.logs(result.name, index=0, local=local)) == ['a,"b"', "$c|"]
    assert texts(towline.logs(result.name, index=1, local=local)) == ["|[1, 2]"]

    failed = towline.get(result.name, local=local).tasks()[1]
    assert (failed["columns"], failed["exitCode"]) == ({"C": "10", "learning_rate": "", "layers": "[1, 2]"}, 3)

    rerun = towline.rerun(result.name, ["echo $C"], failed=True, local=local, shell=True, parallel=1)
    assert ([task.index for task in rerun.tasks], rerun.last_lines) == ([1], ["10"])


def test_each_takes_strings_and_array_takes_ranges(ns):
    client = towline.Client(local=True)
    items = client.run(['echo "<$TOWLINE_ITEM>"'], shell=True, each=(item for item in ["", " a b "]), array="%1")
    assert items.last_lines == ["<>", "< a b >"]
    for indexes in (range(3), range(10, 0, -4), [7]):
        assert [task.index for task in client.run(["true"], array=indexes).tasks] == sorted(indexes)
    stopped = client.run(["false"], array="0-2%1", fail_fast=True, check=False)
    assert [task.state for task in stopped.tasks] == ["failed", "unfinished", "unfinished"]
    assert client.run(["true"]).tasks == []


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"each": []}, towline.InvalidInput, "no task"),
        ({"each": {"a": 1}}, TypeError, "list of dicts"),
        ({"each": [{"a": 1}, "b"]}, TypeError, "not both"),
        ({"each": [{"a b": 1, "a_b": 2}]}, towline.InvalidInput, "same variable"),
        ({"each": [{"TOWLINE_INDEX": 1}]}, towline.InvalidInput, "own variables"),
        ({"each": ["a\0b"]}, towline.InvalidInput, "NUL"),
        ({"each": itertools.count()}, towline.InvalidInput, "limit of 100000"),
        ({"array": range(0)}, towline.InvalidInput, "no index"),
        ({"array": range(-1, 2)}, towline.InvalidInput, "negative"),
        ({"array": range(10**12)}, towline.InvalidInput, "100000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_tasks_that_cannot_be_run_are_refused(missing_ns, options, error, cause):
    with pytest.raises(error, match=cause):
        towline.run(["true"], local=True, **options)


def test_mistakes_in_a_query_are_named(missing_ns):
    client = towline.Client(local=True)
    with pytest.raises(towline.InvalidInput, match="state.*running"):
        client.list(state="runing")
    with pytest.raises(towline.InvalidInput, match="since"):
        client.logs("any", since="soon")
    with pytest.raises(towline.InvalidInput, match="tail"):
        client.logs("any", tail=-1)
    with pytest.raises(TypeError, match="'selctor'"):
        client.list(selctor="a=b")
    with pytest.raises(TypeError, match="'tial'"):
        client.submit(["true"]).logs(tial=1)
    with pytest.raises(TypeError, match="'image'"):
        towline.Client(image="busybox")


def test_stream_gives_output_while_the_job_runs(ns):
    def release(line):
        seen.append(line.text)
        if line.text == "before":
            ns.release("talks")

    seen = []
    with pytest.raises(towline.JobFailed) as failure:
        towline.run([f"echo before; {ns.AWAIT_RELEASE}; seq 30; exit 4"], shell=True, name="talks", stream=release)
    assert seen == ["before", *map(str, range(1, 31))]
    assert (failure.value.exit_code, failure.value.last_lines) == (4, seen[-20:])


def test_stream_prints_bytes_or_else_text(missing_ns, capsysbinary):
    towline.run(["printf", r"\377\n"], local=True, array=[4], stream=True)
    assert capsysbinary.readouterr().out == b"[task 4] \xff\n"
    with contextlib.redirect_stdout(io.StringIO()) as notebook:
        towline.run(["printf", r"a\377\n"], local=True, stream=True)
    assert notebook.getvalue() == "a\ufffd\n"


def test_asyncio_has_the_same_and_blocking_calls_work_in_a_running_loop(missing_ns):
    async def main():
        client, seen = towline.aio.Client(local=True), []
        result = await client.run(["echo $TOWLINE_ITEM"], shell=True, each=["a"], name="one", stream=seen.append)
        assert (texts(seen), result.tasks[0].state) == (["a"], "succeeded")
        assert [line.text async for line in client.logs("one")] == ["a"]
        assert towline.run(["echo", "blocks"], local=True, name="two").last_lines == ["blocks"]
        await client.delete("one")
        [job] = await towline.aio.list(local=True)
        assert (await job.rerun()).last_lines == ["blocks"]

    asyncio.run(main())
    for blocking, asynchronous in [(towline.Client, towline.aio.Client), (towline.Job, towline.aio.Job)]:
        assert dir(blocking) == dir(asynchronous)
    assert {name for name in towline.__all__ if name.islower()} <= set(towline.aio.__all__)


def test_clients_and_jobs_can_be_pickled_and_show_no_token(missing_ns):
    client = towline.Client(local=True, settings={"token": "hidden"})
    job = pickle.loads(pickle.dumps(client)).submit(["echo", "hello"])
    assert pickle.loads(pickle.dumps(job)).wait().last_lines == ["hello"]
    assert repr(client) == "towline.Client(local=True)"


def test_importing_brings_in_no_scheduler_and_hides_no_builtin():
    script = """
import sys, towline
assert not {"airflow", "prefect", "thds", "asyncio", "cloudpickle"} & set(sys.modules)
from towline import *
assert list("a") == ["a"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_mypy_catches_a_misspelt_keyword(tmp_path):
    (tmp_path / "program.py").write_text("""\
import towline
towline.run(["true"], each=[{"C": 1}], array=range(3), stream=True).tasks[0].exit_code
towline.Client(namespace="ml").run(["true"], memroy="1Gi")
towline.list(selctor="team=ml")
""")
    found = subprocess.run(["mypy", "program.py"], cwd=tmp_path, capture_output=True, text=True).stdout
    errors = [line for line in found.splitlines() if ": error:" in line]
    assert len(errors) == 2 and '"memroy"' in errors[0] and '"selctor"' in errors[1], found
