"use strict";
const PAGE = 50;
const byId = (id) => document.getElementById(id);
const figure = (number) => number.toLocaleString("en");

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// A long name may wrap after "::", and never inside a word.
function testName(name) {
  const code = element("code", "");
  code.append(...name.split(/(?<=::)/).flatMap((part, index) => (index ? [element("wbr", ""), part] : [part])));
  return code;
}

// A link to a folded part opens it.
function unfold(hash) {
  const target = byId(decodeURIComponent(hash.slice(1)));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

function transitions({ rows, values }) {
  const [TEST, KIND, SUITE, REASON, REMARK, CELLS] = [0, 1, 2, 3, 4, 5];
  const kindText = ([before, after]) => `${before} → ${after}`;
  let matches = rows;
  let start = 0;
  let searched;

  function fillFilters() {
    const kinds = new Map();
    for (const row of rows) kinds.set(row[KIND], (kinds.get(row[KIND]) ?? 0) + 1);
    if (rows.some((row) => values[row[KIND]][2])) byId("kind").add(new Option("All regressions", "regressions"));
    for (const [kind, count] of kinds) {
      const name = kindText(values[kind]) + (values[kind][2] ? ", regression" : "");
      byId("kind").add(new Option(`${name} (${figure(count)})`, kind));
    }
    const cells = new Set([...new Set(rows.map((row) => row[CELLS]))].flatMap((index) => values[index]));
    for (const cell of cells) byId("cell").add(new Option(cell, cell));
  }

  function filter() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const [kind, cell] = [byId("kind").value, byId("cell").value];
    if (words.length) {
      searched ??= rows.map((row) => `${row[TEST]} ${values[row[SUITE]]} ${values[row[REASON]]} ${values[row[REMARK]]}`.toLowerCase());
    }
    matches = rows.filter(
      (row, index) =>
        (!kind || (kind === "regressions" ? values[row[KIND]][2] : row[KIND] === Number(kind))) &&
        (!cell || values[row[CELLS]].includes(cell)) &&
        words.every((word) => searched[index].includes(word)),
    );
    start = 0;
    draw();
  }

  function cellList(cells) {
    if (cells.length <= 2) return element("div", cells.join(", "));
    const list = element("details", "");
    list.append(element("summary", `${cells.length} cells`), cells.join(", "));
    return list;
  }

  function drawRow(row) {
    const [before, after, blocking] = values[row[KIND]];
    const tone = blocking ? "mark bad" : after === "pass" ? "mark good" : "";
    const note = (prefix, index) => (values[index] ? [element("div", prefix + values[index])] : []);
    const test = element("div", "");
    test.append(testName(row[TEST]));
    const columns = [
      [element("div", kindText([before, after]), tone), ...(blocking ? [element("div", "regression")] : [])],
      [test, ...note("suite ", row[SUITE])],
      [...note(before === "skip" && after === "pass" ? "was skipped: " : "", row[REASON]), ...note("", row[REMARK])],
      [cellList(values[row[CELLS]])],
    ];
    const line = document.createElement("tr");
    for (const parts of columns) line.insertCell().append(...parts);
    return line;
  }

  function draw() {
    const end = Math.min(start + PAGE, matches.length);
    byId("changes").tBodies[0].replaceChildren(...matches.slice(start, end).map(drawRow));
    byId("shown").textContent = end ? `${figure(start + 1)} to ${figure(end)} of ${figure(matches.length)}` : "Nothing matches";
    // Not `disabled`, which would throw the keyboard's focus away.
    byId("previous").ariaDisabled = start === 0;
    byId("next").ariaDisabled = end === matches.length;
    byId("previous").hidden = byId("next").hidden = matches.length <= PAGE;
  }

  function turn(by) {
    if (start + by < 0 || start + by >= matches.length) return;
    start += by;
    draw();
  }

  fillFilters();
  for (const id of ["search", "kind", "cell"]) byId(id).addEventListener("input", filter);
  byId("previous").addEventListener("click", () => turn(-PAGE));
  byId("next").addEventListener("click", () => turn(PAGE));
  filter();
}

if (byId("data")) transitions(JSON.parse(byId("data").textContent));
for (const link of document.querySelectorAll("a.cell")) link.addEventListener("click", () => unfold(link.hash));
unfold(location.hash);
