import hashlib
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import CancelledError
from pathlib import Path

import mops_calls
import pytest
from thds.mops import pure
from thds.mops.pure.core import file_blob_store
from thds.mops.pure.tools.console import blob_sink, writer

import towline

REPOSITORY = Path(__file__).parents[5]
NOT_IN_IMAGE = ("#", "cloudpickle=", "iniconfig=", "pluggy=", "pygments=", "pytest")


@pytest.fixture(scope="session")
def image():
    pins = (REPOSITORY / "scripts/schedulers/mops.txt").read_text().splitlines()
    # A pod imports few of the modules, so compiling them all would take longer than it saves.
    packages = ["--no-deps", "--no-compile", *(pin for pin in pins if not pin.startswith(NOT_IN_IMAGE))]
    name = "mops-" + hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    cluster = Path(os.environ["TOWLINE_TEST_KUBECONFIG"]).parent.name.removeprefix("k8s-")
    # The script needs pip, which this environment does not have.
    environment = os.environ | {"PATH": f"{sys.base_prefix}/bin:{os.environ['PATH']}"}
    script = REPOSITORY / "scripts/python-image"
    subprocess.run([script, cluster, name, *packages], check=True, env=environment)
    return f"python:{sys.version_info.major}.{sys.version_info.minor}-{name}"


@pytest.fixture
def use_shim(image, ns, tmp_path):
    """Gives a function that sends the calls of `mops_calls` to the cluster, whose node is this machine."""
    store = tmp_path / "store"
    store.mkdir()
    file_blob_store.MOPS_ROOT.set_global(store)
    # These two turn off mops's record of events.
    blob_sink.CONSOLE_REMOTE_EVENTS.set_global(False)
    writer.CONSOLE_EVENTS_DIR.set_global(Path())
    pure.magic.blob_root(f"file://{store}", mops_calls)
    pure.magic.pipeline_id("test", mops_calls)
    fixed = {
        "image": image,
        "volume": f"host/{store}:{store}",
        "send": f"{mops_calls.__file__}:/code/mops_calls.py",
        "env": {"PYTHONPATH": "/code"},
    }
    return lambda **options: pure.magic.shim(towline.mops.shim(**fixed | options), mops_calls)


def job_names(ns):
    return [job["metadata"]["name"] for job in ns.get("jobs")["items"]]


def wait_for_line(ns, lines, text):
    return ns.wait_until(lambda: [line for line in lines if line.text == text])[0]


def evict(ns, pod):
    eviction = Path("eviction.json")
    eviction.write_text(json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}))
    ns.kubectl("create", "--raw", f"/api/v1/namespaces/{ns.name}/pods/{pod}/eviction", "-f", eviction)


def release(ns, pod):
    # The pod may end before kubectl has its answer.
    ns.kubectl("exec", pod, "--", "touch", "/tmp/go", check=False)


def test_a_call_runs_in_a_pod_and_its_repeat_starts_no_job(use_shim, ns, capfd):
    use_shim()
    result = mops_calls.square(7)
    [job] = job_names(ns)
    assert result["square"] == 49
    assert result["host"].startswith(job)
    assert not result["has_towline"]
    assert f"[{job}] squaring 7\n" in capfd.readouterr().out

    assert mops_calls.square(7) == result
    assert job_names(ns) == [job]


@pytest.mark.slow
@pytest.mark.parametrize("retries", [0, 2])
def test_an_exception_comes_back_and_is_not_retried(use_shim, ns, retries):
    use_shim(retries=retries)
    with pytest.raises(KeyError, match="colour") as raised:
        mops_calls.look_up("colour")
    assert raised.traceback[-1].name == "look_up"
    assert len(ns.get("pods")["items"]) == 1


@pytest.mark.slow
def test_running_out_of_memory_raises_with_the_reason(use_shim):
    use_shim(memory="256Mi")
    with pytest.raises(towline.JobFailed) as raised:
        mops_calls.fill_memory()
    assert raised.value.reason == "OutOfMemory"


@pytest.mark.slow
def test_a_missing_image_raises_and_the_call_can_be_made_again(use_shim):
    use_shim(image="missing:1")
    with pytest.raises(towline.JobFailed, match="missing:1"):
        mops_calls.square(2)
    use_shim()
    assert mops_calls.square(2)["square"] == 4


@pytest.mark.slow
def test_an_evicted_pod_that_exits_zero_raises_with_the_reason(use_shim, ns):
    lines = []
    use_shim(stream=lines.append)
    future = mops_calls.hold.submit(1)
    evict(ns, wait_for_line(ns, lines, "holding 1").pod)
    with pytest.raises(towline.JobFailed) as raised:
        future.result()
    assert raised.value.reason == "Evicted"


@pytest.mark.slow
def test_calls_run_at_once(use_shim, ns):
    lines = []
    use_shim(stream=lines.append)
    futures = [mops_calls.hold.submit(number) for number in range(4)]
    pods = [wait_for_line(ns, lines, f"holding {number}").pod for number in range(4)]
    for pod in pods:
        release(ns, pod)
    assert [future.result() for future in futures] == [0, 1, 2, 3]


@pytest.mark.slow
def test_cancelling_a_future_ends_its_job(use_shim, ns):
    lines = []
    use_shim(stream=lines.append)
    future = mops_calls.hold.submit(1)
    wait_for_line(ns, lines, "holding 1")
    assert future.running()
    assert future.cancel()
    with pytest.raises(CancelledError):
        future.result()
    assert not ns.get("pods")["items"]


@pytest.mark.slow
def test_another_process_can_wait_for_a_future(use_shim):
    use_shim()
    future = mops_calls.square.submit(3)
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).result()['square'])"
    other = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(future), stdout=subprocess.PIPE)
    assert b"9" in other.stdout.splitlines()
    assert future.result()["square"] == 9


@pytest.mark.slow
def test_unsuitable_options_are_refused_before_any_call(missing_ns):
    with pytest.raises(towline.InvalidInput, match="does not take array"):
        towline.mops.shim(array=range(3))
    with pytest.raises(TypeError, match="memroy"):
        towline.mops.shim(memroy="1Gi")
