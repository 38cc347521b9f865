"""What the scripts that drive the console in Chromium share."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

FACTS = json.loads(sys.argv[1])
BASE = FACTS["link"].split("/login")[0]
WIDE = {"width": 1360, "height": 800}
expect.set_options(timeout=60_000)

# Text that lies beyond the right edge, or that spills out of its label.
UNREADABLE = """() => {
  const beyond = [...document.querySelectorAll("main :is(td, dd, h1, button, .tag)")]
    .filter((it) => it.getBoundingClientRect().right > innerWidth + 1);
  const spilled = [...document.querySelectorAll("dt, .stat, .bar a")]
    .filter((it) => it.scrollWidth > it.clientWidth + 1);
  return [...beyond, ...spilled].map((it) => it.outerHTML.slice(0, 200));
}"""


@contextmanager
def open_page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        context = browser.new_context(viewport=WIDE, ignore_https_errors=True)
        context.set_default_timeout(60_000)
        yield context.new_page()


def press(within, name):
    within.locator("button, a.button").get_by_text(name, exact=True).first.click()


def runnerd(*words):
    command = [*FACTS["runnerd"], *words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def photograph(page, name, whole=True):
    file = Path(FACTS["screenshots"], f"{name}.png")
    clip = {"x": 0, "y": 0, "width": page.viewport_size["width"], "height": 2400}
    page.screenshot(path=file, full_page=whole, clip=clip, caret="initial")


def look_wide_and_narrow(page, name):
    """The page must be readable on a phone, and in a narrow window with text of twice the size."""
    photograph(page, name)
    settings = page.context.new_cdp_session(page)
    for suffix, width, size in [("phone", 375, 16), ("large", 760, 32)]:
        page.set_viewport_size({"width": width, "height": 2400})
        settings.send("Page.setFontSizes", {"fontSizes": {"standard": size}})
        # A picture of the whole page would undo that setting.
        photograph(page, f"{name}-{suffix}", whole=False)
        text = page.evaluate("parseFloat(getComputedStyle(document.body).fontSize)")
        assert abs(text - size * 13 / 16) < 0.1, (name, text)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        assert (unreadable := page.evaluate(UNREADABLE)) == [], (name, unreadable)
    settings.send("Page.setFontSizes", {"fontSizes": {"standard": 16}})
    page.set_viewport_size(WIDE)
