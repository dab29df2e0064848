// Moving between addresses, and keeping the reader's place in the window and in each list.
import { address } from "address";
import { $, all } from "elements";

const places = new Map(); // by entry of the history: how far the window and the lists had scrolled
const lastSeen = new Map(); // by list: its subject and its scroll position, when it was last on the page
const shownLists = () => all("section:not([hidden]) .pane:not([hidden]) ol");
let show, view, entry;

function rememberPlace() {
  for (const list of shownLists()) lastSeen.set(list, { subject: list.dataset.subject, top: list.scrollTop });
  places.set(entry, { top: scrollY, lists: shownLists().map((list) => list.scrollTop) });
}

/** A list keeps its place while its subject stays. Otherwise it starts at the top, or at the row that is marked for that. */
function scrollLists(isNewDimension) {
  for (const list of shownLists()) {
    const last = lastSeen.get(list),
      isSame = last?.subject === list.dataset.subject;
    list.scrollTop = isSame ? last.top : (list.querySelector(".start")?.offsetTop ?? 0);
    const chosen = (isNewDimension || !isSame) && list.querySelector("[aria-current]")?.parentElement;
    if (!chosen) continue;
    const top = chosen.offsetTop - list.scrollTop;
    if (top <= -chosen.offsetHeight || top >= list.clientHeight) list.scrollTop += top - list.clientHeight / 2;
  }
}

/** Where the panes stand one below another, the one that answers the reader may be off the screen. */
function revealAnswer(before) {
  const isSameWord = view.word === before.word && view.with === before.with;
  const isSwitch = isSameWord && view.word && `${view.off}` !== `${before.off}`;
  const isOfDimension = view.dim !== undefined && !isSwitch && (isSameWord || !view.word || !before.part);
  const pane = isOfDimension ? $("dimension-pane") : all(".pane:not([hidden])")[0];
  if (!pane?.checkVisibility()) return;
  const { top, bottom, height } = pane.getBoundingClientRect();
  const isMostlyOff = Math.min(bottom, innerHeight) - Math.max(top, 0) < Math.min(height, innerHeight) / 2;
  const hidesNeighbours = isSwitch && $("neighbours").getBoundingClientRect().top > innerHeight - 100;
  const hidesHeading = !isSwitch && top < -1;
  if (isMostlyOff || hidesNeighbours || hidesHeading) pane.scrollIntoView();
}

/** Show the current entry of the history: as it was left if it has been seen, and otherwise with its answer in sight. */
function arrive() {
  const before = view ?? {};
  if (view) rememberPlace();
  view = show();
  entry = history.state?.entry ?? Math.random();
  const place = places.get(entry) ?? history.state?.place;
  history.replaceState({ entry }, "", view.word ? address(view) : location.hash);
  if (place) {
    shownLists().forEach((list, i) => (list.scrollTop = place.lists[i]));
    scrollTo(0, place.top);
  } else {
    scrollLists(view.dim !== before.dim);
    revealAnswer(before);
  }
}

/** Move to an address. That is a step for the Back button, unless it replaces the current one. */
export function go(hash, { replace = false } = {}) {
  history[replace || hash === location.hash ? "replaceState" : "pushState"](null, "", hash);
  arrive();
}

/** Call `showView` now, and whenever the address changes. It returns the view that it has shown. */
export function followAddress(showView) {
  show = showView;
  history.scrollRestoration = "manual";
  addEventListener("popstate", arrive);
  addEventListener("beforeunload", () => {
    rememberPlace();
    history.replaceState({ entry, place: places.get(entry) }, "");
  });
  arrive();
}

// The second click of a double click would land on whatever the first has put there. Only the arrows stay in place.
const isStray = (event) => event.detail > 1 && event.target.closest("a:not(#previous, #next)");
addEventListener("mousedown", (event) => isStray(event) && event.preventDefault());
addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (event.target.dataset.address) go(event.target.dataset.address);
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (!isStray(event)) go(link.hash);
});
