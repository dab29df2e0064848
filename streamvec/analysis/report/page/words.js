// The panes about words: one with its neighbours, two side by side, and one that the page lacks.
import { address, unknownWord } from "address";
import { common, neighbours, nonzeros, ranked, ranks, unitVector, use, words } from "data";
import {
  $,
  all,
  count,
  dimensionLink,
  element,
  fill,
  item,
  link,
  note,
  percent,
  text,
  topRanks,
  withBar,
} from "elements";
import { completions, nearSpellings } from "search";
import { sensesOf } from "senses";

const NEIGHBOURS = 30;
const SENSE_WORDS = 7;

/** A value's share of its word, with the value's sign. */
const signedShare = (value) => value * Math.abs(value);

/** A link to one of a word's dimensions, whose bar and percentage both show its share. */
function shareLink(view, value, largest) {
  return withBar(
    dimensionLink(view, { ranks: topRanks(view.dim, value < 0) }, note(percent(value ** 2))),
    signedShare(value) / largest ** 2,
  );
}

function offSwitch(view, dim) {
  const isOff = view.off.includes(dim),
    off = isOff ? view.off.filter((each) => each !== dim) : [...view.off, dim];
  const box = Object.assign(element("input"), {
    type: "checkbox",
    checked: !isOff,
    ariaLabel: `Dimension ${dim} is on`,
  });
  box.dataset.address = address({ ...view, off });
  return box;
}

export function showWord(view) {
  const rank = ranks.get(view.word),
    vector = unitVector(rank),
    [[strongest, largest] = []] = vector;
  $("word").replaceChildren(text(view.word));
  $("word-facts").textContent =
    (ranked && rank < common ? `Rank ${count(rank + 1)} by frequency. ` : "") +
    `${count(nonzeros[rank])} non-zeros${vector.size < nonzeros[rank] ? `; the ${vector.size} largest are here` : ""}.`;
  const rows = [...vector].map(([dim, value]) =>
    item(offSwitch(view, dim), shareLink({ ...view, dim }, value, largest)),
  );
  fill("word-dimensions", view.word, rows);
  showSenses(view, rank);
  showNeighbours(view, rank);
  return strongest;
}

let lastSenses = {}; // since every click on a word's dimensions shows the word again

/** A word with several senses lists them. Each is a link that switches the other senses' dimensions off. */
function showSenses({ word, off }, rank) {
  if (lastSenses.rank !== rank) lastSenses = { rank, senses: sensesOf(rank, SENSE_WORDS) };
  const senses = lastSenses.senses.length > 1 ? lastSenses.senses : [];
  const rows = senses.map((sense) => {
    const others = senses.flatMap((each) => (each === sense ? [] : each.dims));
    const names = element("span", "names", ...sense.ranks.flatMap((each) => [text(words[each]), " "]));
    const line = link("line", { word, off: others, dim: sense.dims[0] }, names, note(percent(sense.share)));
    if (`${off}` === `${others}`) line.ariaCurrent = "true";
    return item(withBar(line, sense.share / senses[0].share));
  });
  fill("senses", word, rows);
  $("senses-heading").hidden = $("senses").hidden = !rows.length;
}

function showNeighbours({ word, off, dim }, rank) {
  const nearest = neighbours(rank, off, NEIGHBOURS);
  const usual = new Map(off.length ? neighbours(rank, [], NEIGHBOURS) : nearest);
  const rows = nearest.map(([other, cosine]) => {
    const name = element("span", usual.has(other) ? "names" : "names new", text(words[other]));
    const compare = link("versus", { word, with: words[other] }, "vs");
    compare.ariaLabel = compare.title = `Compare ${word} with ${words[other]}`;
    return item(withBar(link("line", { word: words[other] }, name, note(cosine.toFixed(2))), cosine), compare);
  });
  fill("neighbours", `${word} ${off}`, rows);
  const hint = off.length
    ? `Without ${off.length > 5 ? `${off.length} dimensions` : off.join(", ")}. New neighbours are bold. `
    : "Untick a dimension to see them change.";
  $("neighbours-facts").textContent = nearest.length ? hint : "No word has a cosine above 0 to this vector. ";
  $("all-on").hidden = !off.length;
  $("all-on").href = address({ word, dim });
}

export function showPair(view) {
  const pair = [view.word, view.with],
    vectors = pair.map((word) => unitVector(ranks.get(word)));
  const [first, second] = vectors,
    part = (dim) => first.get(dim) * second.get(dim);
  const shared = [...first.keys()]
    .filter((dim) => second.has(dim))
    .sort((a, b) => Math.abs(part(b)) - Math.abs(part(a)));
  const cosine = Math.min(
    shared.reduce((sum, dim) => sum + part(dim), 0),
    1,
  );
  const wordLink = (word) => link("", { word }, text(word));
  $("pair").replaceChildren(wordLink(view.word), " and ", wordLink(view.with));
  $("pair-facts").textContent =
    `Cosine ${cosine.toFixed(2)} over all dimensions, with ${count(shared.length)} in common.`;
  const rows = shared.map((dim) => {
    const shares = vectors.map((vector) => withBar(note(percent(vector.get(dim) ** 2)), signedShare(vector.get(dim))));
    return item(
      dimensionLink(
        { ...view, dim },
        { ranks: topRanks(dim, first.get(dim) < 0) },
        ...shares,
        note(part(dim).toFixed(2)),
      ),
    );
  });
  fill("shared", address({ ...view, dim: undefined }), rows);
  ["first", "second"].forEach((side, i) => {
    const [largest] = vectors[i].values(),
      own = [...vectors[i]].filter(([dim]) => !vectors[1 - i].has(dim));
    for (const label of all(`.${side}`)) label.textContent = pair[i];
    fill(
      `only-${side}`,
      $("shared").dataset.subject,
      own.map(([dim, value]) => item(shareLink({ ...view, dim }, value, largest))),
    );
  });
  return shared[0];
}

export function showUnknown(view) {
  const word = unknownWord(view),
    near = [...new Set([...nearSpellings(word, 8), ...completions(word, 4)])];
  const instead = (other) => (word === view.word ? { word: other, with: view.with } : { word: view.word, with: other });
  $("unknown").replaceChildren(text(word));
  $("near-facts").textContent = near.length ? "Near spellings:" : "No word here is spelled much like it.";
  $("not-a-dimension").textContent = /^\d+$/.test(word) ? `Dimensions run from 0 to ${use.length - 1}.` : "";
  fill(
    "near",
    word,
    near.map((other) => link("", instead(other), text(other))),
  );
  const isSeveral = /\s/.test(word.trim());
  $("several-advice").hidden = !isSeveral;
  $("rarer-advice").hidden = isSeveral;
  // On the command line, a comma separates words.
  $("rarer").textContent = word.includes(",")
    ? `streamvec.report(…, words=[${JSON.stringify(word)}])`
    : `--words='${word.replaceAll("'", "'\\''")}'`;
}
