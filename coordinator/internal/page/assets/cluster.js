import { firstFile } from "./advice.js";
import { command, coordinators } from "./commands.js";
import { $, badge, h, link, rare, show, table, text } from "./dom.js";
import { ago, bytes, count, rate } from "./format.js";
import { chart, totalRate } from "./throughput.js";
import { lag, showFilter, showWorkers } from "./workers.js";

const record = (r, offset) => text(`${r.topic}/${r.partition}@${offset}`);

// cut says how long a list is of which the status has only a part.
function cut(which, rows, total) {
  return rows?.length < total ? h("p", { class: "none cut" }, `These are the ${which} ${count(rows.length)} of ${count(total)}.`) : null;
}

function describe(p) {
  return `${p.topics.join(", ")} → ${p.dest} · group ${p.group} · ${p.guarantee} · signatures ${p.signatures ?? "optional"}`;
}

// showFirstFile waits until the lag is known, since files may well be waiting in Kafka.
function showFirstFile(s) {
  const nothingWaits = s.progress.state === "caught up" || !s.pipeline;
  const empty = s.leader && nothingWaits && s.totals.bytes === 0 && !s.filter?.skipped && Object.values(s.files).every((n) => n === 0);
  $("first").hidden = !empty;
  show($("first"), empty ? firstFile(s) : null);
}

// showCounts has no figures from a node that has read no log entry, whose zeros mean nothing.
function showCounts(s) {
  const tile = (href, figure, name, tone = "") => h("a", { href, class: tone }, h("b", {}, s.as_of ? figure : "?"), name);
  const counted = (href, n, name, tone) => tile(href, count(n), name, n > 0 ? tone : "");
  const kept = { files: s.kept.beside.files + s.kept.versions.files, bytes: s.kept.beside.bytes + s.kept.versions.bytes };
  show($("counts"),
    ["receiving", "merging", "published", "failed"].map((state) => counted(`?state=${state}`, s.files[state], state, state)),
    counted("#dead-letters", s.dead_letters, "dead letters", "unhealthy"),
    tile("?state=published", bytes(s.totals.bytes), "delivered"),
    kept.files > 0 ? h("div", {}, h("b", {}, bytes(kept.bytes)), "kept") : null);
}

function showLag(s, current) {
  const words = lag(s.progress, current);
  $("lag").className = `badge ${{ "caught up": "healthy", "not known": "" }[words] ?? "waiting"}`;
  show($("lag"), words === "not known" ? "lag not known" : words);
}

function showMirrors(mirrors) {
  const manifest = (m) => [".chunkline/mirrors", m.prefix, ".manifest"].filter(Boolean).join("/");
  rare("mirrors", mirrors, (m) => m.prefix, [
    ["Mirror", (m) => link(manifest(m), m.prefix || "/"), "text"],
    ["State", (m) => badge(m.state)],
    ["Applied manifest", (m) => (m.applied ? [text(m.applied.id), h("div", { class: "none" }, `made ${ago(m.applied.created)}`)] : "none"), "text"],
    ["Lacks", (m) => (m.lacks ? `${count(m.lacks)} ${m.lacks === 1 ? "file" : "files"}` : "0"), "number"],
    ["Why", (m) => text(m.why ?? ""), "text"],
  ]);
}

function showHeartbeats(senders, more) {
  const silent = senders.find((s) => s.silent);
  rare("heartbeats", senders, (s) => `${s.topic} ${s.id} ${s.name}`, [
    ["Sender", (s) => (s.name ? text(s.name) : "(unnamed)"), "text"],
    ["State", (s) => (s.silent ? h("span", { class: "badge unhealthy" }, "silent") : badge(s.stopped ? "stopped" : "running"))],
    ["Backlog", (s) => count(s.backlog), "number"],
    ["Owes", (s) => count(s.owed), "number"],
    ["Last heartbeat", (s) => ago(s.last_heartbeat), "number"],
  ], cut("first", senders, senders.length + more),
  silent ? command("Start a silent sender again. If it is gone for good:", "acknowledge sender", coordinators(), silent.name) : null);
}

// showStatus takes a status, and whether it has just come from a leader. Otherwise no rate or lag is known.
export function showStatus(s, current) {
  const p = s.pipeline;
  show($("pipeline"), p ? text(describe(p)) : s.leader && !s.receiver ? "No worker has joined yet." : "");
  showLag(s, current);
  showCounts(s);
  showFirstFile(s);
  show($("rate"), current && totalRate() !== null ? rate(totalRate()) : "not known");
  show($("chart"), chart());
  showWorkers(s, current);
  showFilter(s);
  showMirrors(s.mirrors);

  $("nodes").parentElement.hidden = Boolean(s.receiver);
  show($("nodes"), table(s.nodes, (n) => n.id, [
    ["Node", (n) => text(n.id), "text"],
    ["Address", (n) => text(n.address), "text"],
    ["State", (n) => badge(n.state)],
    ["Last heard", (n) => (n.last_seen ? ago(n.last_seen) : "not known"), "number"],
  ]));
  rare("markers", s.held_markers, (m) => m.path, [
    ["Marker", (m) => link(m.path), "text"],
    ["Why", (m) => [text(m.reason), m.failed ? [" ", badge("failed")] : null], "text"],
  ], cut("first", s.held_markers, s.held_markers?.length + (s.more_held_markers ?? 0)));
  rare("runs", s.executors.failures, (r) => `${r.executor} ${r.path}`, [
    ["File", (r) => link(r.path), "text"],
    ["Executor", (r) => r.executor],
    ["Attempts", (r) => count(r.attempts) + (r.parked ? ", parked" : ""), "number"],
    ["Last error", (r) => text(r.error), "text"],
  ], cut("oldest", s.executors.failures, s.executors.failing), command("Once the cause is fixed, run them again:", "executors retry --all", coordinators()));
  rare("gaps", s.recent_gaps, (g) => `${g.topic}/${g.partition}@${g.from}`, [
    ["From", (g) => record(g, g.from), "text"],
    ["Records", (g) => (g.records ? count(g.records) : "?"), "number"],
    ["Reason", (g) => text(g.reason), "text"],
    ["When", (g) => ago(g.time)],
  ], cut("latest", s.recent_gaps, s.gaps),
  s.open_gaps ? command("If no sender will make them good, send their files again, and then:", "acknowledge gaps", coordinators()) : null);
  showHeartbeats(s.senders ?? [], s.more_senders ?? 0);
  rare("floors", s.floors, (f) => `${f.topic}/${f.partition}`, [["Offset", (f) => record(f, f.offset), "text"], ["File", (f) => link(f.path), "text"]]);
  rare("replacements", s.recent_replacements, (r) => `${r.time} ${r.path}`, [
    ["File", (r) => link(r.path), "text"],
    ["Was from", (r) => text(r.replaced), "text"],
    ["Now from", (r) => text(r.source), "text"],
    ["When", (r) => ago(r.time)],
  ], cut("latest", s.recent_replacements, s.replacements));
}

export function showSenders(sources, none) {
  show($("senders"), table(sources, (s) => s.name, [
    ["Sender", (s) => (s.name ? text(s.name) : "(unnamed)"), "text"],
    ["Published", (s) => count(s.published), "number"],
    ["Failed", (s) => count(s.failed), "number"],
    ["Bytes", (s) => bytes(s.bytes), "number"],
    ["Last heard", (s) => ago(s.last_seen), "number"],
  ], none));
}
