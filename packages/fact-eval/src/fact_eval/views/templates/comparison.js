// What is particular to the page of a comparison. A row is an item: one source's view of one
// target, with gold's answer and each system's.

const ROW_NOUN = "item";
// The widths in pixels that a table needs for its source and target, and for each answer.
const SUBJECT_WIDTH = 240;
const ANSWER_WIDTH = 120;

/** Return a row from its list of values, which are the fields of `_Item` in comparisons.py. */
function readRow([source, speaker, target, start, label, inGold, differs, listed]) {
  const answers = listed.map(([said, label, error, detail]) => ({ said, label, error, detail }));
  const labels = inGold ? [label] : answers.map((answer) => answer.label);
  return { source, speaker, target, start, label, inGold, differs, answers, labels };
}

/** Return the tests of this page's own filters, given the values that the reader has chosen. */
function ownTests({ right, wrong, kind, agreement }) {
  const answerOf = (row, name) => row.answers[data.systems.indexOf(name)];
  const isWanted = (answer) => answer?.error && (!kind || kind === "any" || kind === answer.error);
  const rowTests = [];
  const sentenceTests = [];
  if (right) rowTests.push((row) => answerOf(row, right)?.error === null);
  if (wrong) rowTests.push((row) => isWanted(answerOf(row, wrong)));
  if (kind) rowTests.push((row) => row.answers.some(isWanted));
  if (agreement === "differ") rowTests.push((row) => row.differs);
  if (agreement === "agree") sentenceTests.push(({ rows }) => !rows.some((row) => row.differs));
  return { rowTests, sentenceTests };
}

/** Return a table with a row for each item, and a column for gold and for each system. */
function rowsTable(sentence, rows, marked) {
  const titles = ["source and target", "gold", ...data.systems];
  const header = element("tr", {}, ...titles.map((title) => element("th", {}, title)));
  const lines = rows.map((row) => itemLine(row, marked.has(row)));
  const parts = [element("thead", {}, header), element("tbody", {}, ...lines)];
  return element("table", { className: "items" }, ...parts);
}

function itemLine(row, isMarked) {
  const subject = element("th", { scope: "row" }, "Text that did not parse");
  if (row.target) subject.replaceChildren(`${row.source}: `, element("strong", {}, row.target));
  const gold = answerCell("gold", { said: row.inGold, label: row.label });
  const answers = row.answers.map((answer, column) => answerCell(data.systems[column], answer));
  return element("tr", { className: isMarked ? "match" : "" }, subject, gold, ...answers);
}

function answerCell(name, { said, label, error, detail }) {
  const cell = element("td", { className: error ? "wrong" : "" }, said ? badge(label) : "–");
  cell.dataset.name = name;
  if (error) {
    const title = `✗ ${data.errors[error]}`;
    cell.append(" ", element("small", {}, detail ? `${title}: ${detail}` : title));
  }
  return cell;
}

// Where the columns do not fit, the answers stand in a grid, each under its system's name.
function fitColumns() {
  const needed = SUBJECT_WIDTH + ANSWER_WIDTH * (data.systems.length + 1);
  byId("cards").classList.toggle("stacked", byId("cards").clientWidth < needed);
}
addEventListener("resize", fitColumns);
fitColumns();
