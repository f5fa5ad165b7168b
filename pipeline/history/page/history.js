const data = JSON.parse(byId("data").textContent);
const [STORY, NAME, DETAIL] = [0, 1, 2];
const VERDICTS = { passed: "good", failed: "bad", incomplete: "warn" };
// In the order of the list: the words and the tone.
const STATES = {
  finding: ["open finding", "bad"], fail: ["failing", "bad"], flaky: ["flaky", "warn"], skip: ["skipped", "warn"],
  xfail: ["expected failure", "warn"], absent: ["gone", "warn"], pass: ["passing", "good"], fixed: ["fixed finding", "good"],
};
// A bar's height tells the states apart as well as its colour does.
const BARS = { f: ["failed", "bad", 16], k: ["passed when retried", "warn", 11], p: ["passed", "good", 6], s: ["skipped", "", 3], x: ["expected failure", "", 3] };
const order = new Map(data.runs.map((run, index) => [run.name, index]));
const cells = new Map(data.cells.map((row, index) => [row.cell, { ...row, index, at: new Map(row.runs.map((result, n) => [result.run, n])) }]));
const cellName = (cell) => cell ?? "reports";
const colour = (cell) => `oklch(62% 0.16 ${250 + cells.get(cell).index * 137.5})`;
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
const words = (id) => byId(id).value.toLowerCase().split(/\s+/).filter(Boolean);
const pagedIn = (id, drawRow, size) => paged(byId(id).querySelector("tbody, .plots"), byId(`${id}-pager`), drawRow, size);

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function tableRow(...columns) {
  const line = document.createElement("tr");
  for (const part of columns) line.insertCell().append(part);
  return line;
}

function choose(state, cell, run) {
  [byId("search").value, byId("state").value, byId("cell").value, byId("run").value] = ["", state, cell, run];
  byId("search").dispatchEvent(new Event("input"));
}

function runs() {
  const heading = (text, scope) => Object.assign(element("th", text), { scope });
  const titles = ["Run", "Started (UTC)", ...data.cells.map((row) => cellName(row.cell))];
  byId("runs").querySelector("tr").append(...titles.map((title) => heading(title, "col")));

  function square(run, cell) {
    const result = cell.runs[cell.at.get(run.name)];
    if (!result) return "";
    const button = element("button", result.counts.fail ? figure(result.counts.fail) : result.verdict, `mark ${VERDICTS[result.verdict]}`);
    const counts = Object.entries(result.counts).map(([state, count]) => `${figure(count)} ${state}`);
    button.title = button.ariaLabel = `${cellName(cell.cell)} ${result.verdict} in ${run.name}: ${counts.join(", ") || "no test ran"}`;
    button.addEventListener("click", () => {
      choose("", cell.index, run.name);
      byId("tests").scrollIntoView();
      byId("search").focus({ preventScroll: true });
    });
    return button;
  }

  pagedIn("runs", (run) => {
    const line = tableRow(element("time", run.started.slice(0, 16).replace("T", " ")), ...[...cells.values()].map((cell) => square(run, cell)));
    line.prepend(heading(run.name, "row"));
    return line;
  }, 20)(data.runs.toReversed());
}

function strip(story) {
  const results = cells.get(story.cell).runs;
  const bars = [...story.series].flatMap((letter, x) => {
    if (!BARS[letter]) return [];
    const [text, tone, height] = BARS[letter];
    return shape("rect", { x, y: 16 - height, width: results.length > 60 ? 1 : 0.85, height, class: tone }, shape("title", {}, `${results[x].run}: ${text}`));
  });
  const label = `failed in ${story.failures} of ${story.results} runs`;
  return shape("svg", { class: "strip", viewBox: `0 0 ${Math.max(results.length, 15)} 16`, preserveAspectRatio: "none", role: "img", "aria-label": label }, ...bars);
}

