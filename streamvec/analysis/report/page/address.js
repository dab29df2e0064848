// A view, and its address. docs/report.md lists the addresses.
import { examples, ranks } from "data";
import { findDimension, findWord } from "search";

const PARTS = ["codes", "sparsity", "training", "scores", "footprint"];

/** A view has its `part` of the page, and perhaps a `word`, one to compare it `with`, a `filter`, `off` and a `dim`.
 * `missing` is a dimension that the address asks for, and that does not exist. */
export function viewAt(hash) {
  const given = new URLSearchParams(hash.slice(1).replaceAll("+", "%2B")),
    part = PARTS.find((name) => given.has(name));
  if (part) return { part };
  const dim = findDimension(given.get("dim"));
  if (!given.get("word") && ["dimensions", "filter", "dim"].some((name) => given.has(name))) {
    return {
      part: "dimensions",
      filter: given.get("filter") ?? "",
      dim,
      missing: dim === undefined && given.get("dim"),
    };
  }
  const spelled = (text) => (text ? (findWord(text) ?? text) : undefined);
  const word = spelled(given.get("word")) ?? examples[0];
  const off = [...new Set((given.get("off") ?? "").split(",").map(findDimension))].filter((each) => each !== undefined);
  return { part: "words", word, with: spelled(given.get("with")), off, dim };
}

export function address({ word, with: other, off, filter, dim }) {
  const text = (value) => value && encodeURIComponent(value.toWellFormed());
  const fields = { word: text(word), with: text(other), off: off?.join(), filter: text(filter), dim: dim?.toString() };
  const given = Object.entries(fields).filter(([, value]) => value);
  return given.length ? `#${given.map((field) => field.join("=")).join("&")}` : "#dimensions";
}

/** The view's first word that is not on the page, if it has one. */
export const unknownWord = (view) => [view.word, view.with].find((word) => word && !ranks.has(word));
