// Reads the data files: all runs, a whole run, one workload's series on one board, and a single result.

const readOnce = new WeakMap();

// Its `runs` are in the order of their commits. The other files name a run or a key by its `place` here.
async function loadIndex() {
  const stored = await load("index");
  if (!readOnce.has(stored)) {
    const runs = stored.runs.map(([id, started, revision, branch, verdict], place) => ({ id, started, revision, branch, verdict, place }));
    readOnce.set(stored, { runs, keys: stored.keys });
  }
  return readOnce.get(stored);
}

async function loadRun(id) {
  const { runs, keys } = await loadIndex();
  const run = runs.find((each) => each.id === id);
  if (!run) throw new MissingError(`There is no run ${id} here.`);
  const page = await load(`run-${Math.floor(run.place / SUMMARY.runsPerPage)}`);
  const stored = page[run.place % SUMMARY.runsPerPage];
  const results = stored.results.map(([at, verdict, cases, cycles, seconds, problem, notChecked]) =>
    ({ key: keys[at], verdict, cases, cycles, seconds, problem, notChecked }));
  return { ...stored, run, results };
}

async function loadSeries({ board, kind, workload }) {
  const { runs, keys } = await loadIndex();
  const place = keys.findIndex((key) => key.board === board && key.kind === kind && key.workload === workload);
  if (place < 0) throw new MissingError(`There is no result of ${workload} on ${board} here.`);
  const stored = await load(`series-${place}`);
  return { ...stored, place, key: keys[place], runs: stored.runs.map((at) => runs[at]), metrics: new Map(stored.metrics) };
}

// The position of that run in the series, else `otherwise`.
function positionOf(series, runId, otherwise) {
  const at = series.runs.findIndex((run) => run.id === runId);
  return at < 0 ? otherwise : at;
}

function missingRun(series, runId) {
  const absent = runId && positionOf(series, runId, null) === null;
  return absent && notice(`Run ${runId} has no result of ${subjectOf(series.key)} here, so another is shown.`);
}

async function loadResult(series, at) {
  const page = await load(`results-${series.place}-${Math.floor(at / series.pageSize)}`);
  const stored = page.results[at % series.pageSize];
  const part = (name) => page.parts[stored[name]];
  return {
    ...stored, at, key: series.key, run: series.runs[at], verdict: series.verdicts[at],
    setup: new Map(part("setup")),
    metrics: new Map(part("metrics").map(([name, mean, median, p99, golden]) => [name, { mean, median, p99, golden }])),
    layers: part("layers").map(([name, parts, counts, measured, golden, phases]) => ({ name, parts, counts, measured, golden, phases: new Map(phases) })),
    notComparable: part("notComparable"),
  };
}

function runPicker(name, series, chosen, onPick) {
  const OFFERED = 100; // on each side of the chosen one; the trend and the list of runs reach the others
  const centre = chosen ?? series.runs.length;
  const choices = series.runs.map((run, at) => [run.id, `${SIGNS[series.verdicts[at]]} ${describeRun(run)}`])
    .slice(Math.max(0, centre - OFFERED), centre + OFFERED);
  if (chosen == null) choices.push(["", "no earlier pass"]);
  return picker(name, choices.reverse(), series.runs[chosen]?.id ?? "", onPick);
}

// In an address the metric is a `figure`, as such links have been shared.
function chosenMetric(series, place) {
  return series.metrics.has(place.figure) ? place.figure : [...series.metrics.keys()][0];
}

function metricPicker(series, metric) {
  return picker("Metric", [...series.metrics.keys()].map((name) => [name, name]), metric, (figure) => go({ figure }));
}
