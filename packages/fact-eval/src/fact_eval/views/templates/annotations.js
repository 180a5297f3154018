// What is particular to the page of annotations. A row is one source's view of one target.

const ROW_NOUN = "view";

/** Return a row from its list of values, which are the fields of `_View` in pages.py. */
function readRow([source, speaker, target, start, label, phrase, score, confidence]) {
  return { source, speaker, target, start, label, phrase, score, confidence, labels: [label] };
}

/** Return the tests of this page's own filters. It has none beyond those of every page. */
function ownTests() {
  return { rowTests: [], sentenceTests: [] };
}

/** Return a table with a group of rows for each source. The author comes first. */
function rowsTable(sentence, rows, marked, filters) {
  const isAuthors = (row) => row.speaker === data.author;
  const groups = new Map();
  for (const row of [...rows.filter(isAuthors), ...rows.filter((row) => !isAuthors(row))]) {
    if (!groups.has(row.source)) groups.set(row.source, []);
    groups.get(row.source).push(row);
  }
  const table = element("table", { className: "views" });
  const showsOthers = marked.size < rows.length;
  for (const [source, group] of groups) {
    const lines = group.map((row) => viewLine(sentence, row, showsOthers && marked.has(row)));
    const wanted = { speaker: group[0].speaker };
    if (filters.document) wanted.document = filters.document;
    const link = listLink(wanted, source);
    link.title = "List this speaker's views";
    const heading = element("tr", {}, element("th", { scope: "rowgroup" }, link));
    table.append(element("tbody", {}, heading, ...lines));
  }
  return table;
}

/** Return a view's line. Its label follows the target, since it does not judge the phrase. */
function viewLine(sentence, row, isMarked) {
  const meaning = element("span", { className: "meaning" }, data.meanings[row.label] ?? "");
  return element(
    "tr",
    { className: isMarked ? "match" : "" },
    element("td", { className: "event" }, row.target),
    element("td", { className: "label" }, badge(row.label), " ", meaning),
    element("td", { className: "claim", dir: "auto" }, ...claim(sentence.text, row)),
    element("td", { className: "numbers" }, ...numbers(row)),
  );
}

/** Return the target's phrase with the target underlined, or nothing if the phrase adds nothing. */
function claim(text, row) {
  const [start, end] = row.phrase ?? [0, 0];
  const phrase = characters(text, start, end);
  if (!phrase || phrase === row.target) return [];
  const targetEnd = row.start + [...row.target].length;
  if (row.start === null || row.start < start || targetEnd > end) return [phrase];
  const target = element("u", {}, row.target);
  return [characters(text, start, row.start), target, characters(text, targetEnd, end)];
}

function numbers({ score, confidence }) {
  const cells = [];
  if (score !== null) {
    const signed = `${score < 0 ? "−" : "+"}${Math.abs(score).toFixed(1)}`;
    cells.push(element("span", { title: "The score, from −3 to +3" }, signed), " ");
  }
  if (confidence !== null) {
    cells.push(element("span", { title: "The confidence" }, `${confidence}%`));
  }
  return cells;
}
