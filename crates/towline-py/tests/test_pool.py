"""What a pool does with its calls. Each test runs against a local pool and one in a pod, both of two processes."""

import asyncio
import concurrent.futures
import dataclasses
import functools
import gc
import hashlib
import importlib
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from contextlib import contextmanager

import dask
import pytest
from conftest import wait_until
from pool_calls import IMAGE, Gate, Refused, Unloadable, perform, square, throw

import towline


@pytest.fixture(scope="module", params=["local", "cluster"])
def pool(request, tmp_path_factory):
    if request.param == "local":
        place = {"local": True, "workdir": tmp_path_factory.mktemp("pool")}
    else:
        request.getfixturevalue("module_ns")
        place = {"image": f"{IMAGE}-dask", "workdir": "/tmp"}
    with towline.Pool(slots=2, env={"MODE": "fast"}, setup="echo $MODE >>prepared", **place) as pool:
        yield pool


@contextmanager
def occupied(pool):
    """Keep both processes busy. No call can open their gate then, so a command does."""
    gate = Gate(".")
    held = [pool.submit(gate.wait) for _ in range(2)]
    try:
        wait_until(lambda: all(future.running() for future in held))
        yield held
    finally:
        command = ["sh", "-c", f"mkdir -p {gate.folder}; touch {gate.folder}/open"]
        if job := getattr(pool._workers, "job", None):
            job.exec(command, index=0)
        else:
            subprocess.run(command, cwd=pool._workers._folder, check=True)
        concurrent.futures.wait(held)


def test_a_call_gets_its_arguments_and_keywords(pool):
    assert isinstance(pool, concurrent.futures.Executor)
    assert pool.submit(pow, 2, 8).result() == 256
    assert pool.submit(lambda *a, **k: (a, k), 1, self=2, fn=3).result() == ((1,), {"self": 2, "fn": 3})
    with pytest.raises(TypeError):
        pool.submit(fn=square)


def test_closures_and_local_classes_travel(pool):
    @dataclasses.dataclass
    class Point:
        x: int

    offset = 5
    assert pool.submit(lambda point: Point(point.x + offset), Point(1)).result() == Point(6)
    assert pool.submit(lambda: lambda: offset).result()() == 5


def test_setup_has_run_once_and_env_is_set(pool):
    assert pool.submit(lambda: (open("prepared").read(), os.environ["MODE"])).result() == ("fast\n", "fast")


def test_calls_run_at_once_in_processes_of_their_own(pool):
    gate = Gate(".")
    futures = [pool.submit(gate.meet) for _ in range(2)]
    assert len({future.result() for future in futures}) == 2


def test_a_call_has_the_main_thread_and_an_empty_stdin(pool):
    assert pool.submit(lambda: (threading.current_thread().name, sys.stdin.read())).result() == ("MainThread", "")


def test_the_callers_modules_are_sent_and_win_over_the_images(pool, tmp_path, monkeypatch):
    name = f"own_{time.time_ns()}"
    (tmp_path / name / "plain").mkdir(parents=True)
    (tmp_path / name / "__init__.py").write_text("def late():\n    from .plain import deep\n    return deep.WORD\n")
    (tmp_path / name / "plain" / "deep.py").write_bytes(b"# coding: latin-1\nWORD = 'caf\xe9'\n")
    (tmp_path / f"{name}_both.py").write_text("PLACE = 'caller'")
    monkeypatch.syspath_prepend(tmp_path)

    def import_shadowed():
        with open(f"{name}_both.py", "w") as file:
            file.write("PLACE = 'image'")
        importlib.invalidate_caches()
        return importlib.import_module(f"{name}_both").PLACE

    assert pool.submit(importlib.import_module(name).late).result() == "café"
    assert pool.submit(import_shadowed).result() == "caller"
    assert f"{name}.plain" not in sys.modules


def test_a_missing_module_is_named_with_a_remedy(pool):
    with pytest.raises(ModuleNotFoundError, match="'not_installed'.*setup=") as caught:
        pool.submit(importlib.import_module, "not_installed").result()
    assert caught.value.name == "not_installed"


def test_an_exception_keeps_its_type_and_has_the_remote_traceback(pool):
    error = pool.submit(throw, FileNotFoundError, 2, "gone", "a.txt").exception()
    assert (type(error), error.errno, error.filename) == (FileNotFoundError, 2, "a.txt")
    assert "in throw\n    raise error_class(" in str(error.__cause__)
    assert pool.submit(sys.exit, 3).exception().code == 3


def test_an_exception_that_pickle_cannot_rebuild_keeps_its_type(pool):
    error = pool.submit(throw, Refused, 403, by="ana").exception()
    assert (type(error), str(error), error.code) == (Refused, "ana refused with 403", 403)
    error = pool.submit(lambda: throw(ValueError, "held", threading.Lock())).exception()
    assert (type(error), error.args[0]) == (ValueError, "held")


def test_an_exception_of_a_class_that_only_the_worker_has_is_described(pool):
    def fail():
        with open("only_there.py", "w") as file:
            file.write("class Odd(Exception): pass")
        importlib.invalidate_caches()
        raise importlib.import_module("only_there").Odd("strange")

    with pytest.raises(towline.TowlineError, match="raised Odd") as caught:
        pool.submit(fail).result()
    assert "strange" in str(caught.value.__cause__)


