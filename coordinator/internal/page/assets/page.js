import { showProblems, showSenders, showStatus } from "./cluster.js";
import { $ } from "./dom.js";
import { showDetail, showFiles } from "./files.js";
import { setClock } from "./format.js";

const pageSize = 25;

let problems = [];
let cursors = [""]; // of each page of files up to the one shown
let nextCursor = "";

async function get(route) {
  // Built from the origin, which leaves out any credentials in the page's own URL.
  const response = await fetch(new URL(route, location.origin + location.pathname), { signal: AbortSignal.timeout(10000) });
  setClock(response.headers.get("Date"));
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

const openPath = () => new URLSearchParams(location.hash.slice(1)).get("file");

const filesRoute = () => "v1/files?" + new URLSearchParams({
  prefix: $("prefix").value, state: $("state").value, source: $("source").value, after: cursors.at(-1), limit: pageSize,
});

// Each of these drops an answer that the user's input has overtaken.
async function refreshFiles() {
  const route = filesRoute(), page = await get(route);
  if (route !== filesRoute()) return;
  showFiles(page);
  nextCursor = page.next;
  $("previous").disabled = cursors.length === 1;
  $("next").disabled = !nextCursor;
}

async function refreshDetail() {
  const path = openPath();
  const file = path === null ? null : await get(`v1/files/${encodeURIComponent(path)}`).catch((error) => error.message);
  if (path === openPath()) showDetail(path, file, problems);
}

async function refresh() {
  try {
    const status = await get("v1/status");
    problems = status.problems;
    showStatus(status);
    if (status.leader) await Promise.all([refreshFiles(), refreshDetail(), get("v1/sources").then((body) => showSenders(body.sources))]);
  } catch (error) {
    problems = [`What is shown may be out of date: ${error.message}`];
  }
  showProblems(problems);
  setTimeout(refresh, document.hidden ? 10000 : 1000);
}

function turnTo(pages) {
  cursors = pages;
  $("previous").disabled = $("next").disabled = true;
  refreshFiles().catch(() => {}); // the next refresh says what is wrong
}

$("search").addEventListener("input", () => turnTo([""]));
$("search").addEventListener("submit", (event) => event.preventDefault());
$("previous").addEventListener("click", () => turnTo(cursors.slice(0, -1)));
$("next").addEventListener("click", () => turnTo([...cursors, nextCursor]));
addEventListener("hashchange", () => refreshDetail().then(() => $("detail").scrollIntoView({ block: "nearest" })));
refresh();
