// Finds the reader's words in a sentence, and marks them. Users' text reaches the page only
// through `element`, as text nodes, so it is never read as markup.

const APOSTROPHE = "['’‘ʼ´`′]";
const QUOTATION_MARK = "(?:[\"“”„«»]|``|'')";
// The pieces of a query are `n't`, words, and single marks. Spaces may stand between any two.
const PIECE = /n(?='t)|(?:(?!n't)[\p{L}\p{N}\p{M}])+|\S/giu;

/** Return a new element with these properties and children. A string child becomes text. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Return a pattern that finds `query` whatever its case, spacing and kind of apostrophe. */
function searchPattern(query) {
  const plain = query
    .replace(new RegExp(QUOTATION_MARK, "gu"), '"')
    .replace(new RegExp(APOSTROPHE, "gu"), "'");
  const pieces = plain.match(PIECE);
  if (!pieces) return null;
  return new RegExp(pieces.map(piecePattern).join("\\s*"), "giu");
}

function piecePattern(piece) {
  if (piece === "'") return APOSTROPHE;
  if (piece === '"') return QUOTATION_MARK;
  // An accent may be stored as a part of its letter, or after it.
  const spellings = new Set([piece, piece.normalize("NFC"), piece.normalize("NFD")]);
  const escaped = [...spellings].map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return `(?:${escaped.join("|")})`;
}

/** Return the start and the end of each place where `pattern` is found in `text`. */
function searchHits(text, pattern) {
  if (!pattern) return [];
  return [...text.matchAll(pattern)].map((hit) => [hit.index, hit.index + hit[0].length]);
}

/** Return `text` from `start` to `end` as strings and elements, with the `hits` in it marked. */
function withHitsMarked(text, start, end, hits) {
  const parts = [];
  let done = start;
  for (const [hitStart, hitEnd] of hits) {
    const from = Math.max(hitStart, start);
    const to = Math.min(hitEnd, end);
    if (from >= to) continue;
    parts.push(text.slice(done, from), element("mark", {}, text.slice(from, to)));
    done = to;
  }
  parts.push(text.slice(done, end));
  return parts;
}
