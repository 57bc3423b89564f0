// The pages work without this file. It refreshes them in place, and adds keys and copy buttons.

const refreshEvery = 4000;
const main = document.querySelector("main");
const stale = document.getElementById("stale");
const ticks = () => [...main.querySelectorAll('input[name="id"][type="checkbox"]')];

// Refreshing

/** Whether the reader is using a node, so that it must stay even if the server's page has lost it. */
function inUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement)
    || node.querySelector?.('input[name="id"]:checked')
    || (!selection.isCollapsed && selection.containsNode(node, true));
}

const sameKind = (a, b) => a.nodeName === b.nodeName && key(a) === key(b);

// A form's "id" property is its field of that name, if it has one.
const key = (node) => node.getAttribute?.("id") ?? "";

/** Makes a node like its fresh copy. Nodes are kept where they can be, and with them focus, typing and scrolling. */
function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue && !inUse(node)) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.matches("output, [data-copy]") || (node.matches("select") && inUse(node))) return;
  for (const { name } of [...node.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }

  const unused = new Set(node.childNodes);
  const pairs = [...fresh.childNodes].map((child) => {
    const old = unused.values().find((candidate) => sameKind(candidate, child));
    unused.delete(old);
    return [old, child];
  });
  for (const old of unused) {
    if (!(old.nodeName === "TR" && inUse(old))) old.remove();
  }
  let next = node.firstChild;
  for (const [old, child] of pairs) {
    while (unused.has(next)) next = next.nextSibling;
    if (old === next) {
      next = next.nextSibling;
    } else {
      const focused = old?.contains(document.activeElement) && document.activeElement;
      node.insertBefore(old ?? child, next);
      if (focused) focused.focus({ preventScroll: true });
    }
    if (old) morph(old, child);
  }
}

let refreshedAt = new Date();
let timer;
let loading = false;

async function refresh(headers = {}) {
  if (loading || !main.hasAttribute("data-live")) return;
  clearTimeout(timer);
  loading = true;
  try {
    if (document.hidden) return;
    const reply = await fetch(location.href, { headers, signal: AbortSignal.timeout(35000) });
    if (reply.status === 401) return location.reload();
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!reply.ok) return showStale(fresh.getElementById("problem")?.textContent ?? `The server answered ${reply.status}.`);
    if (document.getElementById("problem")) return location.reload();
    morph(main, fresh.querySelector("main"));
    document.title = fresh.title;
    stale.hidden = true;
    refreshedAt = new Date();
    countTicks();
    document.dispatchEvent(new Event("refreshed"));
  } catch {
    showStale("The server does not answer.");
  } finally {
    loading = false;
    refreshLater();
  }
}

/** An old page must not pass for a healthy queue. */
function showStale(why) {
  stale.textContent = `This page is from ${refreshedAt.toLocaleTimeString()}, and cannot be refreshed. ${why}`;
  stale.hidden = false;
}

// The header lets the server reuse another browser's answer for longer.
function refreshLater() {
  timer = setTimeout(refresh, refreshEvery, { "Canaryq-Refresh": "timer" });
}

refreshLater();
document.addEventListener("visibilitychange", () => refresh());

// The news of an action is shown once, and not again after a reload.
const address = new URL(location.href);
if (address.searchParams.has("did")) {
  address.searchParams.delete("did");
  address.searchParams.delete("n");
  history.replaceState(null, "", address);
}

// Selecting, copying and submitting

function countTicks() {
  const all = ticks();
  const ticked = all.filter((box) => box.checked).length;
  const [output, every] = ["ticked", "tick-all"].map((id) => document.getElementById(id));
  if (!output) return;
  output.value = ticked;
  every.checked = ticked > 0 && ticked === all.length;
  every.indeterminate = ticked > 0 && ticked < all.length;
}

addEventListener("pageshow", ({ persisted }) => {
  if (persisted && document.querySelector("[aria-busy]")) location.reload();
  countTicks();
});

// Keys step through a menu's options one by one, so only a pointer's choice is final.
let pointing = false;
document.addEventListener("pointerdown", () => { pointing = true; });
document.addEventListener("keydown", () => { pointing = false; });

document.addEventListener("change", ({ target }) => {
  if (target.id === "tick-all") for (const box of ticks()) box.checked = target.checked;
  if (pointing && target.matches("[data-submit]")) target.form.requestSubmit();
  countTicks();
});

// An order can take seconds, and a second click must not run a schedule twice.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.hasAttribute("aria-busy")) event.preventDefault();
  form.setAttribute("aria-busy", "true");
  main.removeAttribute("data-live");
});

document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-back]")) history.back();
  if (!target.matches("[data-copy]")) return;
  const code = target.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch { // Only a secure page has a clipboard.
    getSelection().selectAllChildren(code);
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => { target.textContent = "Copy"; }, 2000);
});

// Keys

function move(step) {
  const links = [...main.querySelectorAll("[data-row]")];
  const at = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
  links[Math.min(Math.max(at + step, 0), links.length - 1)]?.focus();
}

const keys = {
  "/": () => document.getElementById("find")?.focus(),
  j: () => move(1),
  k: () => move(-1),
  x: () => document.activeElement.closest("tbody tr")?.querySelector('input[type="checkbox"]')?.click(),
  r: refresh,
};

document.addEventListener("keydown", (event) => {
  const typing = event.target.matches('input:not([type="checkbox"]), select');
  if (typing && event.key === "Escape") event.target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
});
