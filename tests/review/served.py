"""The console as the daemon serves it: the queue, and what an admin can have done."""

from pathlib import Path

from driver import BASE, FACTS, look_wide_and_narrow, open_page, press
from playwright.sync_api import expect


def visit(page, name):
    page.goto(f"{BASE}/attempts/{FACTS[name]}")


def only_an_admin_has_the_buttons(page):
    page.goto(f"{BASE}/login?token={FACTS['maintainer']}")
    for name in ["queued", "running", "unpushed", "asked"]:
        visit(page, name)
        expect(page.locator("main button")).to_have_count(0)
    page.goto(FACTS["link"])


def an_attempt_shows_its_model_services_and_pull_request(page):
    visit(page, "asked")
    expect(page.locator("#usage")).to_contain_text("1 call")
    expect(page.locator("#usage")).to_contain_text("redis:7 started")
    expect(page.get_by_role("link", name="#2")).to_have_attribute("href", FACTS["pull"])
    look_wide_and_narrow(page, "asked")
    page.get_by_role("link", name=FACTS["url"]).click()
    expect(page.locator("#policy")).to_contain_text("ask_human")
    page.goto(f"{BASE}/audit")
    expect(page.locator("tbody")).to_contain_text("started the service redis:7")
    look_wide_and_narrow(page, "daemon-audit")


def cancel_from_the_queue_and_while_it_runs(page):
    page.goto(f"{BASE}/fleet")
    look_wide_and_narrow(page, "daemon-fleet")
    page.get_by_role("link", name="Queued 1").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Wait in the queue").click()
    expect(page.locator(".banner")).to_have_text("It waits for a free slot.")
    look_wide_and_narrow(page, "daemon-queued")
    watcher = page.context.new_page()
    watcher.goto(f"{BASE}/fleet/attempts")
    press(page, "Cancel the attempt")
    expect(page.locator("#done")).to_contain_text("Cancelled the attempt")
    expect(page.locator(".title .badge")).to_have_text("Cancelled")
    expect(watcher.locator(f"#{FACTS['queued']} .badge")).to_have_text("Cancelled")
    look_wide_and_narrow(watcher, "daemon-dispatched")
    watcher.close()
    visit(page, "running")
    press(page, "Cancel the attempt")
    expect(page.locator(".title .badge")).to_have_text("Cancelled")
    page.goto(BASE)
    expect(page.locator(".badge", has_text="Cancelled")).to_have_count(2)
    look_wide_and_narrow(page, "daemon-attempts")


def push_again(page):
    visit(page, "unpushed")
    press(page, "Try the push again")
    expect(page.locator("main")).to_contain_text("It failed again")
    Path(FACTS["lock"]).unlink()
    visit(page, "unpushed")
    press(page, "Try the push again")
    expect(page.locator("#done")).to_contain_text("The change is on work")
    expect(page.locator(".title .badge")).to_have_text("Published")


def answer_once(page):
    late = page.context.new_page()
    for tab, text in [(page, "Bonjour"), (late, "Hola")]:
        visit(tab, "asked")
        tab.get_by_label("Your answer").fill(text)
    press(page, "Send")
    expect(page.locator("#done")).to_contain_text("Sent your answer")
    expect(page.locator("#change")).to_contain_text("Bonjour")
    press(late, "Send")
    expect(late.get_by_role("alert")).to_contain_text("the session has gone on")
    expect(late.get_by_label("Your answer")).to_have_value("Hola")


with open_page() as page:
    page.on("dialog", lambda question: question.accept())
    only_an_admin_has_the_buttons(page)
    an_attempt_shows_its_model_services_and_pull_request(page)
    cancel_from_the_queue_and_while_it_runs(page)
    push_again(page)
    answer_once(page)
