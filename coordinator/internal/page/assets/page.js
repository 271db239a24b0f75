import { ageOf, setAge, setFetched, setOutdated, showAges } from "./ages.js";
import { get } from "./api.js";
import { showProblems, showSenders, showStatus } from "./cluster.js";
import { $ } from "./dom.js";
import { showDetail, showFiles } from "./files.js";
import { now } from "./format.js";
import { showLetters, showRetryable } from "./letters.js";
import { findFiles, isFiltered, offerSenders, startSearch } from "./search.js";

// A search is repeated only after this many times as long as it took, so that one
// through millions of paths does not keep the coordinator busy.
const searchPause = 5;

let status = null;
let detail = { path: null, file: null };
let searchDue = 0;

// Without a leader, the node answers from its own copy of the ledger.
const stale = () => !status.leader;

const openPath = () => new URLSearchParams(location.hash.slice(1)).get("file");

async function refreshFiles(changed) {
  const began = performance.now(), source = status;
  if (!changed && began < searchDue) return;
  const page = await findFiles(stale(), (part) => changed && showFiles(part, "Searching…"));
  if (!page) return;
  const took = performance.now() - began;
  searchDue = $("contains").value ? began + took * searchPause : 0;
  showFiles(page, isFiltered() ? "No file matches." : "None is known.");
  setFetched("files", source);
}

// refreshDetail keeps what it last had of a file while the coordinator cannot be asked.
async function refreshDetail() {
  const path = openPath(), source = status;
  let file = null, failure = null;
  if (path !== null) file = await get(`v1/files/${encodeURIComponent(path)}`, { stale: stale() }).catch((error) => (failure = error).message);
  if (path !== openPath()) return;
  if (failure && failure.status !== 404 && path === detail.path) {
    setOutdated("detail");
  } else {
    detail = { path, file };
    setFetched("detail", source);
  }
  renderDetail();
}

const renderDetail = () => showDetail(detail.path, detail.file, status, ageOf("detail"));

async function refreshSenders() {
  const { sources } = await get("v1/sources", { stale: stale() });
  showSenders(sources);
  offerSenders(sources.map((s) => s.name));
  setFetched("senders", status);
}

async function refreshRetryable() {
  if (status.leader && status.dead_letters) showRetryable(await get("v1/dead-letters"));
}

// refreshAll returns the problems to show.
async function refreshAll() {
  status = await get("v1/status");
  setFetched("ledger", status);
  setAge("nodes", now(), true);
  setAge("workers", status.leader ? now() : status.workers_as_of, !stale());
  if (stale()) setOutdated("files", "senders", "detail");
  showStatus(status);
  showLetters(status);
  showAges(status);
  if (stale()) showProblems(status.problems);

  const failures = new Set();
  const parts = { files: refreshFiles(false), detail: refreshDetail(), senders: refreshSenders(), retryable: refreshRetryable() };
  await Promise.all(Object.entries(parts).map(([name, refreshed]) => refreshed.catch((error) => {
    setOutdated(name);
    failures.add(`Part of this page is out of date: ${error.message}`);
  })));
  return [...status.problems, ...failures];
}

async function refresh() {
  try {
    showProblems(await refreshAll());
  } catch (error) {
    setOutdated();
    showProblems([`This page is out of date: ${error.message}`]);
  }
  setTimeout(refresh, document.hidden ? 10000 : 1000);
  showAges(status);
  renderDetail();
}

// If one of these fails, the next refresh says what is wrong.
startSearch(() => status && refreshFiles(true).catch(() => setOutdated("files")));
addEventListener("hashchange", () => status && refreshDetail().then(() => $("detail").scrollIntoView({ block: "nearest" })));
refresh();
