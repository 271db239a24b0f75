import { $, badge, h, link, show, table, text } from "./dom.js";
import { ago, bytes, count, rate, runs } from "./format.js";
import { chart, rateOf, sample } from "./throughput.js";

export function showProblems(problems) {
  show($("problems"), problems.map((problem) => h("li", {}, text(problem))));
  $("health").className = `badge ${problems.length ? "unhealthy" : "healthy"}`;
  show($("health"), problems.length ? "needs attention" : "healthy");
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

const record = (r, offset) => text(`${r.topic}/${r.partition}@${offset}`);

// rare fills a section that is shown only while it has rows.
function rare(id, rows, columns) {
  $(id).parentElement.hidden = !rows?.length;
  show($(id), table(rows, columns));
}

export function showStatus(s) {
  const p = s.pipeline;
  show($("pipeline"), p ? text(`${p.topics.join(", ")} → ${p.dest} · group ${p.group} · ${p.guarantee}`) : "No worker has joined yet.");
  show($("warnings"), (s.warnings ?? []).map((warning) => h("li", {}, text(warning))));
  const tile = (n, name, tone) => h("div", { class: n > 0 ? tone : "" }, h("b", {}, count(n)), name);
  show($("counts"),
    ["receiving", "merging", "published", "failed"].map((state) => tile(s.files[state], state, state)),
    tile(s.dead_letters, "dead letters", "unhealthy"),
    h("div", {}, h("b", {}, bytes(s.totals.bytes)), "delivered"));
  show($("rate"), rate(sample(s.workers)));
  show($("chart"), chart());

  show($("nodes"), table(s.nodes, [["Node", (n) => text(n.id)], ["Address", (n) => text(n.address), "text"], ["State", (n) => badge(n.state)]]));
  show($("workers"), table(s.workers, [
    ["Worker", (w) => text(w.id), "text"],
    ["Partitions", partitions, "text"],
    ["Lag", (w) => count(w.lag), "number"],
    ["Tasks", (w) => count(w.tasks), "number"],
    ["Throughput", (w) => rate(rateOf(w.id)), "number"],
  ], "None is running."));
  rare("store", storeFindings(s.workers), [["Finding", (f) => text(f.sentence), "text"], ["Probed by", (f) => text(f.workers), "text"]]);
  show($("letters"), table(s.recent_dead_letters, [
    ["Record", (d) => record(d, d.offset), "text"],
    ["Reason", (d) => [d.path ? h("div", {}, link(d.path)) : null, text(d.reason)], "text"],
    ["When", (d) => ago(d.time)],
  ], "None."));
  rare("runs", s.executors.failures, [
    ["File", (r) => link(r.path), "text"],
    ["Executor", (r) => r.executor],
    ["Attempts", (r) => count(r.attempts) + (r.parked ? ", parked" : ""), "number"],
    ["Last error", (r) => text(r.error), "text"],
  ]);
  rare("gaps", s.recent_gaps, [
    ["From", (g) => record(g, g.from), "text"],
    ["Records", (g) => (g.records ? count(g.records) : "?"), "number"],
    ["Reason", (g) => text(g.reason), "text"],
    ["When", (g) => ago(g.time)],
  ]);
  rare("floors", s.floors, [["Offset", (f) => record(f, f.offset), "text"], ["File", (f) => link(f.path), "text"]]);
  rare("replacements", s.recent_replacements, [
    ["File", (r) => link(r.path), "text"],
    ["Was from", (r) => text(r.replaced), "text"],
    ["Now from", (r) => text(r.source), "text"],
    ["When", (r) => ago(r.time)],
  ]);
}

export function showSenders(sources) {
  show($("senders"), table(sources, [
    ["Sender", (s) => (s.name ? text(s.name) : "(unnamed)"), "text"],
    ["Published", (s) => count(s.published), "number"],
    ["Failed", (s) => count(s.failed), "number"],
    ["Bytes", (s) => bytes(s.bytes), "number"],
    ["Last heard", (s) => ago(s.last_seen), "number"],
  ], "None has been heard from."));

  const choice = $("source").value;
  show($("source"), h("option", { value: "" }, "any sender"), sources.filter((s) => s.name).map((s) => h("option", { value: s.name }, s.name)));
  $("source").value = choice;
}
