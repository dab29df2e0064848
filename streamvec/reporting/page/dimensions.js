// The panes about dimensions: the overview of all, and the words of one.
import { address } from "address";
import { common, groups, names, ranks, related, topWords, unitVector, use, words } from "data";
import { $, count, dimensionLink, element, fill, item, link, note, percent, text, topRanks, withBar } from "elements";
import { begins, findDimension, findWord, folded, foldedWords } from "search";

const LEAST_SHARE = 0.05; // of a word, for the filter to find a dimension in which it is no top word
const BOTH_ENDS = 20; // words from each end of a signed dimension
const tops = Array.from(use, (_, dim) => [...topRanks(dim), ...topRanks(dim, true)]);

/** Return the first dimension that is listed. */
export function showOverview({ filter }) {
  const start = folded(filter), rank = ranks.get(findWord(filter)), vector = rank === undefined ? new Map() : unitVector(rank);
  const matches = (each) => start && begins(foldedWords[each], start), rows = [];
  for (const group of groups) {
    const before = rows.length;
    for (const dim of group) {
      const hits = [...new Set([...(vector.get(dim) ** 2 >= LEAST_SHARE ? [rank] : []), ...tops[dim].filter(matches)])].slice(0, 2);
      if (start && !hits.length && !folded(names[dim] ?? "").includes(start) && findDimension(filter) !== dim) continue;
      const line = dimensionLink({ filter, dim }, [...new Set([...hits, ...tops[dim]])], note(percent(use[dim] / common)));
      const shown = [...line.querySelectorAll(".names > bdi")].slice(dim in names ? 1 : 0);
      for (const hit of shown.slice(0, hits.length)) hit.className = "hit";
      rows.push(element("li", rows.length === before ? "group" : "", line));
    }
  }
  fill("overview", filter, rows);
  $("overview-facts").textContent = `${start ? `${count(rows.length)} of ` : ""}${count(use.length)} dimensions.`;
  return rows.length ? Number(rows[0].firstChild.dataset.dim) : undefined;
}

/** A signed dimension starts at the end where the view's word is. */
export function showDimension(view, dim) {
  const value = view.word ? unitVector(ranks.get(view.word)).get(dim) : undefined;
  const ends = [topWords(dim, value < 0), topWords(dim, !(value < 0))], isSigned = topWords(dim, true).length > 0;
  const listed = ends.flatMap((end) => end.slice(0, ends.every((each) => each.length) ? BOTH_ENDS : Infinity));
  const largest = Math.max(...listed.map(([, each]) => Math.abs(each)));
  $("dimension").replaceChildren(`Dimension ${dim}`, ...(dim in names ? [": ", text(names[dim])] : []));
  $("dimension-facts").replaceChildren(
    `${count(use[dim])} of ${count(common)} words use it. `,
    listed.length < use[dim] ? `These are the ${listed.length} strongest. ` : "",
    isSigned ? "Negative values are red. " : "",
    ...(view.word ? [`It is ${percent((value ?? 0) ** 2)} of `, text(view.word), "."] : []),
  );
  const rows = listed.map(([rank, each]) => {
    const line = link("line", { word: words[rank], dim }, element("span", "names", text(words[rank])), note(each.toPrecision(2)));
    return item(withBar(line, each / largest));
  });
  // The order follows the word, but a click on one of these words must leave the list as it is.
  if ($("dimension-words").dataset.subject !== `${dim}` || !listed.some(([rank]) => words[rank] === view.word)) {
    fill("dimension-words", `${dim}`, rows);
  }
  fill("related", `${dim}`, (related[dim] ?? []).map((other) => item(dimensionLink({ ...view, dim: other }, tops[other]))));
  $("related-heading").hidden = !related[dim]?.length;
  $("previous").href = address({ ...view, dim: (dim + use.length - 1) % use.length });
  $("next").href = address({ ...view, dim: (dim + 1) % use.length });
}
