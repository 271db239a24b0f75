// How old each part of the page is. A part that is current says nothing.

import { $, show } from "./dom.js";
import { ago, now } from "./format.js";

// By part: the time for which it holds, if that is known, and whether that was the present when it was last asked for.
const parts = new Map();

export const setAge = (part, time, current) => parts.set(part, { time, current });

// setFetched dates a part that has just been read from the ledger that status describes.
export const setFetched = (part, status) => setAge(part, status.leader ? now() : status.as_of, Boolean(status.leader));

export function setOutdated(...names) {
  for (const name of names.length ? names : [...parts.keys()]) setAge(name, parts.get(name)?.time, false);
}

export function ageOf(name) {
  const part = parts.get(name);
  if (!part || part.current) return "";
  return part.time ? `not current: as of ${ago(part.time)}` : "not known";
}

export function showAges(status) {
  for (const name of ["files", "nodes", "workers", "senders"]) show($(`${name}-age`), ageOf(name));
  for (const name of ["store", "filter"]) show($(`${name}-age`), ageOf("workers"));
  for (const label of document.querySelectorAll(".age.ledger")) show(label, ageOf("ledger"));

  const { time, current = true } = parts.get("ledger") ?? {}, node = status.receiver ? "the receiver" : status.answered_by;
  document.body.classList.toggle("stale", !current);
  $("stale").hidden = current;
  if (current) return;
  show($("stale"), time ? `The figures and rows below are what ${node} last knew, as of ${ago(time)}. Each part gives its own age.`
    : `The figures below are not known, since ${node} has not read its ledger yet.`);
}
