"""How a pool starts and ends. These need no cluster."""

import concurrent.futures
import gc
import itertools
import os
import signal
import subprocess
import sys
import time

import pytest
from conftest import wait_until
from pool_calls import Gate, square

import towline
from towline._pool import sources


def is_gone(process_id):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


def start_program(text):
    program = f"import os, sys, time, towline\npool = towline.Pool(local=True)\n{text}"
    return subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_importing_towline_does_not_load_the_pool():
    program = "import sys, towline; assert 'cloudpickle' not in sys.modules; towline.Pool"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_leaving_the_block_waits_for_calls_and_leaves_no_process():
    with towline.Pool(workers=2, local=True) as pool:
        started = pool.submit(lambda: (os.getppid(), os.getpid(), subprocess.Popen(["sleep", "600"]).pid))
        futures = [pool.submit(time.sleep, 0.01) for _ in range(10)]
    assert all(future.done() and future.exception() is None for future in futures)
    wait_until(lambda: all(map(is_gone, started.result())))
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(square, 1)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.map(square, [1])
    pool.shutdown()


@pytest.mark.parametrize("cancel", [False, True])
def test_shutdown_without_waiting_lets_running_calls_finish(tmp_path, cancel):
    gate = Gate(tmp_path)
    pool = towline.Pool(local=True)
    running = pool.submit(gate.wait)
    waiting = [pool.submit(square, n) for n in range(20)]
    wait_until(gate.count)
    pool.shutdown(wait=False, cancel_futures=cancel)
    assert [future.cancelled() for future in waiting] == [cancel] * 20
    gate.open()
    pool.shutdown()
    assert running.result() is None
    assert not concurrent.futures.wait(waiting, timeout=0).not_done


def test_a_map_can_be_read_after_shutdown():
    with towline.Pool(local=True) as pool:
        of_range = pool.map(square, range(500))
        of_generator = pool.map(square, (n for n in range(500)))
        endless = pool.map(square, itertools.count())
        next(endless)
    assert list(of_range) == list(of_generator) == [n * n for n in range(500)]
    with pytest.raises(RuntimeError, match="shut down before map"):
        list(endless)


def test_a_pool_that_is_collected_finishes_its_calls_and_ends():
    future = towline.Pool(local=True).submit(os.getpid)
    results = towline.Pool(local=True).map(square, (n for n in range(100)))
    gc.collect()
    assert len(list(results)) == 100
    wait_until(lambda: is_gone(future.result()))


def test_a_callback_may_shut_the_pool_down():
    pool = towline.Pool(local=True)
    future = pool.submit(os.getpid)
    future.add_done_callback(lambda _: pool.shutdown())
    wait_until(lambda: is_gone(future.result()))


def test_functions_and_exceptions_of_the_main_script_travel():
    text = """
class Odd(Exception): pass
LIMIT = 3
def check(number): raise Odd(number + LIMIT)
try:
    pool.submit(check, 1).result()
except Odd as error:
    print(error)
"""
    with start_program(text) as program:
        assert program.communicate() == ("4\n", "")


def test_python_finishes_the_calls_before_it_exits():
    with start_program("def show(): print(os.getpid())\npool.submit(time.sleep, 0.1)\npool.submit(show)") as program:
        output, errors = program.communicate()
    assert (program.returncode, errors) == (0, "")
    assert is_gone(int(output))


HOLD = "pool.submit(lambda: (print(os.getpid()), time.sleep(600)))"


@pytest.mark.parametrize(
    ("text", "signal_number"),
    [
        (f"with pool: {HOLD}.result()", signal.SIGINT),
        (f"with pool: {HOLD}; {HOLD}", signal.SIGINT),
        (f"{HOLD}.result()", signal.SIGINT),
        (f"{HOLD}.result()", signal.SIGKILL),
    ],
    ids=["in the block", "in shutdown", "with no block", "killed"],
)
def test_a_program_that_is_stopped_leaves_no_call_running(text, signal_number):
    with start_program(f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{text}") as program:
        worker = int(program.stdout.readline())
        program.send_signal(signal_number)
        assert program.wait() == -signal_number
    wait_until(lambda: is_gone(worker))


def test_a_forked_child_neither_uses_nor_ends_the_pool():
    text = """
pool.submit(int).result()
if os.fork() == 0:
    try:
        pool.submit(int)
    except RuntimeError as error:
        sys.exit(print(error))
os.wait()
print(pool.submit(abs, -4).result())
"""
    with start_program(text) as program:
        assert program.communicate()[0].endswith("forked from its owner\n4\n")


def test_retries_repeat_a_call_whose_process_died_and_not_one_that_raised(tmp_path):
    with towline.Pool(local=True, retries=1) as pool:
        assert pool.submit(Gate(tmp_path).die_until, 2).result() == 2
        assert isinstance(pool.submit(Gate(tmp_path).die_until, 3).exception(), towline.TowlineError)
        gate = Gate(tmp_path)
        assert isinstance(pool.submit(lambda: (gate.enter(), 1 / 0)).exception(), ZeroDivisionError)
        assert gate.count() == 1


def test_a_failed_setup_breaks_the_pool_with_its_output():
    with towline.Pool(local=True, setup="echo no such package >&2; exit 3") as pool:
        with pytest.raises(concurrent.futures.BrokenExecutor, match="exit code 3\n  no such package"):
            pool.submit(int).result()
        with pytest.raises(towline.TowlineError, match="setup failed"):
            pool.submit(int)


def test_shutdown_does_not_wait_for_a_setup_that_no_call_needs(tmp_path):
    with towline.Pool(local=True, workdir=tmp_path, setup="echo $$ >id.new; mv id.new id; sleep 600") as pool:
        wait_until((tmp_path / "id").exists)
        assert pool.submit(int).cancel()
    assert is_gone(int((tmp_path / "id").read_text()))


def test_another_version_of_python_is_refused(monkeypatch):
    monkeypatch.setattr(sources, "PYTHON", "cpython 3.99")
    with towline.Pool(local=True) as pool:
        with pytest.raises(
            towline.TowlineError, match=r"image has Python 3\.\d+, but this program runs on Python 3.99"
        ):
            pool.submit(int).result()


def test_a_python_that_cannot_start_breaks_the_pool():
    with towline.Pool(local=True, env={"PYTHONHOME": "/absent"}) as pool:
        with pytest.raises(concurrent.futures.BrokenExecutor, match="cannot start: .* exited with code 1"):
            pool.submit(int).result()


def test_slots_follow_the_cpu_request():
    for options, size in [
        ({}, 1),
        ({"cpu": "2500m:4"}, 2),
        ({"workers": 2, "cpu": 0.5}, 2),
        ({"cpu": 4, "slots": 1}, 1),
    ]:
        with towline.Pool(local=True, **options) as pool:
            assert pool._max_workers == size


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("options", [{"array": "0-3"}, {"fetch": "out"}, {"tty": True}, {"workers": 0}, {"slots": 0}])
def test_options_that_make_no_sense_are_refused(options, local):
    with pytest.raises(towline.InvalidInput, match=next(iter(options))):
        towline.Pool(local=local, **options)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="max_workers"):
        towline.Pool(local=True, max_workers=2)
