// The problems and warnings, and the one word for them in the header.

import { $, h, link, show, spelt } from "./dom.js";

// A count or a duration, such as 1m5s, which changes while the problem stays the same.
const figure = /((?:\d[\d.]*(?:h|ms|m|s)?)+)/g;

// words gives each figure a node of its own, so that its change leaves a selection in the rest alone.
const words = (part) => spelt(part).split(figure).filter(Boolean);

// linked makes a link of each path that a sentence quotes.
function linked(sentence, mentions) {
  const [first] = mentions.map((m) => ({ ...m, at: sentence.indexOf(m.quoted) })).filter((m) => m.at >= 0).sort((a, b) => a.at - b.at);
  if (!first) return words(sentence);
  return [words(sentence.slice(0, first.at)), '"', link(first.path), '"', linked(sentence.slice(first.at + first.quoted.length), mentions)];
}

function list(id, sentences, status) {
  const mentions = status?.mentions ?? [];
  // Two paths that differ only in their digits are still two problems.
  const key = (sentence) => [sentence.replace(figure, "#"), ...mentions.filter((m) => sentence.includes(m.quoted)).map((m) => m.path)].join(" ");
  show($(id), sentences.map((sentence) => h("li", { "data-key": key(sentence) }, h("bdi", {}, linked(sentence, mentions)))));
}

function health(problems, status, current) {
  if (problems.length || (current && status.gone_workers?.length)) return ["unhealthy", "needs attention"];
  if (!current) return ["", status ? "not known" : "connecting"];
  return status.progress.state === "not known" ? ["waiting", "waiting"] : ["healthy", "healthy"];
}

// showProblems takes the last status, or null, and whether that still describes the present.
export function showProblems(problems, status, current) {
  list("problems", problems, status);
  list("warnings", status?.warnings ?? [], status);
  const [tone, word] = health(problems, status, current);
  $("health").className = `badge ${tone}`;
  show($("health"), word);
}
