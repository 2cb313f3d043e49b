"""The page of one job: its reason, its command, its events and its buttons."""

from conftest import DESKTOP, MARKUP, PHONE, Service, open_tab, photograph
from playwright.sync_api import Page, expect


def test_a_failed_job_opens_on_its_reason_code_and_last_lines_with_no_scrolling(page: Page, service: Service) -> None:
    script = "seq -f 'step %.0f of a long run, with enough words to wrap on a phone' 5000; echo 'no space left'; exit 3"
    job = service.run("a-failed-job-whose-name-is-so-long-that-it-wraps-on-a-phone", script)
    service.wait(job)
    reason = page.get_by_label("Reason")
    for size in [PHONE, DESKTOP]:
        page.set_viewport_size(size)
        page.goto(service.address(job))
        page.reload()
        for text in ["Error", "exit code 3", "step 4999 of", "no space left"]:
            expect(reason.get_by_text(text).first).to_be_in_viewport(ratio=1)
    expect(page.locator(".command")).to_contain_text("sh -c 'seq -f '\\''step %.0f")
    photograph(page, "failed")


def test_attempts_and_events_are_shown_and_markup_stays_text(page: Page, service: Service) -> None:
    job = service.run("flaky", 'echo "$WORDS" # <b>bold</b>\nexit 3', retries=1, env=[f"WORDS={MARKUP}"])
    page.goto(service.address(job))
    expect(page.get_by_label("Last lines")).to_contain_text(MARKUP)
    expect(page.locator(".line")).to_have_text([MARKUP, MARKUP])
    expect(page.locator(".command")).to_contain_text("<b>bold</b>")
    page.get_by_label("Search the output").fill("<b>")
    expect(page.locator("mark")).to_have_text(["<b>", "<b>"])
    assert page.locator("main img, main b").count() == 0

    open_tab(page, "Events")
    expect(page.locator(".timeline .state")).to_have_text(["queued", "failed", "failed"])
    expect(page.locator(".timeline .span")).to_have_count(3)
    expect(page.get_by_label("Events of the job").locator("tr").last).to_contain_text("job flakyfailed")
    photograph(page, "events")
    open_tab(page, "Files")
    expect(page.locator(".empty")).to_contain_text("--fetch")
    page.get_by_role("button", name="Rerun").click()
    expect(page.get_by_role("alert")).to_contain_text("-e WORDS=VALUE")

    container = {"name": "main", "image": MARKUP}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "odd"}, "spec": {"containers": [container]}}
    page.goto(service.address(service.call("POST", "/jobs", {"manifests": [manifest]})["ids"][0]))
    expect(page.locator(".facts")).to_contain_text(MARKUP)
    assert page.locator("main img, main b").count() == 0


def test_a_job_is_cancelled_and_rerun(page: Page, service: Service) -> None:
    job = service.run("stuck", "[ ! -e go ] || exit 0; touch go; echo started; sleep 200")
    page.goto(service.address(job))
    expect(page.locator(".line")).to_have_text(["started"])
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1 + .state")).to_have_text("cancelled")
    page.get_by_role("button", name="Rerun").click()
    expect(page.locator("h1 + .state")).to_have_text("succeeded")
    assert job not in page.url

    page.goto(service.address("none"))
    expect(page.get_by_role("alert")).to_contain_text("none")
