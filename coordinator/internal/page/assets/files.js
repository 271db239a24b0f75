import { nextStep, obstacle } from "./advice.js";
import { $, badge, h, link, show, table, text } from "./dom.js";
import { ago, bytes, count, runs } from "./format.js";

const mapCells = 400;

// A mirror removes a file by a generation that has no content, and always ends as superseded.
const removed = (g) => g.state === "superseded" && g.reason === "its mirror no longer lists it";

const stateOf = (g) => badge(removed(g) ? "removed" : g.state);

const sizeOf = (g) => (removed(g) ? "" : bytes(g.size));

function progress(g) {
  if (removed(g)) return "";
  const { received, total } = g.chunks;
  return [h("progress", { class: g.state, max: total ?? received + 1, value: received }), `${count(received)}/${total === null ? "?" : count(total)}`];
}

export function showFiles(page, none) {
  show($("files"), table(page.files, (g) => g.path, [
    ["Path", (g) => link(g.path), "text"],
    ["State", (g) => [stateOf(g), page.cancelled.includes(g.path) ? " by its sender" : null]],
    ["Chunks", progress],
    ["Size", sizeOf, "number"],
    ["Updated", (g) => ago(g.updated), "number"],
  ], none));
}

// chunkMap has a cell for each chunk or, for a large file, for each run of them.
function chunkMap(g) {
  const { missing } = g.chunks;
  const total = g.chunks.total ?? (missing.at(-1)?.[1] ?? g.chunks.received - 1) + 1;
  if (total === 0) return null;
  const size = Math.ceil(total / mapCells), cells = [];
  for (let first = 0; first < total; first += size) {
    const last = Math.min(first + size, total) - 1;
    const absent = missing.reduce((n, [from, to]) => n + Math.max(0, Math.min(to, last) - Math.max(from, first) + 1), 0);
    const kind = absent === 0 ? "here" : absent > last - first ? "absent" : "some";
    cells.push(h("i", { class: kind, title: `${runs([[first, last]])}: ${absent ? `${absent} missing` : "received"}` }));
  }
  return [
    h("div", { class: `map ${g.state}`, role: "img", "aria-label": missing.length ? `Missing chunks: ${runs(missing)}` : "All chunks received" }, cells),
    h("div", { class: "scale" }, `${size === 1 ? "A chunk" : `${count(size)} chunks`} to a cell; a hollow one is missing.`),
  ];
}

// why says what a generation waits for, or why it has ended as it did.
function why(g, status) {
  const { missing, total } = g.chunks;
  const reasons = [removed(g) ? `It was removed, because ${g.reason}.` : g.reason], held = obstacle(status);
  if (held && (g.state === "receiving" || g.state === "merging")) {
    if (!g.reason || !status.leader) reasons.push(`The pipeline has a problem, which may be what this file waits for: ${held}`);
  } else if (g.state === "receiving" && missing.length) {
    reasons.push(`Waiting for chunks ${runs(missing)}${total === null ? " and any later ones" : ""} from ${g.source || "its sender"}; the last progress was ${ago(g.updated)}.`);
  } else if (g.state === "receiving") {
    reasons.push("Its chunks are being read from Kafka again.");
  } else if (g.state === "merging") {
    reasons.push(g.worker ? `Being merged by ${g.worker}.` : "Complete, and waiting for a worker.");
  }
  return reasons.filter(Boolean).map((reason) => h("p", { class: `why ${g.state}` }, text(reason)));
}

// showDetail shows one path. file is a string if it could not be had, and age is empty if it is current.
export function showDetail(path, file, status, age) {
  $("detail").hidden = path === null;
  if (path === null) return;
  const heading = h("h2", {}, h("span", { id: "detail-title" }, text(path), " ", file.state ? stateOf(file) : null), h("a", { id: "close", href: "#" }, "Close"));
  if (typeof file === "string") return show($("detail"), heading, h("p", { class: "none" }, text(file)));

  const facts = [
    ["Size", !removed(file) && (file.size === null ? "not known yet" : `${bytes(file.size)} (${count(file.size)} bytes)`)],
    ["Kept as", file.kept],
    ["Sender", file.source],
    ["SHA-256", file.sha256],
    ["Object", file.published && `${file.published.url} (generation ${file.published.id})`],
    ...Object.entries(file.meta ?? {}),
  ];
  show($("detail"), heading,
    h("div", {}, age ? h("p", { class: "age" }, age) : null),
    h("div", {}, why(file, status)),
    h("div", { id: "next-step" }, nextStep(file, status)),
    h("div", {}, removed(file) ? null : chunkMap(file)),
    h("dl", {}, facts.filter(([, value]) => value).flatMap(([name, value]) => [h("dt", {}, text(name)), h("dd", {}, text(value))])),
    h("h3", {}, "Generations that the ledger remembers"),
    table([file, ...file.history], (g) => g.id, [
      ["Id", (g) => text(g.id), "text"],
      ["Created", (g) => ago(g.created)],
      ["Size", sizeOf, "number"],
      ["State", stateOf],
      ["Reason", (g) => text(g.reason), "text"],
    ]));
}
