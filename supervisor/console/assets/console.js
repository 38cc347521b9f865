// Keys, the theme and live lists. Every page works without this file.
"use strict";

const POLL_MS = 2000;
const STALE_MS = 3 * POLL_MS;
const DOUBLE_CLICK_MS = 600;
const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// This runs before the first paint, so a chosen theme never flashes.
root.dataset.theme = localStorage.getItem("theme") ?? "system";

function switchTheme() {
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = root.dataset.theme === "system" ? systemIsDark : root.dataset.theme === "dark";
  const other = isDark ? "light" : "dark";
  root.dataset.theme = isDark === systemIsDark ? other : "system";
  localStorage.setItem("theme", root.dataset.theme);
}

function moveThroughRows(step) {
  const rows = all("table.rows a.main, details.file > summary");
  const here = document.activeElement.closest("tr, summary");
  const index = rows.findIndex((row) => here?.contains(row));
  rows[index < 0 ? 0 : index + step]?.focus();
}

const showShortcuts = () => document.getElementById("shortcuts")?.showModal();

const KEYS = {
  j: () => moveThroughRows(1),
  k: () => moveThroughRows(-1),
  "/": () => document.querySelector(".filters input")?.select(),
  t: switchTheme,
  "?": showShortcuts,
};

let previousKey = "";
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") {
      event.preventDefault();
      event.target.blur();
    }
    return;
  }
  const section = all("[data-key]").find((link) => previousKey === "g" && link.dataset.key === event.key);
  const action = section ? () => section.click() : KEYS[event.key];
  previousKey = event.key;
  if (action) {
    event.preventDefault();
    action();
  }
});

addEventListener("click", (event) => {
  if (event.target.closest("#theme")) switchTheme();
  if (event.target.closest("#help")) showShortcuts();
});

// Arrow keys change a closed list at every step, so only a choice made by pointer applies at once.
let byPointer = false;
addEventListener("pointerdown", () => (byPointer = true));
addEventListener("keydown", (event) => {
  byPointer = false;
  if (event.key === "Enter" && event.target.matches(".filters select")) event.target.form.requestSubmit();
});
addEventListener("change", (event) => {
  if (byPointer && event.target.matches(".filters select")) event.target.form.requestSubmit();
});

addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// Keeps the address of a filtered list short enough to pass on.
addEventListener("formdata", (event) => {
  if (!event.target.matches(".filters")) return;
  for (const [name, value] of [...event.formData]) {
    if (value === "") event.formData.delete(name);
  }
});

// Parses the page without running or loading any of it. It gives null on any failure.
function loadAgain() {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", location.href);
    request.responseType = "document";
    request.timeout = 30_000;
    request.onloadend = () => resolve(request.status === 200 ? request.response : null);
    request.send();
  });
}

const keyOf = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;

// Makes `old` like `fresh`. What stays keeps its node, and so its focus, scrolling and typed text.
function morph(old, fresh) {
  if (old.isEqualNode(fresh) || keyOf(old) === "SPAN#live") return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  const spare = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  let place = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept && kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? child, place);
    if (kept) morph(kept, child);
  }
}

function keepingPlace(update) {
  const top = (node) => node.getBoundingClientRect().top;
  const inView = (node) => top(node) < innerHeight && node.getBoundingClientRect().bottom > 0;
  const focused = document.activeElement.closest("[data-live] *");
  const anchor = focused && inView(focused) ? focused : null;
  const before = anchor && top(anchor);
  // An output box counts its scrolling from its end, and follows that end only while it is there.
  const boxes = all(".output").filter((box) => box.scrollTop < 0);
  const fromStart = boxes.map((box) => box.scrollHeight + box.scrollTop);
  update();
  boxes.forEach((box, index) => (box.scrollTop = fromStart[index] - box.scrollHeight));
  if (anchor?.isConnected) scrollBy(0, top(anchor) - before);
}

let updated = performance.now();
const isSelecting = () => !getSelection().isCollapsed;

function showLive() {
  const mark = document.getElementById("live");
  const isFresh = performance.now() - updated < STALE_MS;
  const words = isSelecting() ? "Paused while text is selected" : isFresh ? "Live" : "Not updating";
  if (mark && mark.textContent !== words) mark.textContent = words;
  mark?.classList.toggle("lost", words !== "Live");
}

async function follow() {
  showLive();
  setInterval(showLive, POLL_MS / 8);
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden || isSelecting()) continue;
    const page = await loadAgain();
    if (isSelecting()) continue;
    const parts = all("[data-live]").map((old) => [old, page?.getElementById(old.id)]);
    const isWhole = parts.every(([, fresh]) => fresh);
    if (isWhole) keepingPlace(() => parts.forEach(([old, fresh]) => morph(old, fresh)));
    updated = isWhole ? performance.now() : -Infinity;
  }
}

// The second click of a double click must not land on a button of the page that the first one opened.
function ignoreSecondClick() {
  const buttons = document.getElementById("done") ? all("main button") : [];
  buttons.forEach((button) => (button.disabled = true));
  setTimeout(() => buttons.forEach((button) => (button.disabled = false)), DOUBLE_CLICK_MS);
}

addEventListener("DOMContentLoaded", follow);
addEventListener("DOMContentLoaded", ignoreSecondClick);
// After Back, the filters must be those of the list that is shown.
addEventListener("pageshow", () => all("form.filters").forEach((form) => form.reset()));
