// The browser of dimensions. browser.py packs its data. Words reach the page only as text nodes.
"use strict";

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const unpack = (text, Type) => new Type(Uint8Array.from(atob(text), (each) => each.charCodeAt(0)).buffer);
const count = (number) => number.toLocaleString("en");

/** A function from a row's number to its [place, value] pairs, strongest first. */
function rows(packed) {
  const starts = unpack(packed.starts, Uint32Array), places = unpack(packed.places, Uint16Array);
  const steps = unpack(packed.steps, Int8Array), scales = unpack(packed.scales, Float32Array);
  return (row) =>
    Array.from(places.subarray(starts[row], starts[row + 1]), (place, i) => [place, steps[starts[row] + i] * scales[row]]);
}

const vector = rows(data.vectors), highest = rows(data.highest), lowest = rows(data.lowest);
const sizes = unpack(data.sizes, Uint16Array), lengths = unpack(data.lengths, Float32Array);
const use = unpack(data.use, Uint16Array);
const ranks = new Map(data.words.map((word, rank) => [word, rank]));
let shown = { word: null, dim: 0 }, typing = false;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(className, action, ...children) {
  return Object.assign(element("button", className, ...children), { type: "button", onclick: action });
}

/** A line of a list, over a bar whose length is from -1 to 1. */
function line(length, action, ...cells) {
  const made = button(length < 0 ? "line negative" : "line", action, ...cells);
  made.style.setProperty("--length", `${100 * Math.abs(length)}%`);
  return element("li", "", made);
}

function dimensionLine(dim, length, note) {
  const names = (length < 0 ? lowest : highest)(dim).slice(0, 6).map(([rank]) => element("bdi", "", data.words[rank]));
  if (dim in data.names) names.unshift(element("bdi", "", element("b", "", `${data.names[dim]}:`)));
  const made = line(
    length,
    () => go({ dim }, { pane: "dimension-pane" }),
    element("span", "number", dim),
    element("span", "names", ...names),
    element("span", "note", note),
  );
  made.dataset.dim = dim;
  return made;
}

function showWord(word) {
  const rank = ranks.get(word);
  $("word").textContent = word ?? "All dimensions";
  $("all").hidden = word === null;
  let facts, lines = [];
  if (word === null) {
    const most = Math.max(1, ...use);
    facts = "Each with its top words, and the share of words that use it.";
    lines = Array.from(use, (words, dim) => dimensionLine(dim, words / most, `${Math.round((100 * words) / data.common)}%`));
  } else if (rank === undefined) {
    facts = `Not among the ${count(data.words.length)} words of this page.`;
  } else {
    const values = vector(rank);
    facts = `${rank < data.common ? `Rank ${count(rank + 1)} by frequency. ` : ""}${count(sizes[rank])} non-zeros`;
    facts += `${values.length < sizes[rank] ? `; the ${values.length} largest` : ""}, with their share of its squared length.`;
    const share = (value) => `${(100 * (value / lengths[rank]) ** 2).toFixed(0)}%`.replace(/^0%/, "<1%");
    lines = values.map(([dim, value]) => dimensionLine(dim, value / Math.abs(values[0][1]), share(value)));
  }
  $("word-facts").textContent = facts;
  $("word-dimensions").replaceChildren(...lines);
  $("word-dimensions").scrollTop = 0;
}

/** A signed dimension starts at the word's end. */
function showDimension({ word, dim }) {
  const negative = ranks.has(word) && vector(ranks.get(word)).some(([place, value]) => place === dim && value < 0);
  const high = highest(dim), low = lowest(dim), each = high.length && low.length ? 15 : Infinity;
  const values = (negative ? [low, high] : [high, low]).flatMap((end) => end.slice(0, each));
  const largest = Math.max(...values.map(([, value]) => Math.abs(value)));
  $("dimension").textContent = `Dimension ${dim}`;
  $("dimension-facts").textContent =
    (dim in data.names ? `${data.names[dim]}. ` : "") +
    `Used by ${count(use[dim])} of ${count(data.common)} words.` + (low.length ? " Negative values are red." : "");
  $("dimension-words").replaceChildren(
    ...values.map(([rank, value]) =>
      line(
        value / largest,
        () => go({ word: data.words[rank] }, { pane: "word-pane" }),
        element("span", "names", element("bdi", "", data.words[rank])),
        element("span", "note", value.toPrecision(2)),
      ),
    ),
  );
  $("dimension-words").scrollTop = 0;
}

function show(wanted, everything = false) {
  if (everything || wanted.word !== shown.word) showWord(wanted.word);
  showDimension(wanted);
  shown = wanted;
  for (const item of $("word-dimensions").children) item.classList.toggle("chosen", item.dataset.dim === `${shown.dim}`);
}

/** A step that the Back button undoes. All the keys of one search make one step. */
function go(change, { pane, replace = false } = {}) {
  show({ ...shown, ...change });
  history[replace ? "replaceState" : "pushState"](shown, "");
  typing = false;
  if (pane) $(pane).scrollIntoView({ block: "nearest" });
}

function withStrongest(word) {
  const [strongest] = ranks.has(word) ? vector(ranks.get(word)) : [];
  return { word, dim: strongest ? strongest[0] : shown.dim };
}

function typed() {
  const text = $("search").value, plain = text.trim().normalize("NFC");
  return [text, plain, plain.toLowerCase()].find((word) => ranks.has(word)) ?? plain;
}

function suggest() {
  const start = typed().toLowerCase();
  const words = start ? data.words.filter((word) => word.toLowerCase().startsWith(start)) : data.examples;
  const chip = (word) => button("", () => go(withStrongest(word)), element("bdi", "", word));
  $("suggestions").replaceChildren(...words.slice(0, 8).map(chip));
  return words;
}

$("search").oninput = () => {
  const [first] = suggest();
  go(withStrongest(ranks.has(typed()) ? typed() : (first ?? typed())), { replace: typing });
  typing = true;
};
$("form").onsubmit = (event) => {
  event.preventDefault();
  go(typed() ? withStrongest(typed()) : { word: null }, { replace: typing });
};
$("all").onclick = () => go({ word: null });
$("previous").onclick = () => go({ dim: (shown.dim + use.length - 1) % use.length });
$("next").onclick = () => go({ dim: (shown.dim + 1) % use.length });
window.onpopstate = (event) => {
  typing = false;
  if (event.state) show(event.state);
  else history.replaceState(shown, ""); // a link to a part of the page
};

show(history.state?.dim < use.length ? history.state : withStrongest(data.examples[0]), true);
history.replaceState(shown, "");
suggest();
