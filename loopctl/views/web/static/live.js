// Keeps a page up to date. It fetches the page again and changes only what differs, so that focus,
// selection, scroll positions, typed text and open details all stay as the reader left them.
"use strict";

const EVERY = 300; // ms
const WHILE_OFFLINE = 2000;
const SETTLE = 1000; // how long a new approval card takes no clicks
const main = document.querySelector("main");
let stamp = "";
let failures = 0; // in a row

const isSame = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

function update(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.isEqualNode(fresh)) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "inert" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...shown.children]) {
    if (!child.id || ids.has(child.id)) continue;
    child.remove();
    settle(child);
  }
  const byId = new Map([...shown.children].map((child) => [child.id, child]));
  let next = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    const match = child.id ? byId.get(child.id) : next && isSame(next, child) && next;
    if (!match) {
      shown.insertBefore(child, next);
      settle(child);
      continue;
    }
    // Moving an element would take its focus away, so what stands before it goes instead.
    while (next !== match) next = remove(next, byId);
    next = next.nextSibling;
    byId.delete(child.id);
    update(match, child);
  }
  while (next) next = remove(next, byId);
}

function remove(node, byId) {
  const after = node.nextSibling;
  byId.delete(node.id);
  node.remove();
  return after;
}

// A click that was meant for one card must not land on another that has just taken its place.
function settle(node) {
  if (!node.matches?.("[data-settle]")) return;
  for (const form of main.querySelectorAll("[data-settle] form")) {
    if (form.contains(document.activeElement)) continue;
    form.inert = true;
    setTimeout(() => (form.inert = false), SETTLE);
  }
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "If-None-Match": stamp } });
  if (response.status === 304) return;
  if (response.status >= 500) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // What an action said is sent only once. It stays until the title shows another status.
  const said = document.getElementById("said");
  if (said && page.title === document.title) page.querySelector("main").prepend(said.cloneNode(true));
  update(main, page.querySelector("main"));
  document.title = page.title;
  stamp = response.headers.get("ETag") ?? "";
}

// One failure means nothing: Firefox aborts a fetch as soon as a link or a button is pressed.
async function follow() {
  if (!document.hidden) failures = await refresh().then(() => 0, () => failures + 1);
  const isOffline = failures > 1;
  document.getElementById("offline").hidden = !isOffline;
  if (main.hasAttribute("data-live")) setTimeout(follow, isOffline ? WHILE_OFFLINE : EVERY);
}

if (main.hasAttribute("data-live")) setTimeout(follow, EVERY);

// A double click must not act twice. A later one is let through, as the first may have been stopped.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (document.body.ariaBusy) event.preventDefault();
  document.body.ariaBusy = "true";
  setTimeout(() => (document.body.ariaBusy = null), SETTLE);
});
addEventListener("pageshow", () => (document.body.ariaBusy = null));

// Once the inputs change, the launch card no longer says what would run.
document.getElementById("inputs")?.addEventListener("input", () => {
  document.querySelector("#launch-card button")?.setAttribute("disabled", "");
});

document.getElementById("inputs")?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  if (!event.target.matches("textarea")) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

// A refusal is about what was in the form before.
addEventListener("input", () => document.querySelector("#refusal, #said.red")?.remove());

addEventListener("keydown", (event) => {
  const open = document.querySelector(".confirm[open]");
  if (event.key !== "Escape" || !open) return;
  open.open = false;
  open.querySelector("summary").focus();
});
