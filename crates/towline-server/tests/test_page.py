"""The page, in Chromium. Screenshots go to `target/screenshots`."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from conftest import Service
from playwright.sync_api import Browser, Page, expect, sync_playwright

SCREENSHOTS = Path(__file__).parents[3] / "target" / "screenshots"
PATIENCE = 120_000
MARKUP = "<img src=x onerror=document.title='broken'><b>bold</b>"

expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium: run scripts/test"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"], timeout=PATIENCE)


@pytest.fixture
def page(browser: Browser, service: Service) -> Iterator[Page]:
    """Signed in as the administrator. It must load nothing from elsewhere, and throw nothing."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        trouble: list[object] = []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: None if request.url.startswith(service.url) else trouble.append(request))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(service.url)
        sign_in(page, service.token)
        expect(page.locator("#identity")).to_have_text("admin (admin)")
        yield page
    assert not trouble


def sign_in(page: Page, token: str) -> None:
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_jobs_are_filtered_and_the_queue_shows_why_they_wait(page: Page, service: Service) -> None:
    service.run("report", "true", label=["team=ml"])
    service.run("import", "exit 3")
    service.queue("backfill")
    service.queue("urgent", priority=90, label=["team=ml"])
    names = page.locator("tbody a")
    expect(page.locator("tbody .state")).to_have_text(["queued", "queued", "failed", "succeeded"])
    page.screenshot(path=SCREENSHOTS / "jobs.png")
    page.get_by_label("Labels").fill("team=ml")
    page.get_by_role("button", name="Filter").click()
    expect(names).to_have_text(["urgent", "report"])
    page.get_by_label("Cluster").select_option("local")
    expect(names).to_have_text(["report"])

    page.get_by_role("link", name="Queue").click()
    expect(names).to_have_text(["urgent", "backfill"])
    expect(page.locator("main")).to_contain_text("connection refused")
    page.screenshot(path=SCREENSHOTS / "queue.png")

    reader = service.call("POST", "/tokens", {"name": "rita", "role": "read"})["token"]
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("the token is unknown")
    sign_in(page, reader)
    page.get_by_role("link", name="urgent").click()
    expect(page.locator(".reason")).to_contain_text("cluster far is down")
    expect(page.get_by_role("button", name="Cancel")).to_be_hidden()


def test_a_job_shows_its_reason_and_attempts_and_markup_stays_text(page: Page, service: Service) -> None:
    job = service.run("flaky", 'echo "$0"; echo "$WORDS"; sleep 1; exit 3', retries=1, env=[f"WORDS={MARKUP}"])
    page.goto(f"{service.url}/#/jobs/{job}")
    expect(page.locator(".reason")).to_contain_text("code 3")
    expect(page.locator(".timeline .state")).to_have_text(["queued", "failed", "failed"])
    expect(page.locator(".timeline .span")).to_have_count(3)
    expect(page.locator(".line").last).to_contain_text(MARKUP)
    page.screenshot(path=SCREENSHOTS / "job.png")
    page.get_by_role("button", name="Rerun").click()
    expect(page.get_by_role("alert")).to_contain_text("-e WORDS=VALUE")

    container = {"name": "main", "image": MARKUP}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "odd"}, "spec": {"containers": [container]}}
    page.goto(f"{service.url}/#/jobs/{service.call('POST', '/jobs', {'manifests': [manifest]})['ids'][0]}")
    expect(page.locator("dl")).to_contain_text(MARKUP)
    assert page.locator("main img, main b").count() == 0


def test_live_output_stays_usable_at_100000_lines_and_a_job_is_cancelled_and_rerun(
    page: Page, service: Service
) -> None:
    script = (
        "[ ! -e go ] || exit 0; seq -f 'line %.0f' 100000; until [ -e go ]; do sleep 0.1; done; echo more; sleep 200"
    )
    job = service.run("chatty", script)
    page.goto(f"{service.url}/#/jobs/{job}")
    lines = page.locator(".line")
    expect(lines.last).to_have_text("line 100000")
    (service.folder / "go").touch()
    expect(lines.last).to_have_text("more")
    expect(lines.last).to_be_in_viewport()
    assert lines.count() < 200
    page.screenshot(path=SCREENSHOTS / "output.png")
    page.get_by_role("button", name="Start").click()
    expect(lines.first).to_have_text("line 1")
    page.get_by_label("Search").fill("line 5432")
    expect(lines).to_have_count(11)

    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1 + .state")).to_have_text("cancelled")
    page.get_by_role("button", name="Rerun").click()
    expect(page.locator("h1 + .state")).to_have_text("succeeded")
    assert job not in page.url


def test_a_long_timeline_keeps_its_failures_and_says_what_it_leaves_out(page: Page, service: Service) -> None:
    service.run("sweep", "[ $TOWLINE_INDEX != 1 ]", array="0-204%20")
    page.get_by_role("link", name="sweep").click()
    expect(page.locator(".timeline .state.failed")).to_have_count(1)
    expect(page.locator(".timeline")).to_contain_text("and 5 more")
    expect(page.locator("dl")).to_contain_text("Failed tasks1")
