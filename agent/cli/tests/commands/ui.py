"""Drives the agent's page in Chromium, and then tries to drive it from another origin."""

import http.client
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

FACTS = json.loads(sys.argv[1])
BASE, TOKEN = FACTS["link"].split("/?token=")
expect.set_options(timeout=60_000)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def idle(page):
    expect(page.get_by_role("status")).to_have_text("Ready")


def say(page, text):
    idle(page)
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator(".said").last).to_have_text(text)


def shoot(page, name):
    page.screenshot(path=Path(FACTS["screenshots"]) / f"{name}.png")


def settings(page):
    expect(page.locator("#state")).to_contain_text("no model")
    idle(page)
    click(page, "Settings")
    page.get_by_label("Variable").select_option("ANTHROPIC_API_KEY")
    page.get_by_label("Key", exact=True).fill(f" {FACTS['key']} ")
    page.get_by_label("Keep it").check()
    click(page, "Set the key")
    expect(page.locator("#state")).to_contain_text("anthropic/")
    idle(page)
    page.get_by_label("Model").fill("anthropic/other")
    click(page, "Use this model")
    expect(page.locator("#state")).to_contain_text("anthropic/other")
    expect(page.locator("#keys")).to_contain_text("ANTHROPIC_API_KEY")
    assert FACTS["key"] not in page.content()
    shoot(page, "settings")
    click(page, "Settings")


def approvals(page):
    card = page.locator(".question.open")
    say(page, "Fix it")
    expect(card.locator(".added").last).to_have_text("+three")
    shoot(page, "approval")
    click(page, "Approve")
    expect(card).to_contain_text("touch denied")
    # A reloaded page has the whole feed, and the open question.
    page.reload()
    click(page, "Deny")
    expect(card).to_contain_text("<img src=x")
    click(page, "Always for write_file")
    expect(page.locator(".reply")).to_contain_text("\\u{202e}")
    expect(page.locator(".receipt")).to_contain_text("3 approved by you · 1 denied")
    expect(
        page.locator("details", has_text="edit_file: src/a.txt")
        .locator(".removed")
        .last
    ).to_have_text("-two")
    assert page.locator("#items img").count() == 0
    shoot(page, "chat")
    idle(page)
    click(page, "Undo")
    expect(page.locator("article").last.locator(".hint")).to_be_visible()


def stopping_and_the_switch(page):
    say(page, "Think")
    expect(page.locator(".reply").last).to_have_text("Let me")
    click(page, "Undo")
    expect(page.get_by_role("alert")).to_contain_text("busy")
    click(page, "Stop")
    expect(page.locator("article").last).to_have_text("Stopped.")
    say(page, "Make it")
    expect(page.locator(".question.open")).to_contain_text("touch automatic")
    page.get_by_label("Approve all").click()
    expect(page.locator(".receipt").last).to_contain_text("1 auto-approved")
    expect(page.get_by_label("Approve all")).to_be_checked()


def editing(page):
    idle(page)
    click(page, "Source")
    expect(page.locator("#colours .form").first).to_have_text("define")
    click(page, "Run tests")
    expect(page.locator("#tests .good")).to_contain_text("4 tests passed")
    source = page.get_by_label("Source")
    text = source.input_value()
    idle(page)
    source.fill(text + "(")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("src/main.ikr:")
    source.fill(text.replace("the smallest change", "the boldest change"))
    click(page, "Save")
    expect(page.locator("article").last).to_contain_text("Saved src/main.ikr")
    idle(page)
    click(page, "Run tests")
    expect(page.locator("#tests .bad")).to_contain_text("Make the boldest change")
    shoot(page, "source")
    say(page, "Again")
    expect(page.locator(".reply").last).to_have_text("Boldly.")
    idle(page)
    with open(FACTS["source"], "a") as file:
        file.write("; From another editor.\n")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("has changed since you opened it")
    page.get_by_label("File").select_option(".jern/policy.ikr")
    expect(page.locator("#colours")).to_contain_text("tool-policy")
    source.fill("(define (tool-polcy call) :allow)")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("define tool-policy")


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


def status(method, path, **headers):
    connection = http.client.HTTPConnection(BASE.removeprefix("http://"))
    body = json.dumps({"action": "say", "text": "Driven"}) if method == "POST" else None
    connection.request(
        method, path, body, {"content-type": "application/json", **headers}
    )
    return connection.getresponse().status


def strangers(browser, page):
    for path in [
        "/",
        "/feed?since=0",
        "/source?name=src/main.ikr",
        "/ui.js",
        "/?token=",
        f"/?token={'0' * 64}",
    ]:
        assert status("GET", path) == 403, path
    assert status("POST", "/do") == 403
    assert status("POST", f"/do?token={TOKEN}", Origin="http://example.com") == 403
    assert status("GET", f"/?token={TOKEN}", Host="example.com") == 403
    assert status("GET", f"/source?token={TOKEN}&name=src/main.ikr") == 200
    assert status("GET", f"/source?token={TOKEN}&name=../../src/a.txt") == 409

    # Even a site that has learnt the token gets nowhere.
    site = HTTPServer(("127.0.0.1", 0), OtherSite)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    other = browser.new_page()
    other.goto(f"http://127.0.0.1:{site.server_port}/")
    outcomes = other.evaluate(
        """async ([base, token]) => {
            const body = JSON.stringify({action: "say", text: "Driven"});
            const headers = {"content-type": "application/json"};
            const tried = await Promise.allSettled([
                fetch(`${base}/do?token=${token}`, {method: "POST", headers, body}),
                fetch(`${base}/do?token=${token}`, {method: "POST", mode: "no-cors", body}),
                fetch(`${base}/feed?since=0&token=${token}`),
            ]);
            const frame = document.createElement("iframe");
            frame.src = `${base}/?token=${token}`;
            await new Promise((done) => document.body.appendChild(frame).onload = done);
            return tried.map((it) => it.status);
        }""",
        [BASE, TOKEN],
    )
    assert outcomes == ["rejected"] * 3, outcomes
    assert other.frames[1].locator("#say").count() == 0
    page.reload()
    expect(page.locator(".said")).to_have_text(["Fix it", "Think", "Make it", "Again"])


with sync_playwright() as playwright:
    chromium = playwright.chromium.launch(executable_path="/usr/bin/chromium")
    tab = chromium.new_page(viewport={"width": 1440, "height": 900})
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.goto(FACTS["link"])
    for part in [settings, approvals, stopping_and_the_switch, editing]:
        part(tab)
    strangers(chromium, tab)
    assert tab.title() == "runnerd agent"
    assert errors == [], errors
