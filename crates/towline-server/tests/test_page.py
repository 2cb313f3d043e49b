"""The page's lists, its session, and what holds for all views. Screenshots go to `target/screenshots`."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

from conftest import Service, open_page, photograph, serve, sign_in
from playwright.sync_api import Browser, Locator, Page, expect


def tab_to(page: Page, target: Locator) -> None:
    expect(target).to_be_visible()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    raise AssertionError(f"Tab does not reach {target}")


def test_jobs_are_searched_and_filtered_and_the_queue_shows_why_they_wait(page: Page, service: Service) -> None:
    deleted = service.run("old-report", "true")
    service.wait(deleted)
    service.call("DELETE", f"/jobs/{deleted}")
    service.run("report", "true", label=["team=ml"])
    service.run("import", "exit 3")
    service.queue("backfill")
    service.queue("urgent", priority=90, label=["team=ml"])
    names = page.locator("tbody a")
    expect(page.locator("tbody .state")).to_have_text(["queued", "queued", "failed", "succeeded"])
    photograph(page, "jobs")

    search = page.get_by_label("Search jobs")
    search.press_sequentially("PORT")
    expect(names).to_have_text(["import", "report", "old-report"])
    expect(search).to_be_focused()
    expect(page.locator("tbody tr").last).to_contain_text("deleted")
    names.first.click()
    expect(page.locator("h1")).to_have_text("import")
    page.go_back()
    expect(search).to_have_value("PORT")
    search.fill("%")
    expect(page.locator("main")).to_contain_text("No jobs match.")
    search.clear()

    page.get_by_label("Labels").fill("team=ml")
    page.get_by_role("button", name="Filter").click()
    expect(names).to_have_text(["urgent", "report"])
    page.get_by_label("Cluster").select_option("local")
    expect(names).to_have_text(["report"])

    page.get_by_role("link", name="Queue").click()
    expect(names).to_have_text(["urgent", "backfill"])
    expect(page.locator("main")).to_contain_text("connection refused")
    photograph(page, "queue")


def test_a_reader_gets_no_buttons_and_a_revoked_token_is_signed_out(page: Page, service: Service) -> None:
    service.queue("urgent")
    reader = service.call("POST", "/tokens", {"name": "viewer", "role": "read"})["token"]
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("the token is unknown")
    sign_in(page, reader)
    page.get_by_role("link", name="urgent").click()
    expect(page.locator(".reason")).to_contain_text("cluster far is down")
    expect(page.get_by_role("button", name="Cancel")).to_be_hidden()
    expect(page.get_by_role("link", name="Terminal")).to_be_hidden()
    service.call("DELETE", "/tokens/viewer")
    expect(page.get_by_label("Token")).to_be_focused()


def test_a_refresh_keeps_the_focus_and_the_selection(page: Page, service: Service) -> None:
    service.queue("first")
    first = page.get_by_role("link", name="first")
    first.focus()
    first.evaluate("node => getSelection().selectAllChildren(node)")
    service.queue("second")
    expect(page.locator("tbody a")).to_have_text(["second", "first"])
    expect(first).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "first"


def test_the_keyboard_alone_finds_a_job_links_a_line_and_reruns(page: Page, service: Service) -> None:
    job = service.run("nightly", "seq 300")
    service.queue("other")
    page.keyboard.press("/")
    page.keyboard.type("ight")
    expect(page.locator("tbody a")).to_have_text(["nightly"])
    tab_to(page, page.get_by_role("link", name="nightly"))
    page.keyboard.press("Enter")
    expect(page.locator(".status")).to_have_text("300 lines")
    tab_to(page, page.get_by_role("log"))
    for key in ["Home", "ArrowDown", "ArrowDown", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(page).to_have_url(service.address(job, "?tab=output&line=3"))
    tab_to(page, page.get_by_role("link", name="Events"))
    page.keyboard.press("Enter")
    expect(page.locator(".timeline")).to_be_visible()
    expect(page.get_by_role("link", name="Events")).to_be_focused()
    tab_to(page, page.get_by_role("button", name="Rerun"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_be_visible()
    assert job not in page.url


def test_a_lost_service_is_told_and_the_output_resumes_with_no_repeat(browser: Browser, tmp_path: Path) -> None:
    started = contextmanager(serve)
    with ExitStack() as running:
        service = running.enter_context(started(tmp_path, "--local"))
        job = service.run("patient", "echo before; until [ -e go ]; do sleep 0.1; done; echo after")
        with open_page(browser, service) as page:
            page.goto(service.address(job))
            expect(page.locator(".line")).to_have_text(["before"])
            running.close()
            expect(page.get_by_role("alert")).to_contain_text("The service has not answered since")
            photograph(page, "lost")
            (tmp_path / "go").touch()
            running.enter_context(started(tmp_path, "--local", address=service.url.removeprefix("http://")))
            expect(page.locator("h1 + .state")).to_have_text("succeeded")
            expect(page.locator(".line")).to_have_text(["before", "after"])
            expect(page.get_by_role("alert")).to_be_hidden()
