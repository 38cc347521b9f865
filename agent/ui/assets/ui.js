// Follows the session's feed, and sends what the person does. Text never becomes markup here.

const TOKEN = new URLSearchParams(location.search).get("token") ?? "";
const KERNEL =
  /(?<comment>;.*)|(?<string>"(?:[^"\\]|\\[^])*"?)|(?<constant>(?<![^\s()[\]])(?::[^\s()[\]]+|#\w+|-?\d[\d.]*))|(?<form>(?<=\()(?:define|deftest|lambda|vau|if|cond|when|unless|let\*?|sequence|perform|try)(?=\s))/g;

/**
 * @template {HTMLElement} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function find(selector, type) {
  const element = document.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`The page has no ${selector}`);
}

const problem = find("#problem", HTMLElement);
const auto = find("#auto", HTMLInputElement);
const message = find("#say textarea", HTMLTextAreaElement);
const file = find("#name", HTMLSelectElement);
const source = find("#text", HTMLTextAreaElement);
const colours = find("#colours", HTMLElement);
/** The source as it was last read. */
let opened = { name: "", text: "", version: "" };

/** @type {(path: string, query?: Record<string, string>) => string} */
const address = (path, query) => `${path}?${new URLSearchParams({ token: TOKEN, ...query })}`;

/** @param {string} text */
function complain(text) {
  problem.textContent = text;
  problem.hidden = !text;
}

/**
 * Gives null, and says why, unless the server agrees.
 * @param {string} url
 * @param {RequestInit} [options]
 */
async function ask(url, options) {
  const response = await fetch(url, options).catch(() => null);
  complain(response?.ok ? "" : ((await response?.text()) ?? "The agent does not answer."));
  return response?.ok ? response : null;
}

/** @param {Record<string, unknown>} action */
function act(action) {
  const headers = { "content-type": "application/json" };
  return ask(address("/do"), { method: "POST", headers, body: JSON.stringify(action) });
}

/**
 * Parses the news without running or loading any of it.
 * @param {string} since
 * @returns {Promise<Document | null>}
 */
function news(since) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", address("/feed", { since }));
    request.responseType = "document";
    request.onloadend = () => resolve(request.status === 200 ? request.response : null);
    request.send();
  });
}

async function follow() {
  for (let since = "0"; ; ) {
    const fresh = await news(since);
    const state = find("#state", HTMLElement);
    if (!fresh) state.replaceChildren("Not connected");
    const isAtEnd = innerHeight + scrollY > document.body.scrollHeight - 80;
    for (const part of [...(fresh?.body.children ?? [])]) {
      const old = document.getElementById(part.id);
      if (!old) find("#items", HTMLElement).append(part);
      else if (!old.isEqualNode(part)) old.replaceWith(part);
    }
    const now = find("#state", HTMLElement).dataset;
    since = now.revision ?? "0";
    auto.checked = "auto" in now;
    if (isAtEnd) scrollTo(0, document.body.scrollHeight);
    await new Promise((resolve) => setTimeout(resolve, fresh ? 30 : 2000));
  }
}

function highlight() {
  const text = `${source.value}\n`;
  const parts = new DocumentFragment();
  let end = 0;
  for (const match of text.matchAll(KERNEL)) {
    const span = document.createElement("span");
    span.className = Object.entries(match.groups ?? {}).find(([, found]) => found)?.[0] ?? "";
    span.textContent = match[0];
    parts.append(text.slice(end, match.index), span);
    end = match.index + match[0].length;
  }
  colours.replaceChildren(parts, text.slice(end));
}

/** @param {string} name */
async function read(name) {
  const response = await ask(address("/source", { name }));
  if (response) opened = { name, ...(await response.json()) };
  return response;
}

const isUnsaved = () => source.value !== opened.text.replaceAll("\r\n", "\n");

async function openSource() {
  const mayLeave = !isUnsaved() || confirm(`Drop your changes to ${opened.name}?`);
  if (mayLeave && (await read(file.value))) source.value = opened.text;
  file.value = opened.name || file.value;
  highlight();
}

/** @param {string} id */
function togglePanel(id) {
  for (const panel of document.querySelectorAll("aside")) panel.hidden = panel.id !== id || !panel.hidden;
  if (id === "source" && !isUnsaved()) openSource();
}

addEventListener("click", async ({ target }) => {
  const button = target instanceof Element && target.closest("button");
  if (!button) return;
  const { action, panel, question, answer } = button.dataset;
  if (action) act({ action });
  if (panel) togglePanel(panel);
  if (answer) act({ action: "answer", question: Number(question), answer });
  if (button.id === "save" && (await act({ ...opened, action: "save", text: source.value }))) read(opened.name);
});

addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  const fields = Object.fromEntries(new FormData(form));
  if (await act({ ...fields, action: form.id, is_kept: "is_kept" in fields })) form.reset();
});

addEventListener("beforeunload", (event) => {
  if (isUnsaved()) event.preventDefault();
});
message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  message.form?.requestSubmit();
});
auto.addEventListener("change", () => act({ action: "auto", is_on: auto.checked }));
file.addEventListener("change", openSource);
source.addEventListener("input", highlight);
source.addEventListener("scroll", () => colours.scrollTo(source.scrollLeft, source.scrollTop));
follow();
