// Showing the view at the page's address, and moving between addresses.
import { address, unknownWord, viewAt } from "address";
import { drawHeatMap } from "codes";
import { examples } from "data";
import { showDimension, showOverview } from "dimensions";
import { $, fill, link, text } from "elements";
import { holdFocus, tabTo } from "keyboard";
import { completions, findDimension, findWord, nearSpellings } from "search";
import { showPair, showUnknown, showWord } from "words";

const SUGGESTIONS = 6;
const all = (selector) => [...document.querySelectorAll(selector)];
const lists = all("#explore ol"), name = document.title;
const scrolls = new Map(); // by entry of the history: how far the window and each list had scrolled
let view, entry;

/** Fill the panes that the view has, and hide the others. */
function showPanes() {
  const unknown = unknownWord(view);
  const kind = unknown ? "unknown" : view.with ? "pair" : view.word ? "word" : "overview";
  for (const pane of all(".pane[data-view]")) pane.hidden = pane.dataset.view !== kind;
  const first = { unknown: () => showUnknown(view, unknown), pair: showPair, word: showWord, overview: showOverview }[kind](view);
  const dim = unknown ? undefined : (view.dim ?? first);
  $("dimension-pane").hidden = dim === undefined;
  if (dim !== undefined) showDimension(view, dim);
  for (const list of lists.filter((each) => each.children.length && each.checkVisibility())) {
    const chosen = list.querySelector(`[data-dim="${dim}"]`);
    chosen?.setAttribute("aria-current", "true");
    tabTo(chosen?.parentElement ?? list.firstChild);
    if (chosen && (chosen.offsetTop + chosen.offsetHeight < list.scrollTop || chosen.offsetTop > list.scrollTop + list.clientHeight)) {
      list.scrollTop = chosen.offsetTop - list.clientHeight / 2;
    }
  }
  $("search").value = view.word ?? "";
  $("other").value = "";
  if ($("filter").value !== view.filter) $("filter").value = view.filter ?? "";
  suggest("");
}

function show() {
  const giveFocusBack = holdFocus();
  if (entry) scrolls.set(entry, [scrollY, ...lists.map((list) => list.scrollTop)]);
  view = viewAt(location.hash);
  history.replaceState((entry = history.state ?? Math.random()), "", view.word ? address(view) : location.hash);
  const section = ["words", "dimensions"].includes(view.part) ? "explore" : view.part;
  for (const each of all("section")) each.hidden = each.id !== section;
  for (const tab of all("nav a")) tab.ariaCurrent = tab.id === `to-${view.part}` ? "page" : null;
  if (section === "explore") {
    showPanes();
    $(`to-${view.part}`).href = location.hash;
  }
  document.title = `${[view.word, view.with].filter(Boolean).join(" and ") || view.part} · ${name}`;
  giveFocusBack();
}

/** Move to an address, as one step that the Back button undoes. */
function go(hash) {
  const before = view;
  if (hash !== location.hash) history.pushState(null, "", hash);
  show();
  if (view.part !== before.part && $("explore").hidden) return;
  // Where the panes stand one below another, the one that answers may be off the screen.
  const isOfDimension = view.dim !== undefined && ["word", "with", "filter"].every((key) => view[key] === before[key]);
  const pane = isOfDimension ? $("dimension-pane") : all(".pane").find((each) => !each.hidden);
  const { top, bottom, height } = pane.getBoundingClientRect();
  const isSwitch = view.word === before.word && `${view.off}` !== `${before.off}`;
  if (!isSwitch && Math.min(bottom, innerHeight) - Math.max(top, 0) < Math.min(height, innerHeight) / 2) pane.scrollIntoView();
}

function suggest(typed) {
  const dim = findDimension(typed), words = typed.trim() ? completions(typed, SUGGESTIONS) : examples.slice(0, SUGGESTIONS);
  const chips = (words.length ? words : nearSpellings(typed, SUGGESTIONS)).map((word) => link("", { word }, text(word)));
  if (dim !== undefined) chips.unshift(link("", { dim }, `Dimension ${dim}`));
  fill("suggestions", typed, typed.trim() ? chips : ["Examples:", ...chips]);
}

function onSubmit(input, viewOf) {
  input.form.onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) go(address(viewOf(input.value)));
  };
}

const wordOf = (typed) => findWord(typed) ?? typed.trim();
onSubmit($("search"), (typed) => (findDimension(typed) === undefined ? { word: wordOf(typed) } : { dim: findDimension(typed) }));
onSubmit($("other"), (typed) => ({ word: view.word, with: wordOf(typed) }));
$("search").oninput = () => suggest($("search").value);
$("filter").oninput = () => {
  // All the keys of one filter make one step.
  const isTyping = view.filter && view.dim === undefined;
  history[isTyping ? "replaceState" : "pushState"](null, "", address({ filter: $("filter").value }));
  show();
};

addEventListener("click", (event) => {
  const target = event.target.closest("a[href], input[data-address]");
  if (!target || (target.href && (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey))) return;
  if (target.href) event.preventDefault();
  // The second click of a double click would land on whatever the first has put there.
  if (!target.href || event.detail < 2) go(target.hash ?? target.dataset.address);
});
addEventListener("mousedown", (event) => event.detail > 1 && event.target.closest("a") && event.preventDefault());
addEventListener("popstate", () => {
  show();
  const [top, ...tops] = scrolls.get(entry) ?? [0];
  tops.forEach((each, i) => (lists[i].scrollTop = each));
  scrollTo(0, top);
});

history.scrollRestoration = "manual";
drawHeatMap();
show();
