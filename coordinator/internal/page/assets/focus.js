// The keyboard's place. It goes to a file when that is opened, and back to where it came from when that is closed.

import { go, openPath, plainClick } from "./address.js";
import { $, fileHref } from "./dom.js";

let opener = null; // the link by which the open file was reached
let shown = null; // the path whose detail has had the focus

const close = () => go(location.search, "");

// followDetail moves the focus if the user has opened or closed a file. path is the one that is shown now, or null.
export function followDetail(path) {
  const before = shown;
  if (path === before) return;
  shown = path;
  if (path !== null) {
    $("detail").focus({ preventScroll: true });
    $("detail").scrollIntoView({ block: "nearest" });
    return;
  }
  // The user may have moved on. Otherwise the focus was in the detail, which is hidden now.
  if (document.activeElement !== document.body && !$("detail").contains(document.activeElement)) return;
  const links = [opener, ...$("files").querySelectorAll("a")];
  (links.find((a) => a?.isConnected && a.getAttribute("href") === fileHref(before)) ?? $("contains")).focus();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || !plainClick(event)) return;
  if (link.id === "close") {
    event.preventDefault(); // the browser would scroll to the top
    close();
  } else if (link.hash.startsWith("#file=")) {
    opener = link;
    if (link.hash === location.hash) $("detail").focus();
  }
});

document.addEventListener("keydown", (event) => {
  const clearsField = event.target.matches?.("input") && event.target.value;
  if (event.key === "Escape" && !event.isComposing && !clearsField && openPath() !== null) close();
});
