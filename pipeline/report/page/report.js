// A link to a folded part opens it.
function unfold(hash) {
  const target = byId(decodeURIComponent(hash.slice(1)));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

function transitions({ rows, values }) {
  const [TEST, KIND, SUITE, REASON, REMARK, CELLS] = [0, 1, 2, 3, 4, 5];
  const kindText = ([before, after]) => `${before} → ${after}`;
  const show = paged(byId("changes").tBodies[0], byId("shown").parentElement, drawRow);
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
    const matches = rows.filter(
      (row, index) =>
        (!kind || (kind === "regressions" ? values[row[KIND]][2] : row[KIND] === Number(kind))) &&
        (!cell || values[row[CELLS]].includes(cell)) &&
        words.every((word) => searched[index].includes(word)),
    );
    show(matches);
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

  fillFilters();
  for (const id of ["search", "kind", "cell"]) byId(id).addEventListener("input", filter);
  filter();
}

if (byId("data")) transitions(JSON.parse(byId("data").textContent));
for (const link of document.querySelectorAll("a.cell")) link.addEventListener("click", () => unfold(link.hash));
unfold(location.hash);
