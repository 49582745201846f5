// The top of the page: what is red, what changed, and the matrix.
"use strict";

const URGENCY = { fail: 0, error: 1, "not run": 2 };

function urgency(cell) {
  return URGENCY[cell.verdict] ?? (cell.change ? 3 : 4);
}

function mostUrgentFirst(cells) {
  return [...cells].sort((a, b) => urgency(a) - urgency(b) || b.run - a.run);
}

function showOverview({ runs, cells }) {
  const latest = runs.at(-1);
  byId("latest").append("Latest run ", badge(latest.verdict), ` ${describeRun(latest)} UTC \u00b7 ${number(runs.length)} stored`);
  const red = mostUrgentFirst(cells).filter((cell) => cell.verdict !== "pass").map((cell) =>
    element("li", {}, badge(cell.verdict), element("a", { href: address(keyOf(cell)) }, subjectOf(cell)), cell.problem));
  for (const { masked, ...cell } of cells.filter((each) => each.masked)) {
    const link = element("a", { href: address({ ...keyOf(cell), run: masked.run }) }, subjectOf(cell));
    red.push(element("li", {}, badge(masked.verdict), link, `on ${masked.branch ?? "no branch"}: `, ...masked.problems));
  }
  if (latest.verdict === "incomplete" || (latest.verdict !== "pass" && !red.length)) {
    red.unshift(element("li", {}, badge(latest.verdict), ` The latest run, ${latest.id}, did not test all it should.`));
  }
  fillNews("attention", red, "Nothing: the newest result of every workload passed.");
  const changed = cells.filter((cell) => cell.change).sort((a, b) => b.change.run - a.change.run);
  fillNews("changes", changed.map((cell) => changeItem(cell, runs)), "No metric has moved lately.");
  showMatrix(cells, runs);
}

function fillNews(id, items, otherwise) {
  byId(id).append(...(items.length ? items : [element("li", { className: "hint" }, otherwise)]));
}

function changeItem(cell, runs) {
  const { change } = cell;
  const view = { ...keyOf(cell), figure: change.metric, run: runs[change.run].id, base: runs[change.base].id };
  const parts = change.causes.map((cause) => cause.split(":")[0]);
  return element("li", {},
    stepMark(change),
    element("a", { href: address(view) }, subjectOf(cell)),
    `${change.metric} at `, element("code", {}, runs[change.run].revision),
    change.layer && `, most in ${change.layer}`,
    parts.length > 0 && `; new ${parts.join(", ")}`);
}

function showMatrix(cells, runs) {
  const placeOf = (cell) => `${cell.board} (${cell.board_kind})`;
  const places = [...new Set(cells.map(placeOf))];
  const rows = new Map();
  for (const cell of mostUrgentFirst(cells)) {
    if (!rows.has(cell.workload)) rows.set(cell.workload, [cell.workload, ...places.map(() => "")]);
    cell.link = element("a", { href: address(keyOf(cell)), title: describeRun(runs[cell.run]) },
      badge(cell.verdict), element("span", {}, number(cell.cycles)), cell.change && stepMark(cell.change),
      cell.change && !["active_cycles", "cycles"].includes(cell.change.metric) && element("small", {}, cell.change.metric));
    rows.get(cell.workload)[1 + places.indexOf(placeOf(cell))] = cell.link;
  }
  fillTable(byId("matrix"), ["workload", ...places], [...rows.values()]);
  byId("filter").oninput = ({ target }) => {
    for (const row of byId("matrix").tBodies[0].rows) {
      row.hidden = !row.cells[0].textContent.toLowerCase().includes(target.value.trim().toLowerCase());
    }
  };
}
