"""A service for each test, started from the `towline` on the path, and Chromium for the tests of its page."""

import json
import os
import shutil
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

TOKEN = "first-administrator"
DOWN = """
current-context: far
contexts: [{name: far, context: {cluster: far}}]
clusters: [{name: far, cluster: {server: 'http://127.0.0.1:1'}}]
"""
SCREENSHOTS = Path(__file__).parents[3] / "target" / "screenshots"
PATIENCE = 120_000
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 640}
MARKUP = "<img src=x onerror=document.title='broken'><b>bold</b>"
BROWSER_FLAGS = ["--no-proxy-server", "--disable-background-networking", "--disable-component-update"]
REPORT_VIOLATIONS = """
addEventListener("securitypolicyviolation", (event) => {
  throw new Error(`${event.sourceFile}:${event.lineNumber} violates ${event.violatedDirective}`);
});
"""

expect.set_options(timeout=PATIENCE)


@dataclass
class Service:
    """It runs processes, and has one cluster, which is down unless the test gave it another."""

    url: str
    folder: Path
    token: str = TOKEN

    def call(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}"}
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.loads(reply.read() or "null")

    def run(self, name: str, script: str, **options: object) -> str:
        job = {"name": name, "command": ["sh", "-c", script], "workdir": str(self.folder), "grace": "1s", **options}
        return str(self.call("POST", "/jobs", {"job": job, "local": True})["ids"][0])

    def queue(self, name: str, **options: object) -> str:
        job = {"name": name, "image": "busybox:1.35", **options}
        return str(self.call("POST", "/jobs", {"job": job, "namespace": "ml"})["ids"][0])

    def command(self, *words: str) -> None:
        """Runs `towline` as a user of the service, for what takes files."""
        variables = {"HOME": str(self.folder), "PATH": os.environ["PATH"]}
        variables |= {"TOWLINE_SERVICE": self.url, "TOWLINE_TOKEN": self.token}
        subprocess.run(["towline", *words], cwd=self.folder, env=variables, check=True)

    def wait(self, job: str) -> None:
        while self.call("GET", f"/jobs/{job}")["state"] in ("queued", "pending", "running"):
            time.sleep(0.1)

    def address(self, job: str, query: str = "") -> str:
        """That of the job's page."""
        return f"{self.url}/#/jobs/{job}{query}"


def serve(folder: Path, *flags: str, kubeconfig: str = "down", address: str = "127.0.0.1:0") -> Iterator[Service]:
    command = shutil.which("towline")
    assert command, "these tests need the towline command: run scripts/test"
    (folder / "down").write_text(DOWN)
    variables = {"HOME": str(folder), "PATH": os.environ["PATH"], "TOWLINE_ADMIN_TOKEN": TOKEN}
    arguments = [command, "serve", "--listen", address, "--kubeconfig", kubeconfig, *flags]
    log = folder / "service.log"
    with log.open("w") as stderr, subprocess.Popen(arguments, cwd=folder, env=variables, stderr=stderr) as process:
        try:
            while "\n" not in (rest := log.read_text().partition("listening on ")[2]):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield Service(rest.splitlines()[0], folder)
        finally:
            process.terminate()
    assert "panicked" not in log.read_text(), log.read_text()


def serve_on_cluster(folder: Path, namespace: str) -> Iterator[Service]:
    """With a new namespace of this name."""
    kubeconfig = os.environ.get("TOWLINE_TEST_KUBECONFIG")
    assert kubeconfig, "these tests need a cluster: run scripts/test"
    kubectl = ["kubectl", "--kubeconfig", kubeconfig]
    subprocess.run([*kubectl, "create", "namespace", namespace], check=True)
    try:
        yield from serve(folder, kubeconfig=kubeconfig)
    finally:
        subprocess.run([*kubectl, "delete", "namespace", namespace, "--wait=false"], check=False)


@pytest.fixture
def service(tmp_path: Path) -> Iterator[Service]:
    yield from serve(tmp_path, "--local")


@pytest.fixture
def idle_service(tmp_path: Path) -> Iterator[Service]:
    """One that runs nothing, whatever it is asked."""
    yield from serve(tmp_path)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium: run scripts/test"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS, timeout=PATIENCE)


@contextmanager
def open_page(browser: Browser, service: Service) -> Iterator[Page]:
    """Signed in as the administrator. It must keep to its policy and its service, and throw nothing."""
    trouble: list[object] = []

    def check_address(url: str) -> None:
        if not url.replace("ws:", "http:").startswith(service.url) or service.token in url:
            trouble.append(url)

    with browser.new_context(viewport=DESKTOP, timezone_id="UTC") as context:
        context.set_default_timeout(PATIENCE)
        context.add_init_script(REPORT_VIOLATIONS)
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error.stack))
        page.on("request", lambda request: check_address(request.url))
        page.on("websocket", lambda socket: check_address(socket.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(service.url)
        sign_in(page, service.token)
        expect(page.locator("#identity")).to_have_text("admin (admin)")
        yield page
    assert not trouble


@pytest.fixture
def page(browser: Browser, service: Service) -> Iterator[Page]:
    with open_page(browser, service) as page:
        yield page


def sign_in(page: Page, token: str) -> None:
    if page.get_by_role("button", name="Sign out").is_visible():
        page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def open_tab(page: Page, name: str) -> None:
    page.get_by_label("Parts of the job").get_by_role("link", name=name).click()


def download(button: Locator) -> tuple[str, bytes]:
    """Clicks, and gives the name and the content of the file that the browser saves."""
    with button.page.expect_download() as saving:
        button.click()
    return saving.value.suggested_filename, saving.value.path().read_bytes()


def photograph(page: Page, name: str) -> None:
    """Takes screenshots on a desktop and, in the dark, on a phone, where nothing may stick out at the side."""
    page.screenshot(path=SCREENSHOTS / f"{name}.png", caret="initial")
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    page.screenshot(path=SCREENSHOTS / f"{name}-phone.png", caret="initial", full_page=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.set_viewport_size(DESKTOP)
    page.emulate_media(color_scheme="light")
