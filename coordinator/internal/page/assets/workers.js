// The workers, and how far they have read.

import { command, coordinators } from "./commands.js";
import { $, badge, h, rare, show, table, text } from "./dom.js";
import { ago, count, rate, runs } from "./format.js";
import { rateOf } from "./throughput.js";

const notKnown = "not known";

// lag words a progress. One that is not current is not known, whatever it was.
export function lag(progress, current) {
  if (!current || !progress) return notKnown;
  return progress.state === "behind" ? `behind by ${count(progress.records)} ${progress.records === 1 ? "record" : "records"}` : progress.state;
}

function partitions(worker) {
  const topics = Map.groupBy(worker.partitions, (p) => p.topic);
  return [...topics].map(([topic, list]) => {
    const ranges = [];
    for (const { partition } of list) {
      if (ranges.at(-1)?.[1] === partition - 1) ranges.at(-1)[1] = partition;
      else ranges.push([partition, partition]);
    }
    return (topics.size > 1 ? `${topic}: ` : "") + runs(ranges);
  }).join("; ") || "none";
}

// storeFindings gives each finding once, with the workers that made it.
function storeFindings(workers) {
  const all = workers.flatMap((w) => (w.store ?? []).map((sentence) => ({ sentence, id: w.id })));
  return [...Map.groupBy(all, (f) => f.sentence)].map(([sentence, list]) => ({
    sentence, workers: list.length > 1 && list.length === workers.length ? "every worker" : list.map((f) => f.id).join(", "),
  }));
}

function noWorkers(s) {
  if (s.receiver) return "It is not reading yet.";
  if (s.leader) return "None has been heard from.";
  return `${s.answered_by ?? "This node"} knows of none, but only a leader hears from workers, so they may well be running.`;
}

// showWorkers takes a status, and whether what it says of the workers describes the present.
export function showWorkers(s, current) {
  const gone = s.gone_workers ?? [];
  const rows = [
    ...s.workers.map((w) => ({ ...w, state: w.silent ? "silent" : null })),
    ...(s.waiting_workers ?? []).map((w) => ({ ...w, state: "waiting" })),
    ...gone.map((w) => ({ ...w, state: "gone" })),
  ];
  // Only a worker that has joined and is not gone has figures.
  const figure = (cell) => (w) => (w.partitions ? cell(w) : "");
  const throughput = (w) => (current && rateOf(w.id) !== null ? rate(rateOf(w.id)) : notKnown);
  show($("workers-title"), s.receiver ? "Receiver" : "Workers");
  show($("workers"),
    h("div", {}, current && s.progress.reason && rows.length ? h("p", { class: "none" }, `The lag is not known: ${s.progress.reason}.`) : null),
    table(rows, (w) => w.id, [
      [s.receiver ? "Process" : "Worker", (w) => [text(w.id), w.state ? [" ", badge(w.state)] : null], "text"],
      ["Partitions", figure(partitions), "text"],
      ["Lag", figure((w) => (w.partitions.length ? lag(w.progress, current) : "")), "text"],
      ["Tasks", figure((w) => (current && !w.silent ? count(w.tasks) : "?")), "number"],
      ["Throughput", figure(throughput), "number"],
      ["Last heard", (w) => (w.last_seen ? ago(w.last_seen) : notKnown), "number"],
    ], noWorkers(s)),
    gone.length ? command("A gone worker stays until another starts. To dismiss it:", "acknowledge worker", coordinators(), gone[0].id) : null);
  rare("store", storeFindings(s.workers), (f) => f.sentence, [
    ["Finding", (f) => text(f.sentence), "text"],
    ...(s.receiver ? [] : [["Probed by", (f) => text(f.workers), "text"]]),
  ]);
}

// showFilter shows what is left out. Only a running worker can say, so without one it is absent.
export function showFilter({ filter }) {
  $("filter").parentElement.hidden = !filter;
  if (!filter) return;
  const globs = (name, list) => (list?.length ? [h("dt", {}, name), h("dd", {}, list.map((glob) => h("div", {}, h("code", {}, text(glob)))))] : null);
  const recent = filter.recent_skipped ?? [];
  show($("filter"),
    h("dl", {}, globs("Include", filter.include), globs("Exclude", filter.exclude)),
    h("h3", {}, `Skipped since it started: ${count(filter.skipped)}`),
    table(recent, (f) => `${f.time} ${f.path}`, [["File", (f) => text(f.path), "text"], ["When", (f) => ago(f.time), "number"]]),
    recent.length < filter.skipped ? h("p", { class: "none cut" }, `These are the latest ${count(recent.length)} of ${count(filter.skipped)}.`) : null);
}
