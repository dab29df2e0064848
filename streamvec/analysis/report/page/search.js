// From what a reader types to the page's words and dimensions.
import { ranks, use, words } from "data";

/** The text as a corpus would write it: "New York" is New_York. */
const joined = (text) => text.trim().normalize("NFC").replace(/\s+/g, "_");
export const folded = (text) => joined(text).toLowerCase();
const bare = (text) =>
  folded(text)
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "");
export const foldedWords = words.map(folded);
const bareWords = words.map(bare);

/** The word that a text stands for: as it is typed, or else its most frequent form in any case. */
export function findWord(text) {
  return [text, joined(text)].find((word) => ranks.has(word)) ?? words[foldedWords.indexOf(folded(text))];
}

/** The two words that a text stands for if it is no word or phrase itself, as "king queen" and "king vs queen" do.
 * One of them may be unknown, unless the text is nearly a phrase. */
export function findPair(text) {
  if (findWord(text)) return undefined;
  const parts = text.trim().split(/,?\s+/);
  if (parts.length === 3 && /^(and|or|vs\.?)$/i.test(parts[1])) parts.splice(1, 1);
  for (let cut = 1; cut < parts.length; cut++) {
    const pair = [parts.slice(0, cut), parts.slice(cut)].map((each) => findWord(each.join(" ")));
    if (pair.every(Boolean)) return pair;
  }
  const isHalfKnown = parts.length === 2 && parts.some(findWord) && !nearSpellings(text, 1).length;
  return isHalfKnown ? parts.map((part) => findWord(part) ?? part) : undefined;
}

export function findDimension(text) {
  return /^\d+$/.test(text?.trim()) && Number(text) < use.length ? Number(text) : undefined;
}

/** Whether a folded word, or a later word of a phrase, begins with `start`. */
export const begins = (word, start) => word.startsWith(start) || word.includes(`_${start}`);

/** The k most frequent words that complete the text, after the one that it stands for. */
export function completions(text, k) {
  const start = folded(text),
    found = new Set([findWord(text)].filter(Boolean));
  for (let rank = 0; rank < words.length && found.size < k; rank++) {
    if (begins(foldedWords[rank], start)) found.add(words[rank]);
  }
  return [...found];
}

/** The number of letters to add, drop, change or swap. Once that must exceed `most`, it is Infinity. */
function editDistance(a, b, most) {
  if (Math.abs(a.length - b.length) > most) return Infinity;
  let older,
    last = [];
  for (let j = 0; j <= b.length; j++) last.push(j);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    let least = i;
    for (let j = 1; j <= b.length; j++) {
      row[j] = Math.min(last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] === b[j - 1] ? 0 : 1));
      if (i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]) row[j] = Math.min(row[j], older[j - 2] + 1);
      least = Math.min(least, row[j]);
    }
    if (least > most) return Infinity;
    older = last;
    last = row;
  }
  return last[b.length];
}

/** The k words that are spelled most alike, whatever their case and accents: one edit away, or two if it is long. */
export function nearSpellings(text, k) {
  const typed = bare(text),
    most = Math.min(typed.length >> 1, typed.length < 6 ? 1 : 2),
    found = [];
  bareWords.forEach((word, rank) => {
    const edits = editDistance(typed, word, most);
    if (edits <= most) found.push([edits, words[rank]]);
  });
  return found
    .sort((a, b) => a[0] - b[0])
    .slice(0, k)
    .map(([, word]) => word);
}
