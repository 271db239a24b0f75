// The page's address holds the search and the open file, so that both survive a reload, can be shared, and follow Back.

const listeners = [];

export const openPath = () => new URLSearchParams(location.hash.slice(1)).get("file");

// onNavigate calls listener after each change of the address, except for the user's typing in the search.
export const onNavigate = (listener) => listeners.push(listener);

const navigated = () => listeners.forEach((listener) => listener());

// go moves to another address without loading the page again.
export function go(search, hash) {
  if (search !== location.search || hash !== location.hash) history.pushState(null, "", `${search || "?"}${hash}`);
  navigated();
}

// A link to a fragment causes this event too.
addEventListener("popstate", navigated);

// plainClick is one that does not ask for another tab or window.
export const plainClick = (event) => !(event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
