"""Reading a large refusal, and pages that follow a running attempt."""

import re
import subprocess
from pathlib import Path

from driver import BASE, FACTS, look_wide_and_narrow, open_page, press
from playwright.sync_api import expect


def the_gravest_comes_first_and_each_violation_opens_its_diff(page):
    expect(page.locator("tr", has_text="Break every rule")).to_contain_text(
        "credential"
    )
    page.goto(f"{BASE}/attempts/{FACTS['crowded']}")
    rules = page.locator("#violations td.bad").all_inner_texts()
    assert list(dict.fromkeys(rules)) == [
        "credential",
        "link_escapes",
        "edits_within",
        "max_files_edited",
        "max_lines_changed",
    ], rules
    expect(page.locator("#violations")).to_contain_text("and 120 more violations")
    expect(page.locator(".files tr")).to_have_count(171)
    look_wide_and_narrow(page, "crowded")
    page.locator("#violations").get_by_role("link", name="src/zz-key").click()
    expect(page.locator(":target .added")).to_be_in_viewport()
    for path, line in [("stray99", "+99"), ("src/héllo wörld.txt", "+greeting")]:
        page.locator(".files").get_by_role("link", name=path).click()
        expect(page.locator(":target summary")).to_contain_text(path)
        expect(page.locator(":target .added").first).to_contain_text(line)
    page.locator(".files").get_by_role("link", name="src/long8").click()
    expect(page.locator(":target .added")).to_have_count(1500)


def a_page_says_when_it_is_not_live(page):
    page.goto(BASE)
    mark = page.locator("#live")
    expect(mark).to_have_text("Live")
    page.locator("h1").select_text()
    expect(mark).to_contain_text("Paused")
    page.evaluate("getSelection().removeAllRanges()")
    expect(mark).to_have_text("Live")
    held = []
    page.route(BASE, lambda route: held.append(route))
    expect(mark).to_have_text("Not updating")
    held[0].continue_()
    page.unroute(BASE)
    expect(mark).to_have_text("Live")


def back_shows_the_filters_of_the_list(page):
    page.goto(f"{BASE}?q=rule")
    page.get_by_label("Task, attempt").fill("nothing like it")
    page.get_by_label("outcome").select_option("published")
    press(page, "Filter")
    expect(page.locator("#attempts")).to_contain_text("No attempt matches")
    while not page.url.endswith("?q=rule"):
        page.go_back()
    expect(page.locator("#attempts")).to_contain_text("1 attempt")
    expect(page.get_by_label("Task, attempt")).to_have_value("rule")
    expect(page.get_by_label("outcome")).to_have_value("")


def the_reader_keeps_their_place_as_an_attempt_ends(page):
    page.goto(BASE)
    place = """(box) => [box.getBoundingClientRect().top, box.scrollHeight + box.scrollTop]"""
    with subprocess.Popen(FACTS["slow_attempt"], stdout=subprocess.DEVNULL) as attempt:
        try:
            page.get_by_role("link", name="Wait for a sign").click()
            output = page.locator("#output .output")
            expect(output).to_contain_text("line 300")
            took = re.compile(r"Took([3-9]|\d\d)\.\d s so far")
            expect(page.locator("#limits")).to_contain_text(took)
            output.focus()
            output.evaluate("(box) => box.scrollTop = -1000")
            before = output.evaluate(place)
        finally:
            Path(FACTS["go"]).touch()
    assert attempt.returncode == 3
    expect(page.locator(".banner").first).to_contain_text("The evidence verifies")
    expect(output).to_contain_text("line 400")
    expect(output).to_be_focused()
    after = output.evaluate(place)
    assert all(abs(a - b) < 3 for a, b in zip(before, after)), (before, after)
    assert page.evaluate("scrollY") > 16_000
    expect(page.locator("#live")).to_have_count(0)


with open_page() as page:
    page.goto(FACTS["link"])
    the_gravest_comes_first_and_each_violation_opens_its_diff(page)
    a_page_says_when_it_is_not_live(page)
    back_shows_the_filters_of_the_list(page)
    the_reader_keeps_their_place_as_an_attempt_ends(page)
