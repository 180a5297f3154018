// Makes the card of one sentence: its text with the targets marked, above a table of its rows.
// annotations.js and comparison.js each define `ROW_NOUN`, `readRow`, `ownTests` and `rowsTable`.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

/** Return a number with its noun, such as `1 view` or `1,200 views`. */
function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** Return a link that shows the list with these filters. */
function listLink(filters, text) {
  return element("a", { href: `#${new URLSearchParams(filters)}` }, text);
}

/** Return a label in a small frame. An opinion has no label, and gets a tick. */
function badge(label) {
  const made = element("b", { className: "badge" }, label ?? "✓");
  if (label) {
    made.dataset.label = label;
    made.title = data.meanings[label];
  }
  return made;
}

/** Return `text` from `start` to `end`, counted in characters as Python counts them. */
function characters(text, start, end) {
  return [...text].slice(start, end).join("");
}

/** Return a sentence's paragraph. A target has the chosen speaker's label, or else the author's. */
function markedSentence(text, rows, filters) {
  const hits = searchHits(text, filters.pattern);
  const speaker = filters.speaker || data.author;
  const paragraph = element("p", { className: "sentence", dir: "auto" });
  let done = 0;
  for (const row of rows) {
    if (row.start === null) continue;
    const start = characters(text, 0, row.start).length;
    if (start < done || !text.startsWith(row.target, start)) continue;
    const end = start + row.target.length;
    const words = withHitsMarked(text, start, end, hits);
    const target = element("span", { className: "target" }, ...words);
    const label = rows.find((own) => own.start === row.start && own.speaker === speaker)?.label;
    if (label) target.dataset.label = label;
    paragraph.append(...withHitsMarked(text, done, start, hits), target);
    done = end;
  }
  paragraph.append(...withHitsMarked(text, done, text.length, hits));
  return paragraph;
}

/** Return a sentence's card. It shows the `matching` rows, and has a button for the others. */
function card(sentence, matching, filters, showsAll = false) {
  const rows = showsAll ? sentence.rows : matching;
  const link = listLink({ sentence: sentence.key }, sentence.id);
  link.title = "Show this sentence in its place";
  const made = element(
    "article",
    { className: sentence.key === filters.sentence ? "linked" : "" },
    element("h4", {}, link),
    markedSentence(sentence.text, rows, filters),
  );
  for (const [heading, reason] of sentence.refusals) {
    const title = element("strong", {}, `${heading}:`);
    made.append(element("p", { className: "refused" }, title, ` ${reason}`));
  }
  if (rows.length) {
    const marked = new Set(filters.rowTests.length ? matching : []);
    made.append(rowsTable(sentence, rows, marked, filters));
  } else if (!sentence.refusals.length) {
    made.append(element("p", { className: "note" }, "No events."));
  }
  const hidden = sentence.rows.length - rows.length;
  if (hidden) {
    const text = `Show ${counted(hidden, `other ${ROW_NOUN}`)}`;
    const onclick = () => made.replaceWith(card(sentence, matching, filters, true));
    made.append(element("button", { className: "others", onclick }, text));
  }
  return made;
}