def test_what_cannot_be_pickled_fails_only_its_call(pool):
    futures = [
        pool.submit(id, threading.Lock()),
        pool.submit(lambda: threading.Lock()),
        pool.submit(id, Unloadable()),
        pool.submit(Unloadable),
    ]
    assert [type(future.exception()) for future in futures] == [TypeError, TypeError, ValueError, ValueError]
    assert pool.submit(square, 3).result() == 9


def test_output_arrives_before_the_result(pool, capsys):
    def talk():
        print("héllo")
        print("aside", file=sys.stderr)
        subprocess.run("echo child; echo complaint >&2", shell=True)
        print("x" * 300_000, end="")

    pool.submit(talk).result()
    assert capsys.readouterr() == ("héllo\nchild\n" + "x" * 300_000, "aside\ncomplaint\n")


def test_a_process_that_dies_fails_only_its_call(pool, capsys):
    def crash():
        print("last words")
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(towline.TowlineError, match="killed by SIGKILL"):
        pool.submit(crash).result()
    assert capsys.readouterr().out == "last words\n"

    futures = [pool.submit(lambda n: os._exit(7) if n == 700 else n, n) for n in range(2000)]
    assert "exited with code 7" in str(futures.pop(700).exception())
    assert [future.result() for future in futures] == [n for n in range(2000) if n != 700]


def test_a_call_may_use_processes_of_its_own(pool):
    def fan_out():
        import multiprocessing

        with multiprocessing.get_context("fork").Pool(1) as inner:
            return inner.map(square, range(3))

    assert pool.submit(fan_out).result() == [0, 1, 4]


def test_arguments_and_results_of_100_megabytes(pool):
    data = os.urandom(1000) * 100_000
    result = pool.submit(lambda data: data[::-1], data).result()
    assert hashlib.sha1(result).digest() == hashlib.sha1(data[::-1]).digest()


def test_waiting_calls_can_be_cancelled_and_running_ones_cannot(pool):
    with occupied(pool) as held:
        waiting = [pool.submit(square, n) for n in range(50)]
        with pytest.raises(TimeoutError):
            waiting[0].result(timeout=0.05)
        assert not held[0].cancel()
        assert all(future.cancel() for future in waiting[1:])
    assert waiting[0].result() == 0
    assert not concurrent.futures.wait(waiting).not_done


def test_long_calls_among_short_ones_do_not_wait_for_each_other(pool):
    gate = Gate(".")
    actions = [int] * 1000 + [gate.meet] * 2 + [int] * 1000
    futures = [pool.submit(perform, action) for action in actions]
    assert len({future.result() for future in futures} - {0}) == 2


def test_wait_as_completed_and_callbacks(pool):
    futures = [pool.submit(square, n) for n in range(10)]
    assert {future.result() for future in concurrent.futures.as_completed(futures)} == set(map(square, range(10)))
    chained = concurrent.futures.Future()
    pool.submit(square, 2).add_done_callback(lambda done: chained.set_result(pool.submit(square, done.result())))
    assert chained.result().result() == 16


def test_many_threads_may_submit(pool):
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda n: pool.submit(abs, -n).result(), range(400))) == list(range(400))


def test_the_pool_keeps_no_argument_or_result(pool):
    argument = Gate(".")
    result = pool.submit(lambda same: same, argument).result()
    references = [weakref.ref(argument), weakref.ref(result)]
    del argument, result
    wait_until(lambda: gc.collect() >= 0 and not any(reference() for reference in references))


@pytest.mark.parametrize("chunksize", [1, 7, 5000])
def test_map_keeps_the_order_and_ends_with_the_shortest_input(pool, chunksize):
    assert list(pool.map(pow, range(1000), itertools.repeat(2), chunksize=chunksize)) == [n * n for n in range(1000)]
    assert list(pool.map(square, [], chunksize=chunksize)) == []


def test_map_raises_at_the_call_that_failed(pool):
    results = pool.map(divmod, [1, 1, 1], [1, 0, 1])
    assert next(results) == (1, 0)
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert list(results) == []
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(pool.map(throw, [StopIteration]))
    with pytest.raises(ValueError, match="chunksize"):
        pool.map(square, [1], chunksize=0)


def test_map_reads_an_endless_input_a_window_ahead(pool):
    numbers = itertools.count()
    results = pool.map(square, numbers)
    assert sum(itertools.islice(results, 5000)) == sum(map(square, range(5000)))
    results.close()
    assert next(numbers) < 7000

    numbers = itertools.count()
    pool.map(square, numbers, buffersize=3).close()
    assert next(numbers) == 3


def test_map_starts_without_being_read(pool):
    gate = Gate(".")
    pool.map(perform, [gate.enter] * 10)
    wait_until(lambda: pool.submit(gate.count).result() == 10)


def test_a_map_that_times_out_or_is_closed_cancels_the_rest(pool):
    gate = Gate(".")
    with occupied(pool):
        with pytest.raises(TimeoutError):
            next(pool.map(Gate.enter, [gate] * 100, timeout=0.05))
        pool.map(Gate.enter, [gate] * 100).close()
    assert pool.submit(gate.count).result() == 0


def test_asyncio_runs_calls_in_it(pool):
    async def main():
        run = functools.partial(asyncio.get_running_loop().run_in_executor, pool)
        return await asyncio.gather(*(run(square, n) for n in range(5)))

    assert asyncio.run(main()) == [0, 1, 4, 9, 16]


def test_dask_computes_with_it(pool):
    total = dask.delayed(sum)([dask.delayed(square)(n) for n in range(20)])
    assert total.compute(scheduler=pool) == sum(map(square, range(20)))
    assert pool._max_workers == 2
