// A word's senses. store/senses.py explains the method, and has the same steps.
import { nearest, senseSettings as settings, unitVector, use, words } from "data";

const dot = (a, b) => a.reduce((total, value, dim) => total + value * b[dim], 0);
const sum = (vectors) => vectors.reduce((total, vector) => total.map((value, dim) => value + vector[dim]));

function unit(vector) {
  const length = Math.sqrt(dot(vector, vector)) || 1;
  return vector.map((value) => value / length);
}

function dense(rank) {
  const vector = new Float64Array(use.length);
  for (const [dim, value] of unitVector(rank)) vector[dim] = value;
  return unit(vector);
}

const nearestRanks = (vector, rank, k) => nearest(unit(vector), rank, k).map(([other]) => other);

function variedNeighbours(word, rank) {
  const found = [];
  const letters = [...words[rank]];
  const stem = letters.slice(0, Math.max(letters.length - 1, settings.shortest_stem)).join("");
  let left = word;
  for (let round = 0; round < settings.rounds; round++) {
    const candidates = nearestRanks(left, rank, found.length + settings.candidates);
    const others = candidates.filter((each) => !found.includes(each) && !words[each].startsWith(stem));
    const added = others.slice(0, settings.neighbours);
    if (!added.length) break;
    found.push(...added);
    const centre = unit(sum(added.map(dense)));
    const step = settings.step * dot(left, centre);
    left = left.map((value, dim) => value - step * centre[dim]).map((value, dim) => (value * word[dim] > 0 ? value : 0));
  }
  return found.map(dense);
}

/** Clusters by average linkage, each as the `total` of its vectors and their number. */
function clustersOf(rows) {
  const clusters = rows.map((total) => ({ total, size: 1 }));
  const dots = rows.map((first) => rows.map((second) => dot(first, second))); // of the clusters' totals
  for (;;) {
    let best = { cosine: -Infinity };
    clusters.forEach((first, i) =>
      clusters.forEach((second, j) => {
        const cosine = dots[i][j] / first.size / second.size;
        if (i < j && cosine > best.cosine) best = { cosine, i, j };
      }),
    );
    const { cosine, i, j } = best;
    if (cosine < settings.linkage) return clusters;
    clusters[i] = { total: sum([clusters[i].total, clusters[j].total]), size: clusters[i].size + clusters[j].size };
    dots.forEach((row, other) => (dots[i][other] = row[i] += row[j]));
    for (const list of [clusters, ...dots, dots]) list.splice(j, 1);
  }
}

function divided(word, centres) {
  const weights = centres.map((centre) => centre.map((value) => value ** 2 + 1e-12));
  const total = sum(weights);
  return weights.map((weight) => word.map((value, dim) => (value * weight[dim]) / total[dim]));
}

function distinct(word, centres) {
  const shared = divided(word, centres).map((part, i) => ({ centre: centres[i], share: dot(part, word) }));
  const [largest, ...others] = shared.sort((a, b) => b.share - a.share);
  const kept = [largest.centre];
  for (const { centre, share } of others) {
    const lead = dot(centre, word) - Math.max(...kept.map((larger) => dot(centre, larger)));
    if (share >= settings.least_share && lead >= settings.margin) kept.push(centre);
  }
  return kept;
}

/** The senses of a word, largest first, each with its `share`, its `dims` and the `ranks` of k neighbours. */
export function sensesOf(rank, k) {
  const word = dense(rank);
  const clusters = clustersOf(variedNeighbours(word, rank)).filter(({ size }) => size >= settings.fewest_words);
  const centres = clusters.map(({ total }) => unit(total));
  const parts = divided(word, centres.length ? distinct(word, centres) : [word]);
  const ownerOf = (dim) => parts.reduce((owner, part) => (Math.abs(part[dim]) > Math.abs(owner[dim]) ? part : owner));
  const dims = [...unitVector(rank).keys()];
  const senses = parts.map((part) => ({
    share: dot(part, word),
    dims: dims.filter((dim) => ownerOf(dim) === part),
    ranks: nearestRanks(part, rank, k),
  }));
  return senses.sort((a, b) => b.share - a.share);
}
