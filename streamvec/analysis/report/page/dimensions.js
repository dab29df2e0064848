// The panes about dimensions: the overview of all, and the words of one.
import { address } from "address";
import { common, groups, markMeanings, marks, names, ranks, related, topWords, unitVector, use, words } from "data";
import { $, count, dimensionLink, element, fill, item, link, note, percent, text, topRanks, withBar } from "elements";
import { begins, findDimension, findWord, folded, foldedWords } from "search";

const LEAST_SHARE = 0.01; // of a word, for the filter to list a dimension in which it is no top word
const BOTH_ENDS = 20; // words from each end of a signed dimension
const tops = Array.from(use, (_, dim) => [...topRanks(dim), ...topRanks(dim, true)]);

const isNamed = (dim, filter) => folded(names[dim] ?? "").includes(folded(filter)) || findDimension(filter) === dim;

/** Rows for the dimensions in which a word is strong, strongest first, after any that the filter names. */
function rowsOfWord(filter, rank) {
  const vector = unitVector(rank),
    [largest = 1] = vector.values();
  const strong = [...vector.keys()].filter((dim) => vector.get(dim) ** 2 >= LEAST_SHARE || tops[dim].includes(rank));
  const named = groups.flat().filter((dim) => isNamed(dim, filter));
  return [...new Set([...named, ...strong])].map((dim) => {
    const value = vector.get(dim) ?? 0;
    const top = { ranks: topRanks(dim, value < 0), hits: [rank] };
    const line = dimensionLink({ filter, dim }, top, note(percent(value ** 2)));
    return item(withBar(line, (value * Math.abs(value)) / largest ** 2));
  });
}

/** Rows, in their groups, for the dimensions whose name has the filter, or one of whose top words begins with it. */
function rowsOfStart(filter) {
  const start = folded(filter);
  const hitsIn = (dim) => (start ? tops[dim].filter((each) => begins(foldedWords[each], start)) : []);
  const line = (dim) =>
    dimensionLink({ filter, dim }, { ranks: tops[dim], hits: hitsIn(dim) }, note(percent(use[dim] / common)));
  return groups.flatMap((group) =>
    group
      .filter((dim) => isNamed(dim, filter) || hitsIn(dim).length)
      .map((dim, i) => element("li", i ? "" : "group", line(dim))),
  );
}

export function showOverview({ filter, missing }) {
  const rank = ranks.get(findWord(filter)),
    isWord = rank !== undefined;
  const rows = isWord ? rowsOfWord(filter, rank) : rowsOfStart(filter);
  fill("overview", filter, rows);
  const which = isWord ? [": those in which ", text(words[rank]), " is strong, strongest first."] : ["."];
  $("overview-facts").replaceChildren(
    ...(missing
      ? [`There is no dimension ${missing}. They run from 0 to ${use.length - 1}.`]
      : [`${count(rows.length)} of ${count(use.length)} are listed`, ...which]),
  );
  $("overview-measure").textContent = isWord ? "share of the word" : "words that use it";
  $("overview-order").hidden = isWord;
  return missing || !rows.length ? undefined : Number(rows[0].firstChild.dataset.dim);
}

export function showDimension(view, dim) {
  const valueOf = (word) => unitVector(ranks.get(word)).get(dim) ?? 0,
    asked = [view.word, view.with].filter(Boolean);
  const [high, low] = [topWords(dim), topWords(dim, true)],
    most = high.length && low.length ? BOTH_ENDS : Infinity;
  const listed = [...high.slice(0, most), ...low.slice(0, most)],
    largest = Math.max(...listed.map(([, each]) => Math.abs(each)));
  $("dimension").replaceChildren(`Dimension ${dim}`, ...(dim in names ? [": ", text(names[dim])] : []));
  $("dimension-mark").hidden = !(dim in marks);
  $("dimension-mark").textContent = markMeanings[marks[dim]] ?? "";
  $("dimension-facts").replaceChildren(
    `${count(use[dim])} of ${count(common)} words use it. `,
    listed.length < use[dim] ? `These are the ${listed.length} strongest. ` : "",
    low.length ? "Negative values come last, in red. " : "",
    ...asked.flatMap((word) => [`It is ${percent(valueOf(word) ** 2)} of `, text(word), ". "]),
  );
  const rows = listed.map(([rank, each]) => {
    const line = link(
      "line",
      { word: words[rank], dim },
      element("span", "names", text(words[rank])),
      note(each.toPrecision(2)),
    );
    return item(withBar(line, each / largest));
  });
  if (view.word && valueOf(view.word) < 0) rows[Math.min(high.length, most)]?.classList.add("start"); // at the word's end
  fill("dimension-words", `${dim}`, rows);
  fill(
    "related",
    `${dim}`,
    (related[dim] ?? []).map((other) => item(dimensionLink({ ...view, dim: other }, { ranks: tops[other] }))),
  );
  $("related-heading").hidden = !related[dim]?.length;
  $("previous").href = address({ ...view, dim: (dim + use.length - 1) % use.length });
  $("next").href = address({ ...view, dim: (dim + 1) % use.length });
}
