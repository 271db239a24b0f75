// The recent dead letters, newest first, with a filter and pages.

import { command, coordinators } from "./commands.js";
import { $, enable, h, link, onPress, show, table, text } from "./dom.js";
import { ago, count, fold } from "./format.js";

const pageSize = 5;

let status, retryable = false;
let first = null; // the record at the top of a later page, so that new dead letters do not shift it

const record = (d) => `${d.topic}/${d.partition}@${d.offset}`;

function matching() {
  const wanted = fold($("letters-filter").value.trim());
  return (status.recent_dead_letters ?? [])
    .filter((d) => [record(d), d.path ?? "", d.reason].some((part) => fold(part).includes(wanted)));
}

const start = (letters) => Math.max(0, letters.findIndex((d) => record(d) === first));

function advice(known) {
  const rest = known < status.dead_letters ? `These are the latest ${count(known)} of ${count(status.dead_letters)}. ` : "";
  const topic = status.pipeline?.topics.join(",");
  return [
    command(`${rest}To list all that are in the dead-letter topic, add --brokers to this:`,
      "dead-letters list", { topic, group: status.pipeline?.group }),
    retryable ? command(`Some were refused for want of a key or a trust entry. Give ${status.receiver ? "the receiver" : "the workers"} what is missing, and have them read again:`,
      "dead-letters retry", { topic, ...coordinators() }) : null,
  ];
}

function render() {
  const letters = matching(), from = start(letters), known = status.recent_dead_letters?.length ?? 0;
  show($("letters"), table(letters.slice(from, from + pageSize), record, [
    ["Record", (d) => text(record(d)), "text"],
    ["Reason", (d) => [d.path ? h("div", {}, link(d.path)) : null, text(d.reason)], "text"],
    ["When", (d) => ago(d.time)],
  ], known ? "None matches." : status.as_of ? "None." : "Not known yet."));
  $("letters-search").hidden = $("letters-pages").hidden = known <= pageSize;
  show($("letters-place"), letters.length ? `${from + 1}–${Math.min(from + pageSize, letters.length)} of ${letters.length}` : "");
  enable("newer", from > 0);
  enable("older", from + pageSize < letters.length);
  show($("letters-advice"), status.dead_letters ? advice(known) : null);
}

export function showLetters(latest) {
  status = latest;
  render();
}

// showRetryable takes the answer of GET /v1/dead-letters. Only records that Kafka still has can be retried.
export function showRetryable({ partitions }) {
  retryable = (partitions ?? []).some((p) => p.retryable.some(([, last]) => last >= p.log_start));
  render();
}

function turn(pages) {
  const letters = matching(), from = start(letters) + pages * pageSize;
  first = from > 0 ? record(letters[from]) : null;
  render();
}

onPress("newer", () => turn(-1));
onPress("older", () => turn(1));
$("letters-search").addEventListener("submit", (event) => event.preventDefault());
$("letters-search").addEventListener("input", () => {
  first = null;
  render();
});
