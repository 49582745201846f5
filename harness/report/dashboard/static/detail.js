// One workload on one board: a run of it, beside an earlier one.
"use strict";

const OFFERED_RUNS = 100; // on each side of the chosen one; the trend reaches the others

// Turns the address into positions in the series, and loads the two results.
async function selectResults(overview, cell, view) {
  const cellNumber = overview.cells.indexOf(cell);
  const series = await load(`trends-${cellNumber}`);
  const runs = series.runs.map((place) => overview.runs[place]);
  const find = (id) => runs.findIndex((run) => run.id === id);
  const missing = [view.run, view.base].filter((id) => id && find(id) < 0);
  const at = find(view.run) < 0 ? runs.length - 1 : find(view.run);
  const lastGood = series.verdicts.findLastIndex((verdict, place) => place < at && verdict === "pass");
  const baseAt = find(view.base) >= 0 ? find(view.base) : lastGood >= 0 ? lastGood : at - 1;
  const resultAt = async (place) => {
    const page = await load(`page-${cellNumber}-${Math.floor(place / overview.pageResults)}`);
    const result = page.results[place % overview.pageResults];
    const layers = page.layers[result.layers].map(([name, golden, measured, phases]) => ({ name, golden, measured, phases }));
    return { ...result, layers, at: place, run: runs[place], verdict: series.verdicts[place] };
  };
  const [result, base] = await Promise.all([resultAt(at), baseAt < 0 ? null : resultAt(baseAt)]);
  const metrics = Object.keys(series.metrics); // in the address one is a `figure`, as links have been shared
  return { series, runs, missing, result, base, metric: metrics.includes(view.figure) ? view.figure : metrics[0] };
}

function showDetail(overview, cell, view, selection) {
  const { result, base, metric } = selection;
  const go = (changes) => { location.hash = address({ ...view, ...keyOf(cell), run: result.run.id, ...changes }); };
  const column = Math.max(0, overview.layerMetrics.indexOf(metric));
  const layered = result.layers.length > 0;
  byId("detail").hidden = false;
  byId("subject").replaceChildren(`${subjectOf(cell)} `, badge(result.verdict));
  byId("pickers").replaceChildren(
    runPicker("Run", selection, result, (run) => go({ run })),
    runPicker("against", selection, base, (id) => go({ base: id })));
  byId("trend-card").hidden = byId("metrics-card").hidden = !metric;
  byId("difference-card").hidden = !(layered && base?.layers.length);
  document.querySelectorAll(".layered").forEach((card) => { card.hidden = !layered; });
  byId("layers-title").textContent = `${overview.layerMetrics[column]} by layer`;
  showMetrics(result, base);
  showSetup(result, base);
  return Promise.all([
    showFindings(result),
    metric && showTrend(selection, view, go),
    layered && drawLayers(result.layers, column),
    layered && drawPhases(result.layers),
    !byId("difference-card").hidden && showDifference(result, base, column, overview.layerMetrics[column]),
  ]);
}

function picker(label, choices, chosen, onPick) {
  const options = choices.map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  const select = element("select", { name: label, onchange: ({ target }) => onPick(target.value) }, ...options);
  return element("label", {}, label, select);
}

function runPicker(label, { runs, series }, chosen, onPick) {
  const at = chosen?.at ?? 0;
  const first = Math.max(0, at - OFFERED_RUNS);
  const choices = runs.slice(first, at + OFFERED_RUNS)
    .map((run, offset) => [run.id, `${SIGNS[series.verdicts[first + offset]]} ${describeRun(run)}`]);
  if (!chosen) choices.push(["", "no earlier run"]);
  return picker(label, choices.reverse(), chosen?.run.id ?? "", onPick);
}

function showTrend({ series, runs, result, metric }, view, go) {
  const branches = [...new Set(runs.map((run) => run.branch).filter(Boolean))].sort();
  const own = runs.filter((run) => run.branch === result.run.branch).length > 1 ? result.run.branch : null;
  const branch = branches.includes(view.branch) ? view.branch : view.branch === "" ? "" : own ?? "";
  byId("trend-pickers").replaceChildren(
    picker("Metric", Object.keys(series.metrics).map((name) => [name, name]), metric, (name) => go({ figure: name })),
    picker("Branch", [["", "all"], ...branches.map((name) => [name, name])], branch, (name) => go({ branch: name })));
  const { measured, golden } = series.metrics[metric];
  const shown = [...runs.keys()].filter((at) => measured[at] != null && (!branch || runs[at].branch === branch));
  const positions = new Map(shown.map((at, position) => [at, position]));
  const points = shown.map((at) => ({ run: runs[at], verdict: series.verdicts[at], measured: measured[at], golden: golden[at] }));
  const steps = series.steps.filter((step) => step.metric === metric && positions.has(step.at))
    .map((step) => ({ ...step, at: positions.get(step.at) }));
  return drawTrend(points, steps, positions.get(result.at) ?? -1, (run, asBase) => go(asBase ? { base: run.id } : { run: run.id }));
}

function showDifference(result, base, column, metric) {
  const counts = ({ layers }) => new Map(layers.map((layer) => [layer.name, (layer.measured ?? layer.golden)[column]]));
  const [before, after] = [counts(base), counts(result)];
  const shifts = [...new Set([...after.keys(), ...before.keys()])]
    .map((name) => ({ name, before: before.get(name) ?? 0, after: after.get(name) ?? 0 }));
  const moved = shifts.filter((shift) => shift.before !== shift.after).length;
  const estimated = [...result.layers, ...base.layers].some((layer) => !layer.measured);
  byId("difference-title").textContent = `Change in ${metric} by layer, from ${base.run.revision} to ${result.run.revision}`;
  byId("difference-hint").textContent = `${moved} of ${shifts.length} layers differ.`
    + (estimated ? " Golden values stand in for layers that were not measured." : "");
  return drawDifference(shifts);
}

function showMetrics(result, base) {
  const rows = Object.entries(result.metrics).map(([name, [value, p99, golden]]) => {
    const before = base?.metrics[name]?.[0];
    const moved = before != null && before !== value;
    return [name, number(value), number(p99), number(golden), number(before), moved ? percent(before, value) : ""];
  });
  fillTable(byId("metrics"), ["metric", "median", "p99", "golden", "against", "change"], rows);
}

function showSetup(result, base) {
  const facts = ({ run, setup, cases }) => new Map([
    ["run", run.id + (run.verdict === "incomplete" ? " (incomplete)" : "")],
    ["commit", run.revision],
    ["branch", run.branch],
    ["verdicts", Object.entries(cases).map(([verdict, count]) => `${count} ${verdict}`).join(", ")],
    ...Object.entries(setup).map(([name, value]) => [name, value.replace(/^([0-9a-f]{16})[0-9a-f]+$/, "$1")]),
    ...Object.entries(run.labels).map(([name, value]) => [`label ${name}`, value]),
  ]);
  const [now, before] = [facts(result), facts(base ?? result)];
  const rows = [...new Set([...now.keys(), ...before.keys()])].map((name) =>
    [name, now.get(name), now.get(name) === before.get(name) ? "" : before.get(name) ?? "none"]);
  fillTable(byId("setup"), ["part", "this run", "against, where it differs"], rows);
  byId("remarks").replaceChildren(...result.remarks.map((remark) => element("li", {}, remark)));
}
