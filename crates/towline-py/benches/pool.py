"""Measures `towline.Pool` beside Dask, Ray and a local `ProcessPoolExecutor`, each with two processes.

`scripts/bench pool` runs it. Dask and Ray each get one pod on test cluster 0, and are reached through
`kubectl port-forward`. The contenders take turns, and only one is up at a time, since idle ones use CPU too.
"""

import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import towline

ROOT = Path(__file__).resolve().parents[3]
PEERS = {"distributed": "distributed==2026.11.0", "ray-head": "ray[client]==2.61.0"}
IMAGE = f"python:{sys.version_info.major}.{sys.version_info.minor}"
ROUNDS = 3
ROUND_TRIPS = 300
CALLS = 5000

DASK = """
python3 -m dask scheduler --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 &
exec python3 -m dask worker tcp://127.0.0.1:8786 --host 127.0.0.1 --no-dashboard --nworkers 2 --nthreads 1
"""
# Ray stays on loopback, and reports nothing.
RAY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": uuid.uuid4().hex,
}
# Without this file Ray asks the clouds' metadata servers where it runs, even with its statistics off.
RAY = """
echo 'provider: {type: local}' >~/ray_bootstrap_config.yaml || exit
export LD_LIBRARY_PATH=/usr/local/lib
exec python3 -m ray.scripts.scripts start --head --block --num-cpus 2 --include-dashboard false \\
  --object-store-memory 200000000 --disable-usage-stats
"""


def increment(number: int) -> int:
    return number + 1


def identify(_: object) -> tuple[str, int]:
    time.sleep(0.05)
    return os.uname().nodename, os.getpid()


@dataclass
class Contender:
    """How to get the result of one call, and those of many in the way that its manual recommends."""

    one: Callable[[int], int]
    many: Callable[[range], list[int]]


def kubectl(*words: str, check: bool = True) -> str:
    command = ["kubectl", "-n", os.environ["TOWLINE_NAMESPACE"], *words]
    return subprocess.run(command, check=check, capture_output=True, text=True).stdout


def wait_until(holds: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 180
    while not (value := holds()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.3)
    return value


def install_peers() -> None:
    for name, requirement in PEERS.items():
        subprocess.run([ROOT / "scripts/python-image", "0", name, requirement], check=True)
    folder = ROOT / "target/pool-peers" / "+".join(PEERS.values())
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--target", folder, *PEERS.values()], check=True)
    sys.path.insert(0, str(folder))


def is_listening(pod: str, port: int) -> bool:
    if kubectl("get", "pod", pod, "-o", "jsonpath={.status.phase}") in ("Failed", "Succeeded"):
        raise RuntimeError(f"{pod} has ended:\n{kubectl('logs', pod)}")
    return f":{port} " in kubectl("exec", pod, "--", "netstat", "-ltn", check=False)


@contextmanager
def peer_pod(name: str, script: str, port: int, variables: dict[str, str]) -> Iterator[int]:
    """Run a peer, and give the local port that leads to it."""
    flags = [f"--env={key}={value}" for key, value in variables.items()]
    kubectl("run", name, f"--image={IMAGE}-{name}", "--restart=Never", *flags, "--command", "--", "sh", "-c", script)
    try:
        wait_until(lambda: is_listening(name, port))
        command = ["kubectl", "-n", os.environ["TOWLINE_NAMESPACE"], "port-forward", name, f":{port}"]
        with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as forward:
            try:
                yield int(wait_until(lambda: re.findall(r"127\.0\.0\.1:(\d+)", Path(log.name).read_text()))[0])
            finally:
                forward.terminate()
    finally:
        kubectl("delete", "pod", name, "--grace-period=1")


@contextmanager
def executor(start: Callable[[], Executor]) -> Iterator[Contender]:
    with start() as pool:
        wait_until(lambda: len(set(pool.map(identify, range(4)))) == 2)
        yield Contender(lambda n: pool.submit(increment, n).result(), lambda ns: list(pool.map(increment, ns)))
    wait_until(lambda: not kubectl("get", "pods", "--field-selector=status.phase=Running", "-o", "name"))


@contextmanager
def dask() -> Iterator[Contender]:
    from distributed import Client

    with peer_pod("distributed", DASK, 8786, {}) as port, Client(f"tcp://127.0.0.1:{port}") as client:
        client.wait_for_workers(2)
        yield Contender(
            lambda n: client.submit(increment, n, pure=False).result(),
            lambda ns: client.gather(client.map(increment, ns, pure=False)),
        )


@contextmanager
def ray() -> Iterator[Contender]:
    os.environ.update(RAY_VARIABLES)
    import ray

    with peer_pod("ray-head", RAY, 10001, RAY_VARIABLES) as port, ray.init(f"ray://127.0.0.1:{port}"):
        remote: Any = ray.remote(increment)
        yield Contender(lambda n: ray.get(remote.remote(n)), lambda ns: ray.get([remote.remote(n) for n in ns]))


CONTENDERS = {
    "`towline.Pool`, one pod": partial(executor, lambda: towline.Pool(slots=2, image=IMAGE)),
    "`towline.Pool`, two pods": partial(executor, lambda: towline.Pool(workers=2, image=IMAGE)),
    "Dask": dask,
    "Ray": ray,
    "`towline.Pool`, local": partial(executor, lambda: towline.Pool(workers=2, local=True)),
    "`ProcessPoolExecutor`": partial(executor, lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))),
}


def measure(contender: Contender) -> tuple[float, float]:
    """Give the median round trip in milliseconds, and the calls a second."""
    contender.many(range(200))
    trips = []
    for number in range(ROUND_TRIPS):
        started = time.perf_counter()
        assert contender.one(number) == number + 1
        trips.append(time.perf_counter() - started)
    started = time.perf_counter()
    results = contender.many(range(CALLS))
    rate = CALLS / (time.perf_counter() - started)
    assert results == list(range(1, CALLS + 1))
    return 1000 * statistics.median(trips), rate


def summary(values: list[float], digits: int) -> str:
    return f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f} to {max(values):,.{digits}f})"


def main() -> None:
    subprocess.run([ROOT / "scripts/python-image"], check=True)
    install_peers()
    trips, rates = defaultdict(list), defaultdict(list)
    namespace = f"bench-{uuid.uuid4().hex[:10]}"
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(HOME=home, KUBECONFIG=os.environ["TOWLINE_TEST_KUBECONFIG"], TOWLINE_NAMESPACE=namespace)
        kubectl("create", "namespace", namespace)
        try:
            wait_until(lambda: kubectl("get", "serviceaccounts", "-o", "name"))
            for name, start in list(CONTENDERS.items()) * ROUNDS:
                try:
                    with start() as contender:
                        trip, rate = measure(contender)
                except ConnectionAbortedError as error:
                    # Ray's server does not always accept a client, which need not cost the others' figures.
                    print(f"{name} did not start: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
                    continue
                print(f"{name}: {trip:.2f} ms, {rate:,.0f} a second", file=sys.stderr)
                trips[name].append(trip)
                rates[name].append(rate)
        finally:
            kubectl("delete", "namespace", namespace, "--wait=false")
    print(f"| two processes of | one call, in ms | {CALLS:,} calls, a second | rounds |\n|---|---|---|---|")
    for name in trips:
        print(f"| {name} | {summary(trips[name], 2)} | {summary(rates[name], 0)} | {len(trips[name])} |")


if __name__ == "__main__":
    main()
