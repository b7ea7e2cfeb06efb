// @ts-check
// The server renders every page, and they all work without this file. It adds the
// charts, keeps the overview fresh, and lets "/" jump to the search box.
"use strict";

const refreshMs = 3000;
const windowMs = 5 * 60 * 1000;
const storageKey = "tailrace " + location.pathname;

/** @typedef {{at: number, values: Record<string, number | null>}} Sample */

/** @type {Sample[]} The tab keeps them, so a visit to another page loses none. */
let samples = JSON.parse(sessionStorage.getItem(storageKey) ?? "[]");

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value @param {string | undefined} unit @returns {string} */
function format(value, unit) {
  if (unit !== "seconds") return compact.format(value);
  return value < 1 ? compact.format(value * 1000) + " ms" : compact.format(value) + " s";
}

/** The round number that tops a chart. @param {number} peak @returns {number} */
function ceiling(peak) {
  if (peak <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(peak));
  return power * ([1.5, 2, 3, 5, 8].find((step) => step * power > peak) ?? 10);
}

/** @param {HTMLElement} chart @param {number} now */
function draw(chart, now) {
  const name = chart.dataset.series ?? "";
  const span = Math.max(now - samples[0].at, 30_000);
  const top = ceiling(Math.max(...samples.map((sample) => sample.values[name] ?? 0)));

  /** @type {{x: number, y: number}[][]} A line is broken where nothing was measured. */
  const runs = [];
  let last = -Infinity;
  for (const { at, values } of samples) {
    const value = values[name];
    if (value === null) continue;
    if (at - last > 4 * refreshMs) runs.push([]);
    runs[runs.length - 1].push({ x: 100 - (100 * (now - at)) / span, y: 100 - (100 * value) / top });
    last = at;
  }
  const lines = runs.map((run) => `M${run[0].x},${run[0].y}` + run.map(({ x, y }) => `L${x},${y}`).join(""));
  chart.querySelector(".line")?.setAttribute("d", lines.join(""));
  chart.querySelector(".area")?.setAttribute("d", lines.map((line, i) => `${line}V100H${runs[i][0].x}Z`).join(""));
  chart.querySelector(".top")?.replaceChildren(format(top, chart.dataset.unit));
  chart.querySelector(".from")?.replaceChildren(span < 90_000 ? `${Math.round(span / 1000)} s ago` : `${Math.round(span / 60_000)} min ago`);
}

function record() {
  const now = Date.now();
  /** @type {Sample["values"]} */
  const values = {};
  for (const figure of document.querySelectorAll("data[id]")) {
    const value = figure.getAttribute("value");
    values[figure.id] = value ? Number(value) : null;
  }
  samples = [...samples.filter((sample) => now - sample.at < windowMs), { at: now, values }];
  sessionStorage.setItem(storageKey, JSON.stringify(samples));
  for (const chart of document.querySelectorAll("figure")) draw(chart, now);
}

/** Swaps in the live parts of a fresh page, and keeps the keyboard's place. @param {Document} fresh */
function update(fresh) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.isEqualNode(part)) continue;
    const focused = part.contains(document.activeElement) ? document.activeElement?.getAttribute("href") : null;
    part.replaceWith(next);
    [...next.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
}

/** @param {HTMLInputElement} live @param {HTMLElement} stale */
async function refresh(live, stale) {
  if (live.checked && !document.hidden) {
    try {
      // fetch refuses a relative address on a page that was opened with a password in its own.
      const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(15_000) });
      if (!response.ok) throw new Error(response.statusText);
      update(new DOMParser().parseFromString(await response.text(), "text/html"));
      record();
      stale.hidden = true;
    } catch {
      stale.hidden = false;
    }
  }
  setTimeout(refresh, refreshMs, live, stale);
}

const live = document.getElementById("live");
const stale = document.getElementById("stale");
if (live instanceof HTMLInputElement && stale) {
  record();
  setTimeout(refresh, refreshMs, live, stale);
}

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    const search = document.querySelector("header")?.querySelector("input");
    search?.focus();
    search?.select();
  }
});
