// The words' vectors and the dimensions' top words, as browser.py packs them. A word is known here by its rank.

const packed = JSON.parse(document.getElementById("data").textContent);
export const { words, common, ranked, examples, names, groups, related, marks, markMeanings, senseSettings } = packed;
export const ranks = new Map(words.map((word, rank) => [word, rank]));

function unpack(text, Type) {
  const binary = atob(text),
    bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Type(bytes.buffer);
}

class Rows {
  constructor({ starts, places, steps, scales }) {
    this.starts = unpack(starts, Uint32Array);
    this.places = unpack(places, Uint16Array);
    this.steps = unpack(steps, Int8Array);
    this.scales = unpack(scales, Float32Array);
  }

  /** A row's [place, value] pairs, strongest first. */
  pairs(row) {
    const start = this.starts[row],
      places = this.places.subarray(start, this.starts[row + 1]);
    return Array.from(places, (place, i) => [place, this.steps[start + i] * this.scales[row]]);
  }

  dot(row, dense) {
    const { starts, places, steps } = this;
    let sum = 0;
    for (let i = starts[row], end = starts[row + 1]; i < end; i++) sum += steps[i] * dense[places[i]];
    return sum * this.scales[row];
  }
}

const vectors = new Rows(packed.vectors),
  highest = new Rows(packed.highest),
  lowest = new Rows(packed.lowest);
const lengths = unpack(packed.lengths, Float32Array);
export const nonzeros = unpack(packed.sizes, Uint16Array); // of each word, including those left off the page
export const use = unpack(packed.use, Uint16Array); // how many of the common words are not zero in each dimension

/** A dimension's [rank, value] pairs at its positive end, or at its negative one. */
export const topWords = (dim, negative = false) => (negative ? lowest : highest).pairs(dim);

/** A Map from dimensions to the word's values at unit length, strongest first. A value's square is its share. */
export const unitVector = (rank) => new Map(vectors.pairs(rank).map(([dim, value]) => [dim, value / lengths[rank]]));

/** The k nearest [rank, cosine] pairs, with the dimensions `off` set to zero in the word, as in `similar --without`. */
export function neighbours(rank, off, k) {
  const query = new Float64Array(use.length);
  let left = 1; // of the squared length
  for (const [dim, value] of unitVector(rank)) {
    if (off.includes(dim)) left -= value ** 2;
    else query[dim] = value;
  }
  const length = Math.sqrt(
    Math.max(
      left,
      query.reduce((sum, value) => sum + value ** 2, 0),
    ),
  );
  return nearest(
    query.map((value) => value / length),
    rank,
    k,
  );
}

/** The k [rank, cosine] pairs that are nearest to a dense vector of length 1, without the word of this rank. */
export function nearest(query, rank, k) {
  const found = [];
  for (let other = 0; other < words.length; other++) {
    const cosine = Math.min(vectors.dot(other, query) / lengths[other], 1);
    if (other !== rank && cosine > (found[k - 1]?.[1] ?? 0)) {
      found.push([other, cosine]);
      found.sort((a, b) => b[1] - a[1]).splice(k);
    }
  }
  return found;
}
