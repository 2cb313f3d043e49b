import asyncio
import gzip
import io
import os
import subprocess
import sys
import urllib.request

import pytest

import towline
import towline.aio


@pytest.fixture(params=[False, True], ids=["cluster", "local"])
def local(request, ns):
    return request.param


def test_a_job_with_stdin_is_a_filter(local, tmp_path):
    noise = os.urandom(3 << 20)
    job = towline.submit(["sh", "-c", "cat; echo aside >&2; exit 4"], stdin=True, local=local)
    assert job.attach(noise) == towline.Completed(4, noise, b"aside\n")
    assert job.wait(check=False).exit_code == 4

    with gzip.open(tmp_path / "rows.gz", "wb") as packed:
        packed.write(b"a\nb\n")
    with gzip.open(tmp_path / "rows.gz") as rows, open(tmp_path / "count", "wb") as count:
        assert towline.submit(["wc", "-l"], stdin=True, local=local).attach(rows, stdout=count).stdout == b""
    assert (tmp_path / "count").read_bytes() == b"2\n"


def test_run_lends_pythons_own_streams(ns):
    program = "import towline; towline.run(['tr', 'a-z', 'A-Z'], stdin=True)"
    assert subprocess.run([sys.executable, "-c", program], input=b"a\r\n", capture_output=True).stdout == b"A\r\n"


def test_a_kept_job_can_be_entered(local, tmp_path):
    (tmp_path / "note").write_text("from here")
    job = towline.submit(["false"], setup="echo clue >core", send="note", keep_failed=600, local=local)
    assert job.wait(check=False).exit_code == 1
    assert job.exec(["cat", "core", "-"], input=io.BytesIO(b"more")).stdout == b"clue\nmore"
    assert job.exec(["test", "-t", "1"], tty=True).exit_code == 0
    job.copy_to("note", "second")
    assert job.copy_from("second", tmp_path).read_text() == "from here"
    with pytest.raises(towline.TowlineError, match="no such file"):
        job.copy_from("absent")
    with pytest.raises(TypeError, match="list of words"):
        job.exec("ls -l")
    with pytest.raises(TypeError, match="bytes"):
        job.exec(["cat"], input="text")
    subprocess.run(["towline", "delete", job.name, *(["--local"] if local else [])], check=True)


def test_ports_are_forwarded_and_usage_is_measured(ns):
    def page(port):
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/hostname").read()
        except OSError:
            return None

    job = towline.submit(["httpd", "-f", "-p", "127.0.0.1:8000", "-h", "/etc"], memory="64Mi", port="0:8000")
    assert ns.wait_until(lambda: page(job.ports[8000])).startswith(job.name.encode())
    with job.forward_port(8000) as forward:
        assert page(forward.local_port)
    ns.wait_until(lambda: not page(forward.local_port))
    [pod] = job.resource_use()
    assert 0 < pod["memoryBytes"] < pod["memoryLimitBytes"] == 64 << 20
    job.cancel()


def test_asyncio_has_the_same_calls(ns, tmp_path):
    async def main():
        job = await towline.aio.submit(["sh", "-c", "cat >/tmp/got; exit 2"], stdin=True, keep_failed="10m")
        assert (await job.attach(b"sent")).exit_code == 2
        assert (await job.exec(["cat", "/tmp/got"])).stdout == b"sent"
        assert (await job.copy_from("/tmp/got", tmp_path)).read_bytes() == b"sent"
        assert len(await job.resource_use()) == 1

    asyncio.run(main())
