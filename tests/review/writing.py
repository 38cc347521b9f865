"""No change to claims or memory is lost, made twice, or made to something unseen."""

import json
import subprocess
from contextlib import contextmanager

from driver import BASE, FACTS, look_wide_and_narrow, open_page, press, runnerd
from playwright.sync_api import expect

REPO = "https://git.example.com/acme/new.git"


def claims(*words):
    return runnerd("claims", *words, "--repo", REPO)


def stored():
    return {it["id"]: it for it in json.loads(claims("list", "--json"))}


def set_memory(**notes):
    command = [*FACTS["runnerd"], "memory", "edit", "--repo", REPO]
    subprocess.run(command, input=json.dumps(notes), text=True, check=True)


def memory():
    return json.loads(runnerd("memory", "show", "--repo", REPO))


@contextmanager
def console(port):
    command = [*FACTS["runnerd"], "console", "--port", port]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def a_claim_with_evidence_for_a_repository_with_no_attempt(page):
    page.goto(f"{BASE}/repos")
    page.get_by_label("Repository to add").fill("shop")
    press(page, "Add")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was added")
    page.get_by_label("Repository to add").fill(REPO)
    press(page, "Add")
    press(page, "Add a claim")
    page.get_by_label("Statement").fill("Prices are whole cents.")
    page.get_by_label("Evidence 1").fill("We agreed on it.")
    page.get_by_label("Evidence 2").fill("https://git.example.com/acme/new/pull/4")
    page.get_by_label("Source 2").select_option("pull_request")
    page.get_by_role("button", name="Save").dblclick()
    expect(page.locator("#done")).to_contain_text("Added and held claim 1: Prices are")
    [claim] = stored().values()
    assert [it["source"] for it in claim["evidence"]] == ["quote", "pull_request"]


def a_claim_that_changed_is_shown_first(page):
    press(page, "Edit")
    claims("edit", "1", "--statement", "Prices are in pence.")
    page.get_by_label("Statement").fill("Prices are never floats.")
    press(page, "Save")
    expect(page.locator("#now")).to_contain_text("in pence")
    expect(page.get_by_label("Statement")).to_have_value("Prices are never floats.")
    look_wide_and_narrow(page, "conflict")
    press(page, "Save")
    page.get_by_text("History").click()
    expect(page.locator(".history")).to_contain_text("in pence")
    look_wide_and_narrow(page, "history")
    assert len(stored()[1]["evidence"]) == 2
    claims("retire", "1")
    for number, button in enumerate(["Hold", "Delete"]):
        page.goto(page.locator("nav.crumbs a").first.evaluate("it => it.href"))
        page.get_by_role("link", name="acme/new").click()
        claims("edit", "1", "--statement", f"Unseen wording {number}.")
        press(page, button)
        expect(page.get_by_role("alert")).to_contain_text("changed since you saw it")
        expect(page.locator("#retired")).to_contain_text(f"Unseen wording {number}.")


def a_second_click_holds_no_second_claim(page):
    claims("add", "--kind", "fact", "--statement", "Another.")
    claims("retire", "2")
    page.goto(f"{BASE}/repos")
    page.get_by_role("link", name="acme/new").click()
    # It clicks whatever Hold the next page has, as soon as that page is there.
    page.add_init_script(
        """addEventListener("DOMContentLoaded", () => setTimeout(() => {
          if (document.querySelector("#done")?.textContent.includes("Held claim"))
            document.querySelector("[value=hold]").click();
        }))"""
    )
    press(page, "Hold")
    expect(page.locator("#done")).to_contain_text("Held claim 2")
    expect(page.get_by_role("button", name="Hold")).to_be_enabled()
    assert [it["status"] for it in stored().values()] == ["held", "retired"]


def a_note_that_changed_is_shown_first(page):
    set_memory(b="one", c="two")
    page.reload()
    note = page.locator("#memory article", has_text="one")
    set_memory(a="first", b="one", c="two")
    press(note, "Edit")
    expect(page.get_by_label("Name")).to_have_value("b")
    set_memory(a="first", b="theirs", c="two")
    page.get_by_label("Note").fill("mine")
    press(page, "Save")
    expect(page.locator("#now")).to_contain_text("theirs")
    press(page, "Save")
    expect(page.locator("#done")).to_contain_text("Saved the note b")
    for button, value in [("Delete", "new"), ("Delete all", "newer")]:
        set_memory(a=value, b="mine", c="two")
        press(page.locator("#memory"), button)
        expect(page.get_by_role("alert")).to_contain_text("changed since you saw it")
        expect(page.locator("#memory article").first).to_contain_text(value)
    press(page, "Edit as JSON")
    set_memory(a="newer", b="mine", c="two", d="added meanwhile")
    page.get_by_label("A JSON object").fill('{"a": "only"}')
    press(page, "Save")
    expect(page.locator("#done")).to_contain_text("Saved the memory")
    assert memory() == {"a": "only", "d": "added meanwhile"}


def two_consoles_are_independent_and_a_restart_loses_no_form(page):
    with console("8100") as link:
        page.goto(f"{link}&next=/console/repos")
        page.get_by_role("link", name="acme/new").click()
        press(page, "Add a note")
        page.get_by_label("Name").fill("tests")
        page.get_by_label("Note").fill("make check\nmake lint")
    with console("8100") as link:
        press(page, "Save")
        expect(page.locator("dl")).to_contain_text("make lint")
        look_wide_and_narrow(page, "send-again")
        page.get_by_label("Token").fill(link)
        press(page, "Send again")
        expect(page.locator("#done")).to_contain_text("Saved the note tests")
    assert memory()["tests"] == "make check\nmake lint"
    page.goto(BASE)
    expect(page.locator("h1")).to_have_text("Attempts")


with open_page() as page:
    page.on("dialog", lambda question: question.accept())
    page.goto(FACTS["link"])
    a_claim_with_evidence_for_a_repository_with_no_attempt(page)
    a_claim_that_changed_is_shown_first(page)
    a_note_that_changed_is_shown_first(page)
    a_second_click_holds_no_second_claim(page)
    two_consoles_are_independent_and_a_restart_loses_no_form(page)
