// Shows one page of the sentences that meet the filters. The filters and the page number live in
// the address, after its `#`: a control changes the address, and the address sets the controls.

const OTHER_SOURCES = "NOT AUTHOR";
const form = byId("filters");
const sentences = readSentences();
const documentSizes = tally(sentences.map((sentence) => sentence.document));
// A page in a notebook's frame has no address of its own, so it only remembers the filters.
const hasAddress = location.protocol !== "about:";
let state = new URLSearchParams();
let documentOfSpeakerMenu = null;
let isTyping = false;

/** Return the sentences. Each has a `key` for links, which is its id unless the id repeats. */
function readSentences() {
  const seen = new Map();
  return data.sentences.map(([id, document, text, refusals, rows]) => {
    seen.set(id, (seen.get(id) ?? 0) + 1);
    const key = seen.get(id) === 1 ? id : `${id} (${seen.get(id)})`;
    return { id, key, document, text, refusals, rows: rows.map(readRow) };
  });
}

/** Return how often each value occurs. */
function tally(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}

// The controls

function fillDocumentMenu() {
  const menu = form.elements.document;
  for (const [name, size] of documentSizes) {
    if (name) menu.append(new Option(`${name} (${counted(size, "sentence")})`, name));
  }
  menu.closest("label").hidden = menu.children.length === 1;
}

/** List the speakers of one document, or of all if `name` is empty, with the commonest first. */
function fillSpeakerMenu(name) {
  if (name === documentOfSpeakerMenu) return;
  documentOfSpeakerMenu = name;
  const chosen = sentences.filter((sentence) => !name || sentence.document === name);
  const counts = tally(chosen.flatMap(({ rows }) => rows.map((row) => row.speaker)));
  const menu = form.elements.speaker;
  menu.replaceChildren(new Option("everyone", ""));
  menu.append(new Option("everyone but the author", OTHER_SOURCES));
  for (const [speaker, count] of [...counts].sort(([, one], [, other]) => other - one)) {
    const title = data.sourceTitles.find(([word]) => word === speaker)?.[1] ?? speaker;
    if (speaker) menu.append(new Option(`${title}: ${counted(count, ROW_NOUN)}`, speaker));
  }
}

function setControls() {
  fillSpeakerMenu(state.get("document") ?? "");
  for (const control of form.querySelectorAll("input, select")) {
    const value = state.get(control.name) ?? "";
    if (control.type === "checkbox") {
      control.checked = state.getAll(control.name).includes(control.value);
    } else if (control.value !== value || control.selectedIndex < 0) {
      control.value = value;
    }
    // The address names something that the menu lacks, and the menu must say so.
    if (control.selectedIndex < 0) control.append(new Option(value, value, false, true));
  }
}

/** Return the filters of `state`, with the tests that a sentence and a row must pass. */
function readFilters() {
  const filters = Object.fromEntries(state);
  const { rowTests, sentenceTests } = ownTests(filters);
  const labels = state.getAll("label");
  const pattern = searchPattern(filters.search ?? "");
  if (pattern) sentenceTests.push((sentence) => sentence.text.search(pattern) >= 0);
  if (filters.document) sentenceTests.push((sentence) => sentence.document === filters.document);
  if (filters.refused) sentenceTests.push((sentence) => sentence.refusals.length > 0);
  if (labels.length) rowTests.push((row) => row.labels.some((label) => labels.includes(label)));
  if (filters.speaker === OTHER_SOURCES) {
    rowTests.push((row) => row.speaker && row.speaker !== data.author);
  } else if (filters.speaker) {
    rowTests.push((row) => row.speaker === filters.speaker);
  }
  return { ...filters, pattern, rowTests, sentenceTests };
}

// The list

/** Return each sentence that meets the filters, with those of its rows that do. */
function findMatches({ rowTests, sentenceTests }) {
  const matches = [];
  for (const sentence of sentences) {
    if (!sentenceTests.every((test) => test(sentence))) continue;
    const rows = sentence.rows.filter((row) => rowTests.every((test) => test(row)));
    if (rows.length || !rowTests.length) matches.push({ sentence, rows });
  }
  return matches;
}

function countText(matches, isFiltered) {
  if (!matches.length) return isFiltered ? "No sentence matches." : "There are no sentences.";
  const rows = counted(matches.reduce((sum, { rows }) => sum + rows.length, 0), ROW_NOUN);
  const all = counted(sentences.length, "sentence");
  if (!isFiltered) return `${rows} in ${all}`;
  return `${rows} in ${matches.length.toLocaleString("en")} of ${all}`;
}

