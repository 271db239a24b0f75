import { h } from "./dom.js";
import { rate } from "./format.js";

const minutes = 2;
// Workers report about once a second, so rates are taken over a few reports.
const smoothing = 4000;

const reports = new Map(); // by worker: its recent [time, bytes]
const totals = []; // [the browser's time, bytes a second]

export function rateOf(id) {
  const seen = reports.get(id) ?? [];
  if (seen.length < 2) return 0;
  const [from, before] = seen[0], [to, after] = seen.at(-1);
  return ((after - before) * 1000) / (to - from);
}

// sample takes in the workers of a status, and returns their total rate.
export function sample(workers) {
  for (const id of reports.keys()) {
    if (!workers.some((w) => w.id === id)) reports.delete(id);
  }
  for (const w of workers) {
    const time = Date.parse(w.last_seen);
    const earlier = (reports.get(w.id) ?? []).filter(([t]) => t < time && t >= time - smoothing);
    reports.set(w.id, [...earlier, [time, w.bytes]]);
  }
  const now = performance.now(), total = workers.reduce((sum, w) => sum + rateOf(w.id), 0);
  totals.push([now, total]);
  while (totals[0][0] < now - minutes * 60000) totals.shift();
  return total;
}

export function chart() {
  const [now] = totals.at(-1);
  const peak = Math.max(1024, ...totals.map(([, value]) => value));
  const span = Math.max(15000, now - totals[0][0]);
  const x = (time) => (100 - ((now - time) / span) * 100).toFixed(2);
  const curve = totals.map(([time, value]) => `${x(time)},${(99 - (value / peak) * 96).toFixed(2)}`).join(" L");
  return [
    h("div", { class: "scale" }, rate(peak)),
    h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `Throughput, at most ${rate(peak)}` },
      [3, 51, 99].map((y) => h("line", { class: "rule", x1: 0, x2: 100, y1: y, y2: y })),
      h("path", { class: "area", d: `M${x(totals[0][0])},99 L${curve} L100,99 Z` }),
      h("path", { class: "curve", d: `M${curve}` })),
    h("div", { class: "scale" }, h("span", {}, `${Math.round(span / 1000)} s ago`), h("span", {}, "now")),
  ];
}
