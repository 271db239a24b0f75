import { onNavigate, openPath } from "./address.js";
import { ageOf, setAge, setFetched, setOutdated, showAges } from "./ages.js";
import { get, setServer } from "./api.js";
import { showSenders, showStatus } from "./cluster.js";
import { showDetail, showFiles } from "./files.js";
import { followDetail } from "./focus.js";
import { now } from "./format.js";
import { showLetters, showRetryable } from "./letters.js";
import { showProblems } from "./problems.js";
import { findFiles, isFiltered, isSearching, offerSenders, startSearch } from "./search.js";
import { sample } from "./throughput.js";

// A search is repeated only after this many times as long as it took, so that one
// through millions of paths does not keep the coordinator busy.
const searchPause = 5;
// A status is asked for every second. One that is older than this does not describe the present,
// whether the next is slow to come, the tab was hidden or the machine slept.
const freshFor = 4000;

let status = null;
let statusAt = 0; // by the browser's clock
let outage = null; // why the last request for the status failed
let detail = { path: null, file: null };
let searchDue = 0;
let timer = null; // for the next refresh, unless one is under way
const refreshing = new Set(); // the parts that are being asked for
const failures = new Map(); // why a part could not be had

// Without a leader, the node answers from its own copy of the ledger.
const stale = () => !status.leader;
const unread = () => !status.leader && !status.as_of;

async function refreshFiles(changed) {
  const began = performance.now(), source = status;
  if (!changed && began < searchDue) return;
  const page = await findFiles(stale(), (part) => changed && showFiles(part, "Searching…"));
  if (!page) return;
  const took = performance.now() - began;
  searchDue = isSearching() ? began + took * searchPause : 0;
  showFiles(page, unread() ? "Not known yet." : isFiltered() ? "No file matches." : "None is known.");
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
    detail = { path, file: path !== null && unread() ? "Not known yet." : file };
    setFetched("detail", source);
  }
  renderDetail();
  followDetail(path);
}

const renderDetail = () => showDetail(detail.path, detail.file, status, ageOf("detail"));

async function refreshSenders() {
  const source = status, { sources } = await get("v1/sources", { stale: stale() });
  showSenders(sources, unread() ? "Not known yet." : "None has been heard from.");
  offerSenders(sources.map((s) => s.name));
  setFetched("senders", source);
}

async function refreshRetryable() {
  if (status.leader && status.dead_letters) showRetryable(await get("v1/dead-letters"));
}

const parts = { files: () => refreshFiles(false), detail: refreshDetail, senders: refreshSenders, retryable: refreshRetryable };

// refreshPart lets a slow part hold up neither the status nor another part.
async function refreshPart(name) {
  if (refreshing.has(name)) return;
  refreshing.add(name);
  try {
    await parts[name]();
    failures.delete(name);
  } catch (error) {
    setOutdated(name);
    failures.set(name, `Part of this page is out of date: ${error.message}`);
  }
  refreshing.delete(name);
  showAges(status);
}

// render draws the last status for the present moment.
function render() {
  const current = status !== null && !outage && Date.now() - statusAt < freshFor;
  if (!current) setOutdated();
  showProblems(outage ? [`This page is out of date: ${outage}`] : [...(status?.problems ?? []), ...new Set(failures.values())], status, current);
  if (!status) return;
  showStatus(status, current && !stale());
  showLetters(status);
  showAges(status);
  renderDetail();
}

async function refresh() {
  clearTimeout(timer);
  timer = null;
  try {
    status = await get("v1/status");
    [statusAt, outage] = [Date.now(), null];
    setServer(status);
    sample(status);
    setFetched("ledger", status);
    setAge("nodes", now(), true);
    setAge("workers", status.leader ? now() : status.workers_as_of, !stale());
    if (stale()) setOutdated("files", "senders", "detail");
    Object.keys(parts).forEach(refreshPart);
  } catch (error) {
    outage = error.message;
  }
  timer = setTimeout(refresh, document.hidden ? 10000 : 1000);
  render();
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  render();
  if (timer !== null) refresh();
});
setInterval(() => Date.now() - statusAt >= freshFor && render(), 1000);

// If one of these fails, the next refresh says what is wrong.
startSearch(() => status && refreshFiles(true).catch(() => setOutdated("files")));
onNavigate(() => status && refreshDetail());
refresh();
