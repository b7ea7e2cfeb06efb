// @ts-check
// Each figure of a page is charted from the values that its <data> has had.

const windowMs = 5 * 60 * 1000;
const gapMs = 10_000;
const storageKey = "tailrace " + location.pathname + location.search;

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
  const span = Math.max(now - (samples[0]?.at ?? now), 30_000);
  const top = ceiling(Math.max(...samples.map((sample) => sample.values[name] ?? 0)));

  /** @type {{x: number, y: number}[][]} A line is broken where nothing was measured. */
  const runs = [];
  let last = -Infinity;
  for (const { at, values } of samples) {
    const value = values[name];
    if (value == null) {
      last = -Infinity;
      continue;
    }
    if (at - last > gapMs) runs.push([]);
    runs[runs.length - 1].push({ x: 100 - (100 * (now - at)) / span, y: 100 - (100 * value) / top });
    last = at;
  }
  const lines = runs.map((run) => `M${run[0].x},${run[0].y}` + run.map(({ x, y }) => `L${x},${y}`).join(""));
  chart.querySelector(".line")?.setAttribute("d", lines.join(""));
  chart.querySelector(".area")?.setAttribute("d", lines.map((line, i) => `${line}V100H${runs[i][0].x}Z`).join(""));
  chart.querySelector(".top")?.replaceChildren(format(top, chart.dataset.unit));
  chart.querySelector(".from")?.replaceChildren(span < 90_000 ? `${Math.round(span / 1000)} s ago` : `${Math.round(span / 60_000)} min ago`);
}

/** Draws the charts up to now. A line ends at its last sample. */
export function drawCharts() {
  const now = Date.now();
  samples = samples.filter((sample) => now - sample.at < windowMs);
  for (const chart of document.querySelectorAll("figure[data-series]")) draw(/** @type {HTMLElement} */ (chart), now);
}

/** Takes a sample of the page's figures. With measured false it only breaks the lines. @param {boolean} measured */
export function record(measured) {
  /** @type {Sample["values"]} */
  const values = {};
  for (const figure of document.querySelectorAll("data[id]")) {
    const value = figure.getAttribute("value");
    values[figure.id] = measured && value ? Number(value) : null;
  }
  samples.push({ at: Date.now(), values });
  drawCharts();
  sessionStorage.setItem(storageKey, JSON.stringify(samples));
}
