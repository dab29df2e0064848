// The heat map: a column for each chosen word, and a row for each of their strongest dimensions.
import { examples, ranks, unitVector } from "data";
import { $, dimensionLink, element, link, percent, text, topRanks } from "elements";

const COLUMNS = 15; // as many as fit a phone
const STRONGEST = 3; // dimensions of each word
const SHADES = [0, 0.01, 0.03, 0.1, 0.3]; // the share above which each begins

const shade = (value) => `shade${SHADES.filter((least) => value ** 2 > least).length}${value < 0 ? " negative" : ""}`;

function table(words) {
  const vectors = words.map((word) => unitVector(ranks.get(word))),
    rows = new Map();
  const heads = words.map((word) => element("th", "", link("", { word }, text(word))));
  words.forEach((word, column) => {
    for (const [dim, value] of [...vectors[column]].slice(0, STRONGEST).filter(([each]) => !rows.has(each))) {
      const cells = vectors.map((vector, i) => {
        const each = vector.get(dim) ?? 0;
        return Object.assign(element("td", shade(each)), {
          title: `Dimension ${dim} is ${percent(each ** 2)} of ${words[i]}`,
        });
      });
      rows.set(
        dim,
        element(
          "tr",
          "",
          element("th", "", dimensionLink({ word, dim }, { ranks: topRanks(dim, value < 0) })),
          ...cells,
        ),
      );
    }
  });
  return element(
    "table",
    "heat",
    element("thead", "", element("tr", "", element("td"), ...heads)),
    element("tbody", "", ...rows.values()),
  );
}

export function drawHeatMap() {
  for (let start = 0; start < examples.length; start += COLUMNS)
    $("heat-map").append(table(examples.slice(start, start + COLUMNS)));
  const steps = SHADES.map((least, i) => element("span", `shade${i + 1}`, `over ${percent(least)}`));
  $("scale").append(element("span", "shade0", "zero"), ...steps);
}
