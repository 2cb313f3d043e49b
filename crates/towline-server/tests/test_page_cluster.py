"""The parts of the page that need a cluster: the charts, the fetched files and the terminal."""

import io
import os
import re
import tarfile
import uuid
from collections.abc import Iterator

import pytest
from conftest import PHONE, Service, download, open_tab, photograph, serve_on_cluster, sign_in
from playwright.sync_api import Page, WebSocketRoute, expect

NAMESPACE = f"test-{uuid.uuid4().hex[:10]}"
# Tar needs an entry of its own for a name of this length.
LONG_NAME = "n" * 120 + ".bin"


@pytest.fixture(scope="module")
def service(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Service]:
    yield from serve_on_cluster(tmp_path_factory.mktemp("service"), NAMESPACE)


@pytest.fixture(scope="module")
def jobs(service: Service) -> dict[str, str]:
    """The id of each job by its name. They start together, so that their pods are waited for only once."""

    def submit(name: str, script: str, **options: object) -> str:
        job = {"name": name, "image": "busybox:1.35", "command": ["sh", "-c", script], "grace": "1s", **options}
        return str(service.call("POST", "/jobs", {"job": job, "namespace": NAMESPACE})["ids"][0])

    files = rf"cd /tmp; printf 'a\377\n' >{LONG_NAME}; mkdir out; echo 1 >out/only"
    return {
        "running": submit("running", "sleep 1000", memory="64Mi", cpu="100m"),
        "kept": submit("kept", "echo clue-$((6 * 7)) >/tmp/core; exit 3", **{"keep-failed": "10m"}),
        "files": submit("files", files, fetch=[f"/tmp/{LONG_NAME}", "/tmp/out", "/tmp/none"]),
    }


def open_terminal(page: Page) -> None:
    page.get_by_role("button", name=re.compile("Open a (new )?terminal")).click()
    expect(page.get_by_label("Terminal input")).to_be_focused()
    expect(page.locator(".xterm-rows")).to_contain_text("#")


def enter(page: Page, command: str) -> None:
    page.keyboard.type(command)
    page.keyboard.press("Enter")


def test_a_fetched_file_comes_as_itself_and_a_folder_as_an_archive(
    page: Page, service: Service, jobs: dict[str, str]
) -> None:
    page.goto(service.address(jobs["files"], "?tab=files"))
    assert download(page.get_by_label(f"Download /tmp/{LONG_NAME}")) == (LONG_NAME, b"a\xff\n")
    name, content = download(page.get_by_label("Download /tmp/out"))
    assert name == "out.tar"
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        assert [os.path.normpath(entry) for entry in archive.getnames()] == ["out", "out/only"]
    expect(page.locator(".files")).to_contain_text("it wrote no /tmp/none")
    photograph(page, "files")


def test_memory_and_cpu_are_charted_beside_their_limits(page: Page, service: Service, jobs: dict[str, str]) -> None:
    page.goto(service.address(jobs["running"], "?tab=events"))
    memory = page.get_by_role("group", name="Memory")
    expect(memory).to_contain_text(re.compile(r"now \d.*peak \d.*limit 64Mi"))
    expect(memory.locator("svg .limit")).to_have_count(1)
    expect(page.get_by_role("group", name="CPU")).to_contain_text("request 0.1")
    expect(page.get_by_role("img", name="CPU over time")).to_be_visible()
    expect(page.get_by_label("Latest events of the cluster")).to_contain_text("Started")
    photograph(page, "usage")


def test_a_terminal_gets_into_a_running_job(page: Page, service: Service, jobs: dict[str, str]) -> None:
    loaded: list[str] = []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(service.address(jobs["running"], "?tab=terminal"))
    expect(page.get_by_role("button", name="Open a terminal")).to_be_visible()
    assert not [url for url in loaded if "vendor" in url]
    open_terminal(page)
    screen = page.locator(".xterm-rows")
    enter(page, r"printf '\033[31m%s\033[38;2;1;200;3m%s\033[0m\n' é$((1 + 1)) ü$((2 + 2))")
    expect(screen.get_by_text("é2")).to_have_css("color", "rgb(255, 123, 114)")
    expect(screen.get_by_text("ü4")).to_have_css("color", "rgb(1, 200, 3)")
    photograph(page, "terminal")

    enter(page, "while sleep 0.2; do echo size $(stty size); done")
    expect(screen).to_contain_text(re.compile(r"size \d+ 1\d\d"))
    page.set_viewport_size(PHONE)
    expect(screen).to_contain_text(re.compile(r"size \d+ [34]\d(?!\d)"))
    page.keyboard.press("Control+c")
    expect(screen).to_contain_text("^C")
    page.keyboard.press("Shift+Tab")
    expect(page.get_by_role("button", name="Close")).to_be_focused()

    open_tab(page, "Events")
    expect(page.get_by_label("Who got in")).to_contain_text("admin")
    open_tab(page, "Terminal")
    page.locator(".xterm").click()
    enter(page, "exit 7")
    expect(page.get_by_role("status")).to_have_text("The shell exited with code 7.")
    expect(page.get_by_role("button", name="Open a new terminal")).to_be_focused()


def test_a_terminal_gets_into_a_kept_job_and_a_cut_is_told(page: Page, service: Service, jobs: dict[str, str]) -> None:
    sockets: list[WebSocketRoute] = []

    def relay(socket: WebSocketRoute) -> None:
        socket.connect_to_server()
        sockets.append(socket)

    page.route_web_socket(re.compile("/exec"), relay)
    service.wait(jobs["kept"])
    page.goto(service.address(jobs["kept"], "?tab=terminal"))
    page.reload()
    open_terminal(page)
    sockets[0].close()
    expect(page.get_by_role("status")).to_have_text("The connection was cut.")
    open_terminal(page)
    enter(page, "cat /tmp/core")
    expect(page.locator(".xterm-rows")).to_contain_text("clue-42")


def test_the_page_says_why_there_is_no_terminal(page: Page, service: Service, jobs: dict[str, str]) -> None:
    service.wait(jobs["files"])
    page.goto(service.address(jobs["files"], "?tab=terminal"))
    expect(page.get_by_role("status")).to_contain_text("--keep-failed")
    sign_in(page, service.call("POST", "/tokens", {"name": "other", "role": "submit"})["token"])
    expect(page.locator("#identity")).to_have_text("other (submit)")
    page.goto(service.address(jobs["running"], "?tab=terminal"))
    expect(page.get_by_role("status")).to_contain_text("administrator")
    expect(page.get_by_role("button", name="Open a terminal")).to_be_hidden()
