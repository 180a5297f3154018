"use strict";
// Shows one page of the sentences that meet the filters. The rest stay strings, so a long file
// costs the browser little.
const element = (id) => document.getElementById(id);
const { cards, tags } = JSON.parse(element("data").textContent);
const menus = [...document.querySelectorAll("#filters select")];
const size = Number(element("cards").dataset.size);
const searchable = cards.map(([, text]) => text.toLowerCase());
let matching = cards;
let first = 0;

function filter() {
  const words = element("search").value.trim().toLowerCase();
  const wanted = menus.map((menu) => menu.value);
  const meets = tags.map((tag) => wanted.every((value, i) => !value || value === tag[i]));
  const anyTag = wanted.every((value) => !value);
  matching = cards.filter(
    ([, , own], i) => searchable[i].includes(words) && (anyTag || own.some((tag) => meets[tag])),
  );
  show(0);
}

function show(start) {
  first = start;
  const shown = matching.slice(first, first + size);
  const number = (n) => n.toLocaleString("en");
  element("cards").innerHTML = shown.map(([markup]) => markup).join("");
  element("count").textContent = shown.length
    ? `${number(first + 1)}–${number(first + shown.length)} of ${number(matching.length)}`
    : "No sentence matches";
  element("previous").disabled = first === 0;
  element("next").disabled = first + size >= matching.length;
}

function turn(pages) {
  show(first + pages * size);
  if (element("cards").getBoundingClientRect().top < 0) element("cards").scrollIntoView();
}

element("filters").addEventListener("input", filter);
element("previous").addEventListener("click", () => turn(-1));
element("next").addEventListener("click", () => turn(1));
filter();
