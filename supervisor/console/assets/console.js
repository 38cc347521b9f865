// Keys, the theme and live lists. Every page works without this file.
"use strict";

const POLL_MS = 2000;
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
    request.timeout = 60_000;
    request.onloadend = () => resolve(request.status === 200 ? request.response : null);
    request.send();
  });
}

function replaceKeepingPlace(old, fresh) {
  const focused = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const scrolled = new Map(all(".tall", old).map((box) => [box.parentElement.id, box.scrollTop]));
  old.replaceWith(fresh);
  for (const box of all(".tall", fresh)) box.scrollTop = scrolled.get(box.parentElement.id) ?? 0;
  all("a", fresh).find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

function showLive(connected) {
  const mark = document.getElementById("live");
  const words = connected ? "Live" : "Not updating";
  if (mark && mark.textContent !== words) mark.textContent = words;
  mark?.classList.toggle("lost", !connected);
}

async function follow() {
  showLive(true);
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (document.hidden || !getSelection().isCollapsed) continue;
    const page = await loadAgain();
    const parts = all("[data-live]").map((old) => [old, page?.getElementById(old.id)]);
    for (const [old, fresh] of parts) {
      if (fresh && !fresh.isEqualNode(old)) replaceKeepingPlace(old, fresh);
    }
    showLive(parts.every(([, fresh]) => fresh));
  }
}

addEventListener("DOMContentLoaded", follow);