function tests() {
  const ranks = Object.keys(STATES);
  for (const story of data.stories) {
    story.group = story.finding ? (story.state === "fail" ? "finding" : "fixed") : story.flaky ? "flaky" : story.state;
    story.rank = ranks.indexOf(story.group) * data.runs.length - order.get(story.since);
  }
  const rows = data.rows.sort((a, b) => data.stories[a[STORY]].rank - data.stories[b[STORY]].rank);
  let lowered;

  function drawRow(row) {
    const [story, name, detail] = [data.stories[row[STORY]], data.texts[row[NAME]], data.texts[row[DETAIL]]];
    const [details, summary, changes] = [element("details", ""), element("summary", ""), element("ul", "")];
    summary.append(testName(story.finding ? detail : name));
    const before = story.before ? ` The last run before that was ${story.before}.` : "";
    const sentence = `In this state for ${figure(story.runs)} of its results, from ${story.since} to ${story.last_seen}.${before} It failed in ${figure(story.failures)} of ${figure(story.results)} runs.`;
    changes.append(...story.changed.map((c) => element("li", `${c.component} ${c.what}: ${c.before ?? "absent"} → ${c.after ?? "absent"}`)));
    const commands = story.bisect.map((argv) => element("code", [...argv, name].map(quoted).join(" "), "command"));
    details.append(summary, element("p", story.finding ? `Finding ${name}` : detail), element("p", sentence), changes, ...commands);
    const [text, tone] = STATES[story.group];
    return tableRow(element("div", text, `mark ${tone}`), details, cellName(story.cell), story.since, strip(story));
  }

  const show = pagedIn("tests", drawRow, 25);
  function filter() {
    const [wanted, state, cell, run] = [words("search"), byId("state").value, byId("cell").value, byId("run").value];
    if (wanted.length) lowered ??= data.texts.map((text) => text.toLowerCase());
    const fits = data.stories.map((story) => {
      const own = cells.get(story.cell);
      return (!state || story.group === state) && (!cell || own.index === Number(cell)) && (!run || ["f", "k"].includes(story.series[own.at.get(run)]));
    });
    show(rows.filter((row) => fits[row[STORY]] && wanted.every((word) => lowered[row[NAME]].includes(word) || lowered[row[DETAIL]].includes(word))));
  }

  const present = new Set(data.stories.map((story) => story.group));
  for (const state of ranks.filter((state) => present.has(state))) byId("state").add(new Option(STATES[state][0], state));
  for (const cell of cells.values()) byId("cell").add(new Option(cellName(cell.cell), cell.index));
  for (const run of data.runs.toReversed()) byId("run").add(new Option(`Failed in ${run.name}`, run.name));
  for (const id of ["search", "state", "cell", "run"]) byId(id).addEventListener("input", filter);
  for (const link of document.querySelectorAll(".facts a")) link.addEventListener("click", () => choose(link.dataset.state, "", ""));
  filter();
}

function amount(kind, value) {
  const units = kind.endsWith("seconds") ? [[3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]] : kind.endsWith("bytes") ? [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]] : [];
  const [size, unit] = units.find(([size]) => value >= size) ?? [1, ""];
  return `${figure(Number((value / size).toPrecision(units.length ? 3 : 9)))} ${unit}`.trim();
}

function plot(lines) {
  const [{ kind, name }, LEFT, RIGHT, TOP, BOTTOM] = [lines[0], 56, 334, 10, 110];
  const most = Math.max(...lines.map((line) => Math.max(...Object.values(line.values)))) || 1;
  const x = (run) => LEFT + ((RIGHT - LEFT) * order.get(run)) / Math.max(data.runs.length - 1, 1);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / most;
  const axes = [0, most / 2, most].flatMap((value) => [
    shape("line", { x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, amount(kind, value)),
  ]);
  const dates = [[data.runs[0], LEFT, "start"], [data.runs.at(-1), RIGHT, "end"]].map(([run, x, anchor]) => shape("text", { x, y: BOTTOM + 15, "text-anchor": anchor }, run.started.slice(0, 10)));
  const curves = lines.map((line) => {
    const points = Object.entries(line.values).sort(([a], [b]) => order.get(a) - order.get(b));
    const dots = points.map(([run, value]) => shape("circle", { cx: x(run), cy: y(value), r: points.length > 30 ? 1.2 : 2.2 }, shape("title", {}, `${cellName(line.cell)}, ${run}: ${amount(kind, value)}`)));
    return shape("g", { color: colour(line.cell) }, shape("polyline", { points: points.map(([run, value]) => `${x(run)},${y(value)}`).join(" ") }), ...dots);
  });
  const [made, caption] = [element("figure", ""), element("figcaption", "")];
  caption.append(element("b", data.kinds[kind] ?? "Failed tests"), " ", element("code", name));
  made.append(caption, shape("svg", { viewBox: "0 0 340 130", role: "img", "aria-label": caption.textContent }, ...axes, ...dates, ...curves));
  return made;
}

function trends() {
  const failures = data.cells.map(({ cell, runs }) => {
    const tested = runs.filter((result) => Object.keys(result.counts).length);
    return { kind: "failures", name: "", cell, values: Object.fromEntries(tested.map((result) => [result.run, result.counts.fail ?? 0])) };
  });
  const ranks = Object.keys(data.kinds);
  const lines = [...failures, ...data.trends].filter((line) => Object.keys(line.values).length).sort((a, b) => ranks.indexOf(a.kind) - ranks.indexOf(b.kind));
  const plots = [...Map.groupBy(lines, (line) => `${data.kinds[line.kind] ?? "Failed tests"} ${line.name}`)];
  const show = pagedIn("trends", plot, 9);
  const filter = () => show(plots.filter(([title]) => words("trend-search").every((word) => title.toLowerCase().includes(word))).map(([, group]) => group));
  for (const { cell } of data.cells) {
    const [entry, dot] = [element("li", cellName(cell)), element("span", "●")];
    dot.style.color = colour(cell);
    entry.prepend(dot);
    document.querySelector(".legend").append(entry);
  }
  byId("trend-search").addEventListener("input", filter);
  filter();
}

function slower() {
  const time = (test) => `${amount("seconds", test.before_seconds)} → ${amount("seconds", test.seconds)}`;
  const lost = (test) => test.seconds - test.before_seconds;
  pagedIn("slower", (test) => tableRow(testName(test.test), cellName(test.cell), test.since, time(test)), 25)(data.slower.sort((a, b) => lost(b) - lost(a)));
}

for (const part of [runs, tests, trends, slower]) part();
