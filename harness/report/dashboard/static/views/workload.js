// One workload on one board: a run of it, beside its reference or any other run.

const BRANCH_LINES = 6; // the picker reaches the others

VIEWS.set("workload", {
  async show(place, pin) {
    const series = await loadSeries(place);
    const at = positionOf(series, place.run, series.head);
    const baseAt = positionOf(series, place.base, series.references[at]);
    const [after, before] = await Promise.all([loadResult(series, at), baseAt == null ? null : loadResult(series, baseAt)]);
    const notices = present([missingRun(series, place.run), missingRun(series, place.base)]);
    if (!notices.length) pin({ run: after.run.id, base: before?.run.id });
    const judged = after.comparisons.find((comparison) => comparison.base === baseAt);
    const pair = { before, after, names: ["against", "this run"], statuses: judged?.statuses, detailed: true };
    const metric = chosenMetric(series, place);
    const counter = counterFor(metric);
    const sibling = (await loadIndex()).keys.find((key) => key.workload === place.workload && key !== series.key);
    return [
      heading([`${subjectOf(series.key)} `, badge(after.verdict)],
        runPicker("Run", series, at, (run) => go({ run, base: null })),
        runPicker("against", series, baseAt, (base) => go({ base }))),
      notices,
      element("p", {}, joined([link({ view: "run", run: after.run.id }, "The whole run"),
        sibling && link(boardsPlace(series.key, after.run.id, sibling, null), "Beside another board")])),
      findingCards(after),
      sweepCards(series.sweeps.includes(at) && await load(`sweep-${series.place}-${at}`), place),
      columns(metric && branchTrends(series, after.run, metric, place), before && causesCard(series, pair, judged, counter)),
      columns(layersChartCard(after.layers, counter), phasesCard(after.layers)),
      layersCard(pair, counter),
      metricsCard(pair),
      columns(setupCard(pair), remarksCard(after)),
    ];
  },
});

function branchTrends(series, selected, metric, place) {
  const points = pointsOf(series, metric);
  const byBranch = Map.groupBy(points, (point) => point.run.branch);
  const newestFirst = points.map((point) => point.run.branch).reverse();
  const branches = [...new Set([SUMMARY.home, selected.branch, ...newestFirst])].filter((name) => byBranch.has(name));
  const chosen = byBranch.has(place.branch) ? place.branch : "";
  const shown = chosen ? [chosen] : branches.slice(0, BRANCH_LINES);
  const lines = shown.map((name) => {
    const own = byBranch.get(name);
    const from = points.find((point) => point.at === series.references[own[0].at]);
    return { name: branchName(name), points: own, from: from && shown.includes(from.run.branch) ? from : null };
  });
  const choices = [["", branches.length > BRANCH_LINES ? `${BRANCH_LINES} recent` : "all"], ...present(branches).map((name) => [name, name])];
  const onPick = (_, run, asBase) => go(asBase ? { base: run.id } : { run: run.id, base: null });
  return card("trend-card", "Trend", [metricPicker(series, metric), picker("Branch", choices, chosen, (branch) => go({ branch }))],
    trendChart(metric, lines, { selectedRun: selected, onPick }),
    hint("In the order of the commits, with the date of each run in UTC. Click a point to open it, or shift-click to compare with it."));
}

function causesCard(series, pair, judged, counter) {
  const { before, after } = pair;
  const isReference = before.at === series.references[after.at];
  return card("causes", "What changed", [],
    element("p", {}, isReference ? "Against its reference, " : "Against ", runLine(before.run), isReference && after.doubt && ` (${after.doubt})`),
    judged ? bullets(judged.causes) : [hint("For the descriptors and inputs that changed, run:"), command(`hil compare ${before.run.id} ${after.run.id}`)],
    differenceChart(pair, counter));
}

function layersChartCard(layers, counter) {
  const title = `${SUMMARY.layerMetrics[counter]} by layer`;
  const bars = () => [
    { name: "measured", y: layers.map((layer) => (layer.measured ? layer.counts[counter] : null)), marker: { color: themeColor("measured") } },
    { name: "golden", y: layers.map((layer) => layer.golden[counter]), marker: { color: themeColor("golden") } },
  ];
  return layers.length > 0 && card("layers-card", title, [], layerChart("layers", title, layers.map((layer) => layer.name), bars));
}

function phasesCard(layers) {
  const title = "Where the golden cycles go";
  const phases = [...new Set(layers.flatMap((layer) => [...layer.phases.keys()]))];
  const bars = () => phases.map((phase) => ({ name: plain(phase), y: layers.map((layer) => layer.phases.get(phase) ?? 0) }));
  return phases.length > 0 && card("phases-card", title, [], layerChart("phases", title, layers.map((layer) => layer.name), bars, { barmode: "stack" }));
}

function remarksCard({ remarks }) {
  return remarks.length > 0 && card("remarks", "Remarks", [], bullets(remarks));
}
