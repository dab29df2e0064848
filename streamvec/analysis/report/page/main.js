// Showing the view at the page's address.
import { address, unknownWord, viewAt } from "address";
import { drawHeatMap } from "codes";
import { showDimension, showOverview } from "dimensions";
import { $, all } from "elements";
import { showForms } from "forms";
import { holdFocus, tabTo } from "keyboard";
import { followAddress } from "navigation";
import { showPair, showUnknown, showWord } from "words";

// Each fills the panes of one kind of view, and returns the dimension to show if the address names none.
const FILLERS = { word: showWord, pair: showPair, overview: showOverview, unknown: showUnknown };
const name = document.title;
let lastPart;

function titleOf(view) {
  const subjects = [
    [view.word, view.with].filter(Boolean).join(" and "),
    view.dim !== undefined && `Dimension ${view.dim}`,
    view.filter && `Dimensions of ${view.filter}`,
  ];
  return subjects.filter(Boolean).join(" · ") || $(`to-${view.part}`).textContent;
}

function kindOf(view) {
  if (unknownWord(view)) return "unknown";
  if (view.with) return "pair";
  return view.word ? "word" : "overview";
}

function showPanes(view) {
  const kind = kindOf(view),
    usual = FILLERS[kind](view),
    dim = kind === "unknown" ? undefined : (view.dim ?? usual);
  for (const pane of all(".pane[data-view]")) pane.hidden = pane.dataset.view !== kind;
  $("dimension-pane").hidden = dim === undefined;
  if (dim !== undefined) showDimension(view, dim);
  for (const list of all(".pane:not([hidden]) ol:has(li)")) {
    const chosen = list.querySelector(`[data-dim="${dim}"]`);
    chosen?.setAttribute("aria-current", "true");
    tabTo(chosen?.parentElement ?? list.firstChild);
  }
  showForms(view);
}

function show() {
  const view = viewAt(location.hash),
    giveFocusBack = holdFocus();
  const hasPanes = ["words", "dimensions"].includes(view.part);
  for (const section of all("section")) section.hidden = section.dataset.part !== (hasPanes ? "panes" : view.part);
  for (const tab of all("nav a")) tab.ariaCurrent = tab.id === `to-${view.part}` ? "page" : null;
  if (hasPanes) {
    showPanes(view);
    $(`to-${view.part}`).href = address(view); // the tab leads back to where the reader left it
  }
  document.title = `${titleOf(view)} · ${name}`;
  if (lastPart) giveFocusBack(view.part !== lastPart);
  lastPart = view.part;
  return view;
}

drawHeatMap();
followAddress(show);
