// One workload on two boards: its metrics, layers and trends side by side.

VIEWS.set("boards", {
  tab: "Two boards",
  async show(place, pin) {
    const shared = [...Map.groupBy((await loadIndex()).keys, (key) => key.workload)].filter(([, keys]) => keys.length > 1);
    if (!shared.length) return [heading("Two boards"), hint("No workload has run on two boards.")];
    const workload = place.workload ?? shared[0][0];
    const keys = new Map(shared).get(workload);
    if (!keys) throw new MissingError(`${workload} has not run on two boards.`);
    const firstKey = place.board ? { workload, board: place.board, kind: place.kind } : keys[0];
    const secondKey = place.board2 ? { workload, board: place.board2, kind: place.kind2 } : keys.find((key) => boardOf(key) !== boardOf(firstKey));
    const [first, second] = await Promise.all([firstKey, secondKey].map(loadSeries));
    const before = await loadResult(first, positionOf(first, place.run, first.head));
    const after = await loadResult(second, positionOf(second, place.run2, counterpart(second, before.run)));
    const notices = present([missingRun(first, place.run), missingRun(second, place.run2)]);
    if (!notices.length) pin(boardsPlace(first.key, before.run.id, second.key, after.run.id));
    const pair = { before, after, names: [boardOf(first.key), boardOf(second.key)] };
    const metric = chosenMetric(second.metrics.size ? second : first, place);
    const counter = counterFor(metric);
    const choose = (name) => { location.hash = address({ view: "boards", workload: name, figure: place.figure }); };
    return [
      heading(`${workload} on two boards`, picker("Workload", shared.map(([name]) => [name, name]), workload, choose)),
      notices,
      columns(sideCard("First", "", keys, first, before), sideCard("Second", "2", keys, second, after)),
      before.run.revision !== after.run.revision && notice("The two results are of different commits."),
      columns(metric && boardTrends([first, second], pair, metric), boardLayers(pair, counter)),
      columns(metricsCard(pair), element("div", { className: "stack" }, layersCard(pair, counter), setupCard(pair))),
    ];
  },
});

function boardsPlace(first, run, second, run2) {
  return { view: "boards", ...first, run, board2: second.board, kind2: second.kind, run2 };
}

// The result of the same run, else of the same commit, else the one that stands.
function counterpart(series, run) {
  const sameCommit = series.runs.findLastIndex((other) => other.revision === run.revision);
  return positionOf(series, run.id, sameCommit < 0 ? series.head : sameCommit);
}

// `suffix` ends this side's names in the address.
function sideCard(side, suffix, keys, series, result) {
  const choose = (name) => {
    const { board, kind } = keys.find((key) => boardOf(key) === name);
    go({ [`board${suffix}`]: board, [`kind${suffix}`]: kind, [`run${suffix}`]: null });
  };
  return element("section", { className: "card" },
    bar(picker(`${side} board`, keys.map((key) => [boardOf(key), boardOf(key)]), boardOf(series.key), choose),
      badge(result.verdict), link({ ...series.key, run: result.run.id }, "details")),
    runPicker(`${side} run`, series, result.at, (id) => go({ [`run${suffix}`]: id })));
}

function boardTrends(both, { before, after }, metric) {
  const lines = [before, after].map(({ run, key }, at) => ({
    name: `${boardOf(key)}, ${branchName(run.branch)}`,
    points: pointsOf(both[at], metric).filter((point) => point.run.branch === run.branch),
    parameter: at ? "run2" : "run",
  }));
  const tickOf = (run) => (/^[0-9a-f]+$/.test(run.revision) ? run.revision : run.id); // a clean commit's runs go together
  return card("trend-card", "Trends", metricPicker(both[1].metrics.size ? both[1] : both[0], metric),
    trendChart(metric, lines, { onPick: (line, run) => go({ [line.parameter]: run.id }), tickOf }));
}

function boardLayers(pair, counter) {
  const rows = layerRows(pair, counter);
  const title = `${SUMMARY.layerMetrics[counter]} by layer`;
  const bars = () => [
    { name: plain(pair.names[0]), y: rows.map((row) => row.before), marker: { color: themeColor("measured") } },
    { name: plain(pair.names[1]), y: rows.map((row) => row.after), marker: { color: "#009e73" } },
  ];
  return rows.length > 0 && card("layers-card", title, [], layerChart("layers", title, rows.map((row) => row.name), bars));
}
