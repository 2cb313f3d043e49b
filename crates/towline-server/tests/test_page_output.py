"""A job's output in the page."""

import re

from conftest import Service, download, photograph
from playwright.sync_api import Page, expect

RED = "rgb(255, 123, 114)"
# What a job writes, and what the page shows of it.
DRAWN = [
    (b"\x1b[1;31merror\x1b[0m: it \x1b[38;2;1;200;3mbroke\x1b[m", "error: it broke"),
    (b"\x1b[31mopened", "opened"),
    (b"carried\x1b[0m", "carried"),
    (b"\x1b[38;5;208mindexed\x1b[39m \x1b[42m PASS \x1b[0m", "indexed  PASS "),
    (b" 10% [#   ]\r 50% [##  ]\r100% [####]", "100% [####]"),
    (b"a long first state\rshort\x1b[K", "short"),
    (b"12345\rab", "ab345"),
    (b"waiting\x1b[2K\x1b[1Gdone", "done"),
    (b"spin |\b/\b-", "spin -"),
    (b"windows\r", "windows"),
    (b"\x1b]8;;http://127.0.0.1:1/\x1b\\link\x1b]8;;\x1b\\\x1b[?25l\x1b(B", "link"),
    (b"not \xff UTF-8, a \x00 and \xf0\x9f\x98\x80", "not \ufffd UTF-8, a \u2400 and \U0001f600"),
]
# A service has a gap only after a fault, and takes long to get this many lines, so the browser makes them up.
ENDLESS_OUTPUT = """
const time = "2026-01-01T00:00:00Z";
const line = { type: "line", time, job: "endless", pod: "pod", container: "main", text: "again" };
const gap = { type: "gap", certain: true, from: time, to: time, cause: "the log was rotated" };
const output = () => new Response(`${JSON.stringify(line)}\\n`.repeat(500000) + `${JSON.stringify(gap)}\\n`);
const realFetch = window.fetch;
window.fetch = async (url, options) => (url.includes("/logs") ? output() : realFetch(url, options));
"""


def test_colours_and_progress_bars_are_drawn_and_the_saved_log_has_every_byte(page: Page, service: Service) -> None:
    long_line = b"word " * 1200 + b"needle"
    written = b"".join(line + b"\n" for line, _ in DRAWN) + long_line + b"\n"
    (service.folder / "written").write_bytes(written)
    page.goto(service.address(service.run("colours", "cat written")))
    expect(page.locator(".status")).to_have_text(f"{len(DRAWN) + 1} lines")
    log = page.get_by_role("log")
    lines = log.locator(".line")
    expect(lines).to_have_count(len(DRAWN) + 1)
    assert lines.all_text_contents()[:-1] == [shown for _, shown in DRAWN]
    for text, colour in {
        "error": RED,
        "carried": RED,
        "broke": "rgb(1, 200, 3)",
        "indexed": "rgb(255, 135, 0)",
    }.items():
        expect(log.get_by_text(text, exact=True).last).to_have_css("color", colour)
    assert download(page.get_by_role("button", name="Save")) == ("colours.log", written)

    log.get_by_role("button", name="Show 1,006 more characters").click()
    expect(lines.last).to_have_text(long_line.decode())
    expect(lines.last).not_to_have_css("height", "18px")
    page.get_by_role("button", name="Times").click()
    page.get_by_role("button", name="Start").click()
    expect(lines.first.locator("time")).to_be_visible()
    expect(lines.first.locator("time")).to_have_attribute("data-label", re.compile(r"^\d\d:\d\d:\d\d\.\d{3}$"))
    photograph(page, "colours")
    assert re.match(rb"\d{4}-\S+Z \x1b\[1;31merror", download(page.get_by_role("button", name="Save"))[1])

    page.get_by_role("button", name="Wrap").click()
    page.reload()
    expect(lines.last).to_have_css("height", "18px")
    page.get_by_label("Search the output").fill("NEEDLE")
    expect(log.locator("mark")).to_be_in_viewport()
    page.get_by_label("Search the output").fill("R: IT b")
    expect(log.locator("mark")).to_have_text("r: it b")


