// @ts-check
// The server renders every page, and they all work without this file. It keeps the verdict
// and the figures fresh or says why they are not, and lets "/" jump to the search box.
import { drawCharts, record } from "./charts.js";

const refreshMs = 3000;
const oldAfterMs = 12_000;
const timeoutMs = 35_000; // past the server's own

/** @typedef {{why: string, fix: string, signIn?: boolean}} Trouble */

/** @type {Record<string, Trouble>} */
const troubles = {
  signedOut: { why: "Your sign-in has expired", fix: "This says nothing about the service.", signIn: true },
  newToken: { why: "The admin token has changed", fix: "This says nothing about the service.", signIn: true },
  noServer: { why: "The dashboard's server does not answer", fix: "It may be down, or the network may be. Trying again." },
  noFigures: { why: "This page cannot be updated", fix: "Trying again." },
  slow: { why: "The server is slow to answer", fix: "Still waiting." },
  off: { why: "Live updates are off", fix: "" },
};

const live = /** @type {HTMLInputElement | null} Only a page of figures has it. */ (document.getElementById("live"));
const failedToLoad = document.body.hasAttribute("data-retry");
// fetch refuses a relative address on a page that was opened with a password in its own.
const here = location.origin + location.pathname + location.search;
const source = live || failedToLoad ? here : new URL("verdict", here).href;

/** @type {Trouble | undefined} */
let trouble;
let figuresAt = Date.now();
let verdictAt = figuresAt;
let asking = false;

/** Swaps in the live parts of a fresh page, and keeps what is open and the keyboard's place. @param {Document} fresh */
function update(fresh) {
  for (const open of document.querySelectorAll("details[open][id]")) fresh.getElementById(open.id)?.setAttribute("open", "");
  /** @param {Element | null} control */
  const nameOf = (control) => control?.getAttribute("href") ?? control?.parentElement?.id;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.isEqualNode(part)) continue;
    const focused = part.contains(document.activeElement) ? nameOf(document.activeElement) : null;
    part.replaceWith(next);
    const controls = /** @type {NodeListOf<HTMLElement>} */ (next.querySelectorAll("a, summary"));
    [...controls].find((control) => nameOf(control) === focused)?.focus({ preventScroll: true });
  }
}

/** Fetches and shows what is new. @returns {Promise<Trouble | undefined>} */
async function ask() {
  const response = await fetch(source, { redirect: "manual", headers: { "Tailrace-Refresh": "1" }, signal: AbortSignal.timeout(timeoutMs) });
  if (response.status === 401 && response.headers.get("WWW-Authenticate")?.includes('realm="Tailrace"')) return troubles.newToken;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const verdict = fresh.getElementById("verdict");
  if (!verdict?.hasAttribute("data-level")) {
    // Something in front has answered: with a redirect, a refusal or its login page, or for a server that is gone.
    return response.type === "opaqueredirect" || response.ok || [401, 403, 407].includes(response.status) ? troubles.signedOut : troubles.noServer;
  }
  if (failedToLoad && !fresh.body.hasAttribute("data-retry")) location.reload();
  if (verdict.dataset.level) verdictAt = Date.now();
  else if (!response.ok) return live ? troubles.noFigures : undefined;
  update(fresh);
  if (response.ok) figuresAt = Date.now();
  return live && !response.ok ? troubles.noFigures : undefined;
}

async function refresh() {
  if (asking || document.hidden || live?.checked === false) return;
  asking = true;
  trouble = await ask().catch(() => troubles.noServer);
  asking = false;
  if (live) record(!trouble);
  showAge();
}

/** @param {number} ms @returns {string} */
function roughly(ms) {
  const seconds = Math.round(ms / 1000);
  if (seconds < 90) return `${seconds} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** @param {string} id @param {string} text */
function write(id, text) {
  const element = document.getElementById(id);
  if (element && element.textContent !== text) element.textContent = text;
}

/** What is old loses its colour, and says how old it is and why. */
function showAge() {
  const now = Date.now();
  const age = now - (live ? figuresAt : verdictAt);
  const shown = live?.checked === false ? troubles.off : (trouble ?? (age > oldAfterMs ? troubles.slow : undefined));
  const verdictIsNews = shown === troubles.noFigures && now - verdictAt < oldAfterMs && verdictAt > figuresAt;
  document.body.classList.toggle("old-figures", Boolean(shown && live));
  document.body.classList.toggle("old-verdict", Boolean(shown) && !verdictIsNews);
  document.getElementById("stale")?.toggleAttribute("hidden", !shown);
  if (!shown) return;
  write("stale-why", shown.why);
  write("stale-fix", shown.fix);
  write("stale-age", `${live ? "The figures are" : "The verdict is"} ${roughly(age)} old.`);
  document.getElementById("sign-in")?.toggleAttribute("hidden", !shown.signIn);
  drawCharts();
}

if (live) record(true);
if (!document.getElementById("verdict")?.dataset.level) refresh();
setInterval(refresh, refreshMs);
setInterval(showAge, 1000);
for (const [target, event] of /** @type {const} */ ([[document, "visibilitychange"], [live, "change"]])) {
  target?.addEventListener(event, () => {
    showAge();
    refresh();
  });
}

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    const search = document.querySelector("header")?.querySelector("input");
    search?.focus();
    search?.select();
  }
});