/** Return the cards of the matches from `first` on, in a frame for each document. */
function documentSections(matches, first, filters) {
  const names = matches.map(({ sentence }) => sentence.document);
  const counts = tally(names);
  const last = Math.min(first + data.pageSize, matches.length) - 1;
  const sections = [];
  for (let number = first; number <= last; number++) {
    const name = names[number];
    if (number === first || name !== names[number - 1]) {
      sections.push(element("section", { className: "document" }));
      const isContinued = names.indexOf(name) < number;
      if (name) sections.at(-1).append(documentHeading(name, counts.get(name), isContinued));
    }
    sections.at(-1).append(card(matches[number].sentence, matches[number].rows, filters));
    if (name && (number === last || name !== names[number + 1])) {
      const text = names.includes(name, number + 1) ? `${name} continues` : `End of ${name}`;
      sections.at(-1).append(element("footer", {}, text));
    }
  }
  return sections;
}

function documentHeading(name, matching, isContinued) {
  const size = documentSizes.get(name);
  let note = counted(size, "sentence");
  if (matching < size) note = `${matching.toLocaleString("en")} of ${note}`;
  if (isContinued) note += ", continued";
  return element("h3", {}, listLink({ document: name }, name), " ", element("small", {}, note));
}

/** Make the controls and the list show `state`. */
function show() {
  setControls();
  const filters = readFilters();
  const isFiltered = filters.rowTests.length + filters.sentenceTests.length > 0;
  const matches = findMatches(filters);
  const pages = Math.max(1, Math.ceil(matches.length / data.pageSize));
  let page = Math.min(Math.max(1, parseInt(filters.page) || 1), pages);
  const linked = matches.findIndex(({ sentence }) => sentence.key === filters.sentence);
  if (linked >= 0) page = Math.floor(linked / data.pageSize) + 1;
  byId("cards").replaceChildren(...documentSections(matches, (page - 1) * data.pageSize, filters));
  byId("count").textContent = countText(matches, isFiltered);
  byId("clear").hidden = !isFiltered;
  byId("paging").hidden = pages === 1;
  Object.assign(byId("page"), { value: page, max: pages });
  byId("pages").textContent = pages.toLocaleString("en");
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
}

// The address

/** Show `next`, and add it to the history. The letters of one search share one entry there. */
function goTo(next, isSearch = false) {
  state = next;
  const address = `#${state}`;
  if (hasAddress && isSearch && isTyping) history.replaceState(null, "", address);
  else if (hasAddress) history.pushState(null, "", address);
  isTyping = isSearch;
  show();
}

function showAddress() {
  state = new URLSearchParams(location.hash.slice(1));
  isTyping = false;
  show();
}

/** Bring `target` to the top. Unlike `scrollIntoView`, this does not scroll a notebook. */
function scrollToTopOf(target, margin = 0) {
  scrollBy(0, target.getBoundingClientRect().top - margin);
}

function scrollToResults() {
  const linked = document.querySelector(".linked");
  if (linked) scrollToTopOf(linked, byId("bar").offsetHeight);
  else scrollToTopOf(byId("list"));
}

function turnTo(page) {
  const next = new URLSearchParams(state);
  next.delete("sentence");
  next.set("page", page);
  goTo(next);
  scrollToResults();
}

form.addEventListener("input", ({ target }) => {
  const chosen = [...new FormData(form)].filter(([, value]) => value);
  goTo(new URLSearchParams(chosen), target.name === "search");
  if (byId("list").getBoundingClientRect().top < 0) scrollToResults();
});
form.addEventListener("change", () => (isTyping = false));
form.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goTo(new URLSearchParams(link.getAttribute("href").slice(1)));
  scrollToResults();
});
byId("previous").addEventListener("click", () => turnTo(byId("page").valueAsNumber - 1));
byId("next").addEventListener("click", () => turnTo(byId("page").valueAsNumber + 1));
byId("page").addEventListener("change", () => turnTo(byId("page").value));
byId("to-filters").addEventListener("click", () => scrollToTopOf(form));
addEventListener("popstate", () => {
  showAddress();
  if (state.has("sentence")) scrollToResults();
});

fillDocumentMenu();
showAddress();
if (location.hash) scrollToResults();