def test_live_output_of_100000_lines_is_followed_searched_and_linked(page: Page, service: Service) -> None:
    script = "seq -f 'Line %.0f' 100000; for step in 1 2; do until [ -e go$step ]; do sleep 0.1; done; echo more; done"
    job = service.run("chatty", script)
    page.goto(service.address(job))
    log = page.get_by_role("log")
    lines = log.locator(".line")
    expect(lines.last).to_have_text("Line 100000")
    (service.folder / "go1").touch()
    expect(lines.last).to_have_text("more")
    expect(lines.last).to_be_in_viewport()
    assert lines.count() <= 300

    log.get_by_text("Line 99999").evaluate("node => getSelection().selectAllChildren(node)")
    (service.folder / "go2").touch()
    expect(page.locator(".status")).to_have_text("100,002 lines")
    assert page.evaluate("getSelection().toString()") == "Line 99999"

    page.get_by_role("button", name="Start").click()
    expect(lines.first).to_have_text("Line 1")
    search = page.get_by_label("Search the output")
    marked = log.locator(".marked")
    search.fill("line 5432")
    expect(page.locator(".position")).to_have_text("1 of 11")
    expect(marked.locator("mark")).to_have_text("Line 5432")
    expect(log.get_by_text("Line 5431", exact=True)).to_be_in_viewport()
    search.press("Enter")
    page.get_by_role("button", name="Next match").click()
    expect(marked).to_have_text("Line 54321")
    expect(marked).to_be_in_viewport()
    photograph(page, "search")
    search.press("Shift+Enter")
    for _ in range(2):
        page.get_by_role("button", name="Previous match").click()
    expect(page.locator(".position")).to_have_text("11 of 11")

    log.get_by_role("link", name="Line 54327").click()
    expect(page).to_have_url(service.address(job, "?tab=output&line=54327"))
    page.reload()
    expect(page.locator(".status")).to_have_text("100,002 lines")
    expect(marked).to_have_text("Line 54327")
    expect(marked).to_be_in_viewport()

    # A selection over lines that were never drawn is copied whole.
    page.context.grant_permissions(["clipboard-read"])
    marked.locator(".text").click(position={"x": 1, "y": 9})
    log.evaluate("node => node.scrollBy(0, 18 * 1000)")
    lines.filter(has_text="Line 55327").click(modifiers=["Shift"])
    page.keyboard.press("ControlOrMeta+c")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.splitlines() == [f"Line {number}" for number in range(54327, 55328)]


def test_a_linked_line_is_in_view_among_lines_that_wrap(page: Page, service: Service) -> None:
    job = service.run("wordy", f"seq -f '%.0f{' word' * 80}' 2000")
    page.goto(service.address(job))
    expect(page.locator(".status")).to_have_text("2,000 lines")
    for number in [901, 300, 1]:
        page.goto(service.address(job, f"?tab=output&line={number}"))
        expect(page.locator(f".marked[data-number='{number}']")).to_be_in_viewport()
    page.goto(service.address(job, "?tab=output&line=2001"))
    expect(page.locator(".notice")).to_have_text("The output has no line 2,001.")


def test_a_tab_in_the_background_gives_up_its_connection_and_misses_nothing(page: Page, service: Service) -> None:
    script = "echo 1; for line in 2 3; do until [ -e go$line ]; do sleep 0.1; done; echo $line; done"
    page.goto(service.address(service.run("patient", script)))
    expect(page.locator(".line")).to_have_text(["1"])
    # A headless browser hides no tab by itself.
    with page.expect_event("requestfailed", lambda request: "/logs" in request.url):
        page.evaluate("void Object.defineProperty(document, 'hidden', { value: true, configurable: true })")
        (service.folder / "go2").touch()
    (service.folder / "go3").touch()
    page.evaluate("delete document.hidden")
    expect(page.locator(".line")).to_have_text(["1", "2", "3"])


def test_what_is_missing_or_left_out_is_told(page: Page, service: Service) -> None:
    job = service.run("endless", "true")
    page.add_init_script(ENDLESS_OUTPUT)
    page.reload()
    page.goto(service.address(job))
    expect(page.locator(".line.gap")).to_contain_text("the log was rotated")
    expect(page.locator(".line.gap")).to_be_in_viewport()
    expect(page.locator(".notice")).to_contain_text("The first 50,000 lines are not shown or searched here.")
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".line").first).to_have_attribute("data-number", "50001")

    page.goto(service.address(job, "?tab=output&line=7"))
    page.reload()
    expect(page.locator(".notice")).to_contain_text("The lines after 500,000 are not shown or searched here.")
    expect(page.locator(".marked")).to_be_in_viewport()
