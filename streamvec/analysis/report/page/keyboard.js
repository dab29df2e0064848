// A list is one stop for the Tab key, however long it is. The arrow keys move within it.
import { $, all } from "elements";

const controls = (parent) => [...parent.querySelectorAll("a, input")];
const isShown = (element) => element?.checkVisibility();

/** Make this the one row of its list that Tab reaches. */
export function tabTo(row) {
  for (const each of controls(row.parentElement)) each.tabIndex = -1;
  for (const each of controls(row)) each.tabIndex = 0;
}

/** Call before the lists are filled again. The result gives the focus back to the same row, or else to the heading.
 * It is told whether the view is of another part of the page, which takes the focus from all but a box for typing. */
export function holdFocus() {
  const held = document.activeElement,
    list = held.closest("ol"),
    subject = list?.dataset.subject;
  const place = list && controls(list).indexOf(held);
  return (isNewPart) => {
    const mayStay = held.matches("[type=search]") || (held !== document.body && !isNewPart);
    if (mayStay && held.isConnected && isShown(held)) return;
    const same = isShown(list) && controls(list)[list.dataset.subject === subject ? place : 0];
    (same || all("h2").find(isShown)).focus({ preventScroll: true });
  };
}

$("explore").addEventListener("focusin", ({ target }) => target.closest("li") && tabTo(target.closest("li")));
$("explore").addEventListener("keydown", (event) => {
  const row = event.target.closest("li");
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity }[event.key];
  if (!row || !step || event.altKey) return;
  event.preventDefault();
  const rows = [...row.parentElement.children],
    place = Math.min(Math.max(rows.indexOf(row) + step, 0), rows.length - 1);
  controls(rows[place])[controls(row).indexOf(event.target)].focus();
});
