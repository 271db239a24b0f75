// The search for files, newest first.

import { go, onNavigate, plainClick } from "./address.js";
import { get } from "./api.js";
import { $, enable, h, onPress, show } from "./dom.js";
import { count } from "./format.js";

const pageSize = 25;
const fields = ["contains", "state", "source"];

let cursors = [""]; // of each page of files up to the one shown
let nextCursor = "";
let version = 0; // rises with each change by the user

const typed = () => Object.fromEntries(fields.map((id) => [id, $(id).value]));

// A name that is pasted often has a space at its end.
const filters = () => ({ ...typed(), contains: $("contains").value.trim() });

// isSearching reports whether there is a filter that no index serves.
export const isSearching = () => Boolean(filters().contains || filters().source);

export const isFiltered = () => Object.values(filters()).some(Boolean) || cursors.length > 1;

// offerSenders keeps the chosen sender on offer even if the ledger does not know it.
export function offerSenders(names, choice = $("source").value) {
  const option = (name) => h("option", { value: name, "data-key": name }, name.replaceAll(" ", "\u00a0") || "any sender");
  show($("source"), [...new Set(["", ...names, choice])].map(option));
  $("source").value = choice;
}

// place says which part of the whole list a page is.
function place(shown, { total, total_is_partial: partial }) {
  const before = (cursors.length - 1) * pageSize, last = before + shown;
  return shown ? `${count(before + 1)}–${count(last)} of ${partial ? "at least " : ""}${count(Math.max(total, last))}, newest first` : "";
}

// findFiles returns the page that the user asks for, or null if their input has overtaken it. A search
// of many paths comes in several answers, and searching is called before each further one.
export async function findFiles(stale, searching) {
  const asked = version, found = { files: [], cancelled: [] };
  let after = cursors.at(-1), counted = null;
  for (;;) {
    const page = await get("v1/files", { ...filters(), order: "newest", count: !counted, after, limit: pageSize - found.files.length, stale });
    if (asked !== version) return null;
    counted ??= page;
    found.files.push(...page.files);
    found.cancelled.push(...(page.cancelled ?? []));
    after = page.next;
    if (!after || found.files.length === pageSize) break;
    searching(found);
  }
  nextCursor = after;
  enable("previous", cursors.length > 1);
  enable("next", nextCursor !== "");
  show($("place"), place(found.files.length, counted));
  return found;
}

function query() {
  const pairs = [...Object.entries(typed()), ...cursors.map((after) => ["after", after])].filter(([, value]) => value);
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

function readAddress() {
  const saved = new URLSearchParams(location.search);
  offerSenders([...$("source").options].map((option) => option.value), saved.get("source") ?? "");
  for (const id of fields) $(id).value = saved.get(id) ?? "";
  if (!$("state").value) $("state").value = ""; // the address may name a state that is not on offer
  cursors = ["", ...saved.getAll("after").filter((after) => /^-?\d+\/./s.test(after))]; // or a page of the list by name
}

// startSearch takes the search from the address, and calls changed whenever the user changes either.
export function startSearch(changed) {
  const restart = () => {
    version++;
    enable("previous", false);
    enable("next", false);
    changed();
  };
  const turnTo = (pages) => {
    cursors = pages;
    history.replaceState(null, "", `${query() || "?"}${location.hash}`);
    restart();
  };
  readAddress();
  onNavigate(() => {
    const before = query();
    readAddress();
    if (query() !== before) restart();
  });
  $("search").addEventListener("input", () => turnTo([""]));
  $("search").addEventListener("submit", (event) => event.preventDefault());
  onPress("previous", () => turnTo(cursors.slice(0, -1)));
  onPress("next", () => turnTo([...cursors, nextCursor]));
  $("counts").addEventListener("click", (event) => {
    const tile = event.target.closest('a[href^="?"]');
    if (!tile || !plainClick(event)) return;
    event.preventDefault();
    go(tile.search, "");
    $("state").focus();
  });
}
