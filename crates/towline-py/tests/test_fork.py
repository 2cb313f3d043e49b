import subprocess
import sys

PRELUDE = """
import multiprocessing, os, sys, threading, towline

def fork(work):
    if (child := os.fork()) == 0:
        work()
        sys.exit()
    return child

def join(child):
    assert os.waitpid(child, 0)[1] == 0
"""


def run_program(text):
    ended = subprocess.run([sys.executable, "-c", PRELUDE + text], capture_output=True, text=True, timeout=180)
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
    return ended.stdout.splitlines()


def test_a_child_uses_what_its_parent_has_used_and_the_parent_goes_on(ns):
    script = f"echo first; {ns.AWAIT_RELEASE}; echo last; {ns.AWAIT_RELEASE}"
    assert run_program(f"""
client, launcher = towline.Client(), towline.Launcher(["echo"])
job = client.submit([{script!r}], shell=True)
lines = job.lines()
print(next(lines).text, flush=True)

def child():
    launcher.run(["launched"], stream=True)
    print(len(client.list()), job.status()["state"], job.exec(["true"]).exit_code)
    try:
        next(lines)
    except RuntimeError as error:
        print(error)

join(fork(child))
job.exec(["sh", "-c", "touch /tmp/go"])
print(next(lines).text, flush=True)
job.cancel()
""") == [
        "first",
        "launched",
        "2 running 0",
        "this was opened before the process was forked; open another in the child",
        "last",
    ]


def test_children_that_are_forked_while_the_parent_works_all_reach_the_store(missing_ns):
    assert run_program("""
client, is_done = towline.Client(local=True), threading.Event()

def keep_busy():
    while not is_done.is_set():
        client.list(history=True)

def work(number):
    return client.run(["echo", str(number)], label={"from": "child"}).last_lines[0]

client.run(["true"])
threading.Thread(target=keep_busy).start()
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
    assert pool.map(work, range(12), chunksize=1) == [str(number) for number in range(12)]
is_done.set()
print(len(client.list(selector="from=child", state="succeeded")))
""") == ["12"]


def test_a_child_holds_its_own_lock_on_the_index(missing_ns):
    # Without one, whichever process closes the index would remove the log that the child still writes to.
    assert run_program("""
def child():
    towline.list(local=True)
    with open("/proc/locks") as locks:
        print(any(line.split()[1:5:3] == ["POSIX", str(os.getpid())] for line in locks))

towline.run(["true"], local=True)
join(fork(child))
""") == ["True"]
