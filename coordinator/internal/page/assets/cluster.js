import { firstFile } from "./advice.js";
import { command } from "./commands.js";
import { $, badge, h, link, show, table, text } from "./dom.js";
import { ago, bytes, count, rate, runs } from "./format.js";
import { chart, rateOf, sample } from "./throughput.js";

export function showProblems(problems) {
  show($("problems"), problems.map((problem) => h("li", { "data-key": problem }, text(problem))));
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
function rare(id, rows, key, columns, ...after) {
  $(id).parentElement.hidden = !rows?.length;
  show($(id), table(rows, key, columns), after);
}

function describe(p) {
  return `${p.topics.join(", ")} → ${p.dest} · group ${p.group} · ${p.guarantee} · signatures ${p.signatures ?? "optional"}`;
}

function showFirstFile(s) {
  const empty = s.leader && s.totals.bytes === 0 && Object.values(s.files).every((n) => n === 0);
  $("first").hidden = !empty;
  show($("first"), empty ? firstFile(s) : null);
}

// showThroughput draws nothing without a leader, since only that hears from the workers.
function showThroughput(s) {
  show($("rate"), s.leader ? rate(sample(s.workers)) : "");
  show($("chart"), s.leader ? chart() : h("p", { class: "none" }, "It is not known while there is no leader."));
}

function noWorkers(s) {
  if (s.leader) return "None is running.";
  return `${s.answered_by ?? "This node"} knows of none, but only a leader hears from workers, so they may well be running.`;
}

function showHeartbeats(senders) {
  const silent = senders.find((s) => s.silent);
  rare("heartbeats", senders, (s) => `${s.topic} ${s.id} ${s.name}`, [
    ["Sender", (s) => (s.name ? text(s.name) : "(unnamed)"), "text"],
    ["State", (s) => (s.silent ? h("span", { class: "badge unhealthy" }, "silent") : badge(s.stopped ? "stopped" : "running"))],
    ["Backlog", (s) => count(s.backlog), "number"],
    ["Owes", (s) => count(s.owed), "number"],
    ["Last heartbeat", (s) => ago(s.last_heartbeat), "number"],
  ], silent ? command("Start a silent sender again. If it is gone for good:", "acknowledge sender", { coordinators: location.origin }, silent.name) : null);
}

export function showStatus(s) {
  const p = s.pipeline;
  show($("pipeline"), p ? text(describe(p)) : s.leader ? "No worker has joined yet." : "");
  show($("warnings"), (s.warnings ?? []).map((warning) => h("li", {}, text(warning))));
  const tile = (n, name, tone) => h("div", { class: n > 0 ? tone : "" }, h("b", {}, count(n)), name);
  const kept = { files: s.kept.beside.files + s.kept.versions.files, bytes: s.kept.beside.bytes + s.kept.versions.bytes };
  show($("counts"),
    ["receiving", "merging", "published", "failed"].map((state) => tile(s.files[state], state, state)),
    tile(s.dead_letters, "dead letters", "unhealthy"),
    h("div", {}, h("b", {}, bytes(s.totals.bytes)), "delivered"),
    kept.files > 0 ? h("div", {}, h("b", {}, bytes(kept.bytes)), "kept") : null);
  showFirstFile(s);
  showThroughput(s);

  show($("nodes"), table(s.nodes, (n) => n.id, [
    ["Node", (n) => text(n.id), "text"],
    ["Address", (n) => text(n.address), "text"],
    ["State", (n) => badge(n.state)],
    ["Last heard", (n) => (n.last_seen ? ago(n.last_seen) : "not known"), "number"],
  ]));
  show($("workers"), table(s.workers, (w) => w.id, [
    ["Worker", (w) => text(w.id), "text"],
    ["Partitions", partitions, "text"],
    ["Lag", (w) => count(w.lag), "number"],
    ["Tasks", (w) => count(w.tasks), "number"],
    ["Throughput", (w) => (s.leader ? rate(rateOf(w.id)) : "?"), "number"],
    ["Last heard", (w) => ago(w.last_seen), "number"],
  ], noWorkers(s)));
  rare("store", storeFindings(s.workers), (f) => f.sentence, [["Finding", (f) => text(f.sentence), "text"], ["Probed by", (f) => text(f.workers), "text"]]);
  rare("markers", s.held_markers, (m) => m.path, [
    ["Marker", (m) => link(m.path), "text"],
    ["Why", (m) => [text(m.reason), m.failed ? [" ", badge("failed")] : null], "text"],
  ]);
  rare("runs", s.executors.failures, (r) => `${r.executor} ${r.path}`, [
    ["File", (r) => link(r.path), "text"],
    ["Executor", (r) => r.executor],
    ["Attempts", (r) => count(r.attempts) + (r.parked ? ", parked" : ""), "number"],
    ["Last error", (r) => text(r.error), "text"],
  ], command("Once the cause is fixed, run them again:", "executors retry --all", { coordinators: location.origin }));
  rare("gaps", s.recent_gaps, (g) => `${g.topic}/${g.partition}@${g.from}`, [
    ["From", (g) => record(g, g.from), "text"],
    ["Records", (g) => (g.records ? count(g.records) : "?"), "number"],
    ["Reason", (g) => text(g.reason), "text"],
    ["When", (g) => ago(g.time)],
  ], s.open_gaps ? command("If no sender will make them good, send their files again, and then:", "acknowledge gaps", { coordinators: location.origin }) : null);
  showHeartbeats(s.senders ?? []);
  rare("floors", s.floors, (f) => `${f.topic}/${f.partition}`, [["Offset", (f) => record(f, f.offset), "text"], ["File", (f) => link(f.path), "text"]]);
  rare("replacements", s.recent_replacements, (r) => `${r.time} ${r.path}`, [
    ["File", (r) => link(r.path), "text"],
    ["Was from", (r) => text(r.replaced), "text"],
    ["Now from", (r) => text(r.source), "text"],
    ["When", (r) => ago(r.time)],
  ]);
}

export function showSenders(sources) {
  show($("senders"), table(sources, (s) => s.name, [
    ["Sender", (s) => (s.name ? text(s.name) : "(unnamed)"), "text"],
    ["Published", (s) => count(s.published), "number"],
    ["Failed", (s) => count(s.failed), "number"],
    ["Bytes", (s) => bytes(s.bytes), "number"],
    ["Last heard", (s) => ago(s.last_seen), "number"],
  ], "None has been heard from."));
}
