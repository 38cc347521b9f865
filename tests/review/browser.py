"""Drives the console in Chromium, and leaves a screenshot of every page, wide and narrow."""

import re
import subprocess
from pathlib import Path

from driver import BASE, FACTS, look_wide_and_narrow, open_page, photograph, press
from playwright.sync_api import expect

HOSTILE_REPO = f"/repos/{FACTS['hostile_repo']}"
PAGES = {
    "attempts": "",
    "published": f"/attempts/{FACTS['published']}",
    "refused": f"/attempts/{FACTS['refused']}",
    "hostile": f"/attempts/{FACTS['hostile']}",
    "egress": "/egress",
    "events": f"/events?attempt={FACTS['hostile']}",
    "repos": "/repos",
    "repo": HOSTILE_REPO,
    "note": f"{HOSTILE_REPO}/memory?note=all",
    "claim": f"{HOSTILE_REPO}/claims?claim=1",
    "audit": "/audit",
    "fleet": "/fleet",
    "dispatched": "/fleet/attempts",
    "queued": "/attempts/att_queued",
    "login": "/login",
}
WITHOUT_HOSTILE_TEXT = {"published", "refused", "login"}


def sign_in(page):
    page.goto(f"{BASE}/egress")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not known")
    page.get_by_label("Token").fill(FACTS["link"].split("token=")[1])
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{BASE}/egress")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")
    page.goto(FACTS["link"])
    expect(page).to_have_url(BASE)
    assert page.evaluate("document.cookie") == ""


def background(page):
    return page.evaluate("getComputedStyle(document.body).backgroundColor")


def look_at_every_page(page):
    for name, path in PAGES.items():
        assert page.goto(BASE + path).status == 200, name
        text = page.evaluate("document.body.textContent")
        assert ("<script>" in text) != (name in WITHOUT_HOSTILE_TEXT), name
        planted = ".pwned, body script, [onerror], [style], a[href^='javascript']"
        assert page.locator(planted).count() == 0, name
        assert page.title().endswith(" · runnerd"), name
        assert not re.search("[\x1b\x07\x9b\u202e]", page.inner_text("body")), name
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        backgrounds = set()
        for theme in ["dark", "light"]:
            page.emulate_media(color_scheme=theme)
            backgrounds.add(background(page))
            if theme == "dark":
                photograph(page, f"{name}-dark")
        assert len(backgrounds) == 2, name
        look_wide_and_narrow(page, name)


def review_an_attempt_by_keyboard(page):
    page.goto(BASE)
    page.keyboard.press("/")
    page.keyboard.type("a table")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Add a table")
    expect(page.locator(".banner")).to_contain_text("The evidence verifies")
    expect(page.locator("#limits .bad", has_text="31 of 20")).to_be_visible()
    expect(page.locator("#violations")).to_contain_text("notes.txt")
    expect(page.locator("#policy")).to_contain_text("src/")
    expect(page.locator("#change .added")).to_have_count(31)
    expect(page.locator("#network .denied")).to_contain_text("paste.example.test")
    expect(page.locator("#network .denied .mark")).to_have_count(2)
    expect(page.locator("#network")).to_contain_text("large upload")
    with page.expect_download() as download:
        page.locator("#change").get_by_role("link", name="Download").click()
    assert "+remember\n" in download.value.path().read_text()

    with page.expect_navigation():
        page.keyboard.type("ge")
    docs = page.locator("tr", has_text="docs.example.test")
    for mark, attempt in [("first seen", "published"), ("large upload", "refused")]:
        url = f"/console/attempts/{FACTS[attempt]}"
        expect(docs.get_by_role("link", name=mark)).to_have_attribute("href", url)
    docs.get_by_role("link", name="docs.example.test").click()
    expect(page.locator("h1")).to_have_text("Events")
    expect(page.locator("tbody tr")).to_have_count(4)

    light = background(page)
    page.keyboard.press("t")
    page.goto(BASE + PAGES["published"])
    assert background(page) != light
    expect(page.locator("#output")).to_contain_text("All done.")
    artifacts = page.locator("#artifacts")
    expect(artifacts).to_contain_text("Withheld: it is a link")
    expect(artifacts.locator("img")).to_have_count(2)
    artifacts.locator("img").last.scroll_into_view_if_needed()
    expect(artifacts.locator("img").last).to_have_js_property("naturalWidth", 1)
    with page.expect_download() as download:
        artifacts.get_by_role("link", name="page.svg").click()
    assert download.value.path().read_text() == "<svg onload=alert(1)>\n"
    page.keyboard.type("t?")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.goto(f"{BASE}/attempts/{FACTS['altered']}")
    expect(page.get_by_role("alert")).to_contain_text("receipt.json was altered")


