// The boxes for searching, comparing and filtering.
import { address } from "address";
import { examples } from "data";
import { $, all, fill, link, text } from "elements";
import { go } from "navigation";
import { completions, findDimension, findPair, findWord, nearSpellings } from "search";

const SUGGESTIONS = 6;
let shown;

export function showForms(view) {
  shown = view;
  $("search").value = view.word ?? "";
  for (const box of all(".other")) box.value = "";
  if ($("filter").value !== view.filter) $("filter").value = view.filter ?? "";
  suggest("");
}

function suggest(typed) {
  const dim = findDimension(typed),
    words = typed.trim() ? completions(typed, SUGGESTIONS) : examples.slice(0, SUGGESTIONS);
  const chips = (words.length ? words : nearSpellings(typed, SUGGESTIONS)).map((word) =>
    link("", { word }, text(word)),
  );
  const pair = findPair(typed);
  if (pair?.every(findWord)) chips.unshift(link("", { word: pair[0], with: pair[1] }, text(pair.join(" vs "))));
  if (dim !== undefined) chips.unshift(link("", { dim }, `Dimension ${dim}`));
  fill("suggestions", typed, typed.trim() ? chips : ["Examples:", ...chips]);
}

function onSubmit(box, viewOf) {
  box.form.onsubmit = (event) => {
    event.preventDefault();
    if (box.value.trim()) go(address(viewOf(findWord(box.value) ?? box.value.trim(), findDimension(box.value))));
    if (document.activeElement === box) box.select(); // so that the next search replaces this one
  };
}

onSubmit($("search"), (typed, dim) => {
  const [word, other] = findPair(typed) ?? [typed];
  return dim === undefined ? { word, with: other } : { dim };
});
for (const box of all(".other")) onSubmit(box, (word) => ({ word: shown.word, with: word }));
$("search").onfocus = () => $("search").select();
$("search").oninput = () => suggest($("search").value);
// All the keys of one filter make one step for the Back button, and clearing it makes another.
$("filter").oninput = ({ target: { value } }) =>
  go(address({ filter: value }), { replace: Boolean(value && shown.filter) && shown.dim === undefined });
