// @ts-check
// The sidecar renders and escapes everything. This only fetches the page again.
"use strict";

// A tab in the background shows only its icon and its title.
const interval = 2000;
const hiddenInterval = 10000;

// A click is lost if its link is replaced between the press and the release.
let clickingUntil = 0;
addEventListener("pointerdown", () => (clickingUntil = performance.now() + 5000), true);
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (clickingUntil = performance.now() + 300), true);

/** @returns {Promise<Document>} */
async function fetchPage() {
  // The fleet's view names a page that costs ZooKeeper nothing, and takes only the header from it.
  const address = document.querySelector("main")?.dataset.refreshFrom ?? location.href;
  const reply = await fetch(address, { signal: AbortSignal.timeout(5000) });
  if (!reply.ok) throw new Error(reply.statusText);
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

/**
 * @param {Element | null} old
 * @param {Element | null} fresh
 */
function replace(old, fresh) {
  if (old && fresh && !old.isEqualNode(fresh)) old.replaceWith(fresh);
}

/**
 * Replacing a part would take away text that is being copied, or a link's focus.
 * @param {Element} part
 */
function inUse(part) {
  const selection = getSelection();
  return (selection?.type === "Range" && selection.containsNode(part, true)) || part.querySelector(":focus-visible") !== null;
}

/** @param {Document} page */
function show(page) {
  for (const part of ["title", "link[rel=icon]"]) replace(document.querySelector(part), page.querySelector(part));
  if (performance.now() < clickingUntil) return;
  document.querySelector("header")?.setAttribute("class", page.querySelector("header")?.className ?? "");
  for (const part of document.querySelectorAll("[data-refresh]")) {
    const paused = part.getAttribute("data-refresh") === "idle" && inUse(part);
    if (paused) part.classList.add("paused");
    else replace(part, page.getElementById(part.id));
  }
}

/** @returns {Promise<never>} */
async function keepFresh() {
  const notice = /** @type {HTMLElement} */ (document.getElementById("silence"));
  let shown = new Date();
  for (;;) {
    await new Promise((resolve) => {
      setTimeout(resolve, document.hidden ? hiddenInterval : interval);
      document.onvisibilitychange = resolve;
    });
    try {
      show(await fetchPage());
      shown = new Date();
      notice.hidden = true;
    } catch {
      notice.textContent = `The sidecar does not answer. This is what it said at ${shown.toLocaleTimeString()}.`;
      notice.hidden = false;
      document.title = "no answer · zksidecar";
      const icon = /** @type {HTMLLinkElement} */ (document.querySelector("link[rel=icon]"));
      icon.href = icon.href.replace(/fill='\w+'/, "fill='gray'");
    }
  }
}

keepFresh();
