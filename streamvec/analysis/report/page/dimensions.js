// The panes about dimensions: the overview of all, and the words of one.
import { address } from "address";
import { common, groups, names, ranks, related, topWords, unitVector, use, words } from "data";
import { $, count, dimensionLink, element, fill, item, link, note, percent, text, topRanks, withBar } from "elements";
import { begins, findDimension, findWord, folded, foldedWords } from "search";

const LEAST_SHARE = 0.05; // of a word, for the filter to find a dimension in which it is no top word
const BOTH_ENDS = 20; // words from each end of a signed dimension
const tops = Array.from(use, (_, dim) => [...topRanks(dim), ...topRanks(dim, true)]);

/** A function from a dimension to its words that the filter asks for, or to null if the filter leaves it out. */
function hitsOf(filter) {
  const start = folded(filter),
    rank = ranks.get(findWord(filter)),
    vector = rank === undefined ? new Map() : unitVector(rank);
  return (dim) => {
    if (!start) return [];
    const hits = tops[dim].filter((each) => each !== rank && begins(foldedWords[each], start));
    if (tops[dim].includes(rank) || (vector.get(dim) ?? 0) ** 2 >= LEAST_SHARE) hits.unshift(rank);
    const isNamed = folded(names[dim] ?? "").includes(start) || findDimension(filter) === dim;
    return hits.length || isNamed ? hits.slice(0, 2) : null;
  };
}

export function showOverview({ filter, missing }) {
  const hitsIn = hitsOf(filter);
  const found = groups.map((group) => group.map((dim) => [dim, hitsIn(dim)]).filter(([, hits]) => hits));
  const line = (dim, hits) =>
    dimensionLink({ filter, dim }, { ranks: tops[dim], hits }, note(percent(use[dim] / common)));
  const rows = found.flatMap((group) =>
    group.map(([dim, hits], i) => element("li", i ? "" : "group", line(dim, hits))),
  );
  fill("overview", filter, rows);
  $("overview-facts").textContent = missing
    ? `There is no dimension ${missing}. They run from 0 to ${use.length - 1}.`
    : `${count(rows.length)} of ${count(use.length)} are listed.`;
  return missing ? undefined : found.flat()[0]?.[0];
}

export function showDimension(view, dim) {
  const valueOf = (word) => unitVector(ranks.get(word)).get(dim) ?? 0,
    asked = [view.word, view.with].filter(Boolean);
  const [high, low] = [topWords(dim), topWords(dim, true)],
    most = high.length && low.length ? BOTH_ENDS : Infinity;
  const listed = [...high.slice(0, most), ...low.slice(0, most)],
    largest = Math.max(...listed.map(([, each]) => Math.abs(each)));
  $("dimension").replaceChildren(`Dimension ${dim}`, ...(dim in names ? [": ", text(names[dim])] : []));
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
