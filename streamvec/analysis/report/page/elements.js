// The pieces that views are made of. Users' words reach the page only as text nodes.
import { address } from "address";
import { marks, names, topWords, words } from "data";

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const count = (number) => number.toLocaleString("en");
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** A user's text, set apart so that a right-to-left word does not reorder its neighbours. */
export const text = (content) => element("bdi", "", content);
export const link = (className, view, ...children) =>
  Object.assign(element("a", className, ...children), { href: address(view) });

/** Draw a bar behind an element. Its length is from -1 to 1, and a negative one is red. */
export function withBar(made, length) {
  made.classList.add("bar");
  made.classList.toggle("negative", length < 0);
  made.style.setProperty("--length", `${100 * Math.abs(length)}%`);
  return made;
}

export const topRanks = (dim, negative) => topWords(dim, negative).map(([rank]) => rank);

/** A link to `view` that shows its dimension's number, the user's name for it, and its top words. `hits` are marked. */
export function dimensionLink(view, { ranks, hits = [] }, ...cells) {
  const first = ranks.slice(0, 7);
  const shown = first.flatMap((rank) => [element("bdi", hits.includes(rank) ? "hit" : "", words[rank]), " "]);
  if (view.dim in names) shown.unshift(text(element("b", "", `${names[view.dim]}:`)), " ");
  if (view.dim in marks) shown.unshift(element("span", "mark", marks[view.dim]), " ");
  const made = link("line", view, element("span", "number", view.dim), element("span", "names", ...shown), ...cells);
  made.dataset.dim = view.dim;
  return made;
}

export const note = (content) => element("span", "note", content);
export const item = (...children) => element("li", "", ...children);

/** Fill a list. `subject` says what it is a list of, so that its scroll position and focus can stay while that does. */
export function fill(id, subject, items) {
  $(id).replaceChildren(...items);
  $(id).dataset.subject = subject;
}
