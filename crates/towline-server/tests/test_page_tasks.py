"""An array's tasks in the page."""

from conftest import MARKUP, Service, download, open_tab, photograph
from playwright.sync_api import Page, expect


def test_tasks_show_their_columns_reasons_and_own_output(page: Page, service: Service) -> None:
    rows = ["small,0.1", "small,0.5", "large,0.1", f"{MARKUP},0.5", "huge,0.1"]
    (service.folder / "sweep.csv").write_text("\n".join(["MODEL,RATE", *rows]))
    script = 'echo "rate $RATE in task $TOWLINE_INDEX"; [ "$RATE" = 0.1 ] || exit 4'
    options = ["--local", "--name", "sweep", "--each", "sweep.csv"]
    service.command("submit", *options, "--", "sh", "-c", script)
    page.get_by_role("link", name="sweep").click()
    expect(page.locator(".tasks .state")).to_have_text(["succeeded", "failed", "succeeded", "failed", "succeeded"])
    expect(page.locator(".grid .failed")).to_have_text(["1", "3"])
    expect(page.locator(".tasks th")).to_contain_text(["MODEL", "RATE"])
    expect(page.locator(".tasks tbody tr").nth(3)).to_contain_text(f"{MARKUP}0.5Error, exit code 4")
    expect(page.get_by_label("Last lines")).to_have_text("rate 0.5 in task 1")
    assert page.locator("main img, main b").count() == 0
    photograph(page, "tasks")

    page.get_by_role("link", name="2 failed").click()
    expect(page.locator(".tasks a")).to_have_text(["Task 1", "Task 3"])
    page.get_by_role("link", name="Task 3").click()
    expect(page.locator(".line")).to_have_text(["rate 0.5 in task 3"])
    expect(page.locator(".task")).to_contain_text("RATE0.5")
    assert download(page.get_by_role("button", name="Save")) == ("sweep-task-3.log", b"rate 0.5 in task 3\n")
    photograph(page, "task")
    open_tab(page, "Output")
    expect(page.locator(".line")).to_have_count(5)
    assert b"[task 4] rate 0.1 in task 4\n" in download(page.get_by_role("button", name="Save"))[1]


def test_a_large_array_opens_on_its_failures_and_only_those_are_rerun(page: Page, service: Service) -> None:
    job = service.run("wide", "[ -e mended ] || [ $TOWLINE_INDEX != 204 ]", array="0-259%20")
    service.wait(job)
    page.goto(service.address(job))
    expect(page.locator(".tasks a")).to_have_text(["Task 204"])
    page.get_by_role("link", name="260 in all").click()
    expect(page.locator(".pages")).to_contain_text("1–250 of 260")
    expect(page.locator(".grid a")).to_have_count(250)
    photograph(page, "many-tasks")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".tasks a").first).to_have_text("Task 250")

    open_tab(page, "Events")
    expect(page.locator(".timeline .state.failed")).to_have_count(1)
    expect(page.get_by_label("Attempts")).to_contain_text("60 more are not shown")
    expect(page.get_by_label("Events of the job")).to_contain_text("earlier ones are not shown")

    (service.folder / "mended").touch()
    page.get_by_role("button", name="Rerun 1 failed task").click()
    expect(page.locator("h1 + .state")).to_have_text("succeeded")
    expect(page.locator(".tasks a")).to_have_text(["Task 204"])
    page.get_by_label("Go to task").fill("204")
    page.keyboard.press("Enter")
    expect(page.locator(".task .state")).to_have_text("succeeded")
    page.goto(page.url.replace("task=204", "task=2"))
    expect(page.locator(".task")).to_contain_text("The array has no such task.")


def test_the_tasks_that_a_cancel_cut_short_are_offered_too(page: Page, service: Service) -> None:
    job = service.run("cut", "[ $TOWLINE_INDEX = 0 ] || sleep 200", array="0-99999%1")
    page.goto(service.address(job))
    expect(page.locator(".chip")).to_have_text(["100,000 in all", "1 running", "99,998 waiting", "1 succeeded"])
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Rerun 99,999 unsuccessful tasks")).to_be_visible()
    page.get_by_role("link", name="99,999 unfinished").click()
    expect(page.locator(".pages")).to_contain_text("1–250 of 99,999")