def watch_an_attempt_run(page):
    page.goto(f"{BASE}?network=denied")
    page.keyboard.type("jj")
    focused = page.evaluate("document.activeElement.href")
    with subprocess.Popen(FACTS["slow_attempt"], stdout=subprocess.DEVNULL) as attempt:
        try:
            row = page.locator("tr", has_text="Wait for a sign")
            expect(row).to_contain_text("Running")
            assert page.evaluate("document.activeElement.href") == focused
            row.locator("a.main").click()
            expect(page.locator(".banner")).to_contain_text("Not signed yet")
        finally:
            Path(FACTS["go"]).touch()
    assert attempt.returncode == 0
    expect(page.locator(".banner")).to_contain_text("The evidence verifies")


def curate_claims(page):
    page.goto(BASE + HOSTILE_REPO)
    press(page.locator("#suggested"), "Hold")
    expect(page.locator("#held article")).to_have_count(1)
    press(page, "Add a claim")
    page.get_by_label("Statement").fill("Prices are whole cents.\nNever floats.")
    page.get_by_label("Files and folders").fill("../outside")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("not a path in the repository")
    expect(page.get_by_label("Statement")).to_have_value(re.compile("Never floats"))
    page.get_by_label("Files and folders").fill("src/prices\n\n src/cart \n")
    press(page, "Save")
    claim = page.locator("article", has_text="Prices are")
    expect(claim.locator("code")).to_have_text(["src/prices", "src/cart"])
    press(claim, "Edit")
    page.get_by_label("Statement").fill("Prices are in pence.")
    press(page, "Save")
    press(claim, "Retire")
    expect(page.locator("#retired")).to_contain_text("in pence")
    page.once("dialog", lambda question: question.dismiss())
    press(claim, "Delete")
    page.once("dialog", lambda question: question.accept())
    press(claim, "Delete")
    expect(claim).to_have_count(0)


def curate_memory(page):
    notes = page.locator("#memory article")
    press(page, "Add a note")
    page.get_by_label("Name").fill("tests")
    page.get_by_label("Note").fill("make check")
    press(page, "Save")
    expect(notes).to_have_count(2)
    press(notes.filter(has_text="make check"), "Edit")
    page.get_by_label("Note").fill("make test\nmake lint")
    press(page, "Save")
    expect(notes.last).to_contain_text("make lint")
    page.once("dialog", lambda question: question.accept())
    press(notes.first, "Delete")
    expect(notes).to_have_count(1)
    expect(notes).to_contain_text("make lint")
    page.once("dialog", lambda question: question.accept())
    press(page, "Delete all")
    expect(page.locator("#memory")).to_contain_text("no notes")


def the_policy_stops_markup_that_got_through(page, complaints):
    def plant(route):
        response = route.fetch()
        script = "<script>document.title = 'pwned'</script></body>"
        route.fulfill(
            response=response, body=response.text().replace("</body>", script)
        )

    page.route(f"{BASE}/audit", plant)
    page.goto(f"{BASE}/audit")
    assert page.locator("body script").count() == 1 and page.title() != "pwned"
    assert any("Content Security Policy" in text for text in complaints), complaints


def main():
    with open_page() as page:
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        sign_in(page)
        look_at_every_page(page)
        review_an_attempt_by_keyboard(page)
        watch_an_attempt_run(page)
        curate_claims(page)
        curate_memory(page)
        # The wrong token and the claim that was refused.
        statuses = [re.sub(r".*status of (\d+).*", r"\1", text) for text in complaints]
        assert statuses == ["401", "400"], complaints
        assert all(url.startswith(BASE) for url in requests), requests
        the_policy_stops_markup_that_got_through(page, complaints)


main()
