// Rates are worked out here from the workers' counters. A rate that cannot be worked out is null, never 0.

import { h } from "./dom.js";
import { rate } from "./format.js";

const minutes = 2;
// Workers report about once a second, so rates are taken over a few reports.
const smoothing = 4000;

const reports = new Map(); // by worker: its recent [time, bytes]
// Each is [the browser's time, bytes a second or null]. The clock is the wall's, since performance.now stops while the machine sleeps.
const totals = [];

export function rateOf(id) {
  const seen = reports.get(id) ?? [];
  if (seen.length < 2) return null;
  const [from, before] = seen[0], [to, after] = seen.at(-1);
  return ((after - before) * 1000) / (to - from);
}

// sample takes in a status that has just come.
export function sample(status) {
  const heard = status.leader ? status.workers.filter((w) => !w.silent) : [];
  for (const id of reports.keys()) {
    if (!heard.some((w) => w.id === id)) reports.delete(id);
  }
  for (const w of heard) {
    const time = Date.parse(w.last_seen);
    const earlier = (reports.get(w.id) ?? []).filter(([t]) => t < time && t >= time - smoothing);
    reports.set(w.id, [...earlier, [time, w.bytes]]);
  }
  const rates = heard.map((w) => rateOf(w.id)).filter((value) => value !== null);
  totals.push([Date.now(), rates.length ? rates.reduce((sum, value) => sum + value) : null]);
}

export const totalRate = () => totals.at(-1)?.[1] ?? null;

// stretches returns the runs of samples that have no gap, in which the rate was unknown or was not asked for.
function stretches() {
  const found = [];
  totals.forEach(([time, value], i) => {
    if (value === null) return;
    if (i === 0 || totals[i - 1][1] === null || time - totals[i - 1][0] > smoothing) found.push([]);
    found.at(-1).push([time, value]);
  });
  return found;
}

// chart ends at the present, whenever the last sample came.
export function chart() {
  const now = Date.now();
  while (totals[0]?.[0] < now - minutes * 60000) totals.shift();
  const peak = Math.max(1024, ...totals.map(([, value]) => value ?? 0));
  const span = Math.max(15000, now - (totals[0]?.[0] ?? now));
  const x = (time) => (100 - ((now - time) / span) * 100).toFixed(2);
  const curve = (samples) => samples.map(([time, value]) => `${x(time)},${(99 - (value / peak) * 96).toFixed(2)}`).join(" L");
  const drawn = stretches();
  return [
    h("div", { class: "scale" }, rate(peak)),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `Throughput, at most ${rate(peak)}` },
      [3, 51, 99].map((y) => h("line", { class: "rule", x1: 0, x2: 100, y1: y, y2: y })),
      drawn.map((samples) => [
        h("path", { class: "area", d: `M${x(samples[0][0])},99 L${curve(samples)} L${x(samples.at(-1)[0])},99 Z` }),
        h("path", { class: "curve", d: `M${curve(samples)}` }),
      ])),
    h("div", { class: "scale" }, h("span", {}, `${Math.round(span / 1000)} s ago`), h("span", {}, "Where there is no line, it is not known."), h("span", {}, "now")),
  ];
}
