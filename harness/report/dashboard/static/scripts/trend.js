// A metric over the runs, in the order of their commits, with a line for each branch or board.

const LABELLED_STEPS = 5;
const MARKED_POINTS = 200;
const DASHES = ["solid", "dot", "dashdot"];

// Those results of a series that have the metric.
function pointsOf(series, metric) {
  const { measured, golden } = series.metrics.get(metric) ?? { measured: [] };
  const steps = new Map(series.steps.filter((step) => step.metric === metric).map((step) => [step.at, step]));
  return measured.flatMap((value, at) =>
    (value == null ? [] : [{ at, value, golden: golden[at], run: series.runs[at], verdict: series.verdicts[at], step: steps.get(at) }]));
}

// A line is { name, points, from }, and sets out from the point `from` of another line, if it has one.
// `onPick(line, run, withShift)` hears of a click. Runs with one `tickOf(run)` stand above each other.
function trendChart(metric, lines, { selectedRun, onPick, tickOf = (run) => run.id }) {
  const points = lines.flatMap((line) => line.points);
  const ticks = [...Map.groupBy(points.map((point) => point.run).sort((a, b) => a.place - b.place), tickOf).values()];
  const positions = new Map(ticks.flatMap((runs, position) => runs.map((run) => [run, position])));
  const place = (some, value = "value") => ({ x: some.map((point) => positions.get(point.run)), y: some.map((point) => point[value]) });
  const figure = (width) => {
    const traces = [...lines.flatMap((line, at) => lineTraces(line, at, place)), ...markTraces(points, place)].filter(hasValues);
    const flat = new Set(traces.flatMap((trace) => trace.y).filter((value) => value != null)).size === 1;
    const selected = positions.get(selectedRun);
    const band = { type: "line", x0: selected, x1: selected, y0: 0, y1: 1, yref: "paper", layer: "below", line: { color: themeColor("line"), width: 8 } };
    const layout = {
      showlegend: true,
      hovermode: "closest",
      xaxis: dateAxis(ticks.map(([first]) => first), width),
      yaxis: { tickformat: ",.12~r", rangemode: flat ? "tozero" : "normal" },
      shapes: selected == null ? [] : [band],
      annotations: stepLabels(points, positions, width),
    };
    return { traces, layout };
  };
  const onClick = ({ data, pointIndex }, event) => onPick(lines[data.meta], lines[data.meta].points[pointIndex].run, event.shiftKey);
  return chart("trend", `${metric} over ${counted(positions.size, "run")}`, figure, onClick);
}

function lineTraces({ name, points, from }, at, place) {
  const colors = [themeColor("measured"), "#009e73", "#cc79a7", themeColor("faint")];
  const line = { color: colors[at % colors.length], dash: DASHES[Math.floor(at / colors.length) % DASHES.length] };
  const legendgroup = `line ${at}`;
  const own = {
    name: plain(name), meta: at, legendgroup, ...place(points), line,
    mode: points.length <= MARKED_POINTS ? "lines+markers" : "lines",
    text: points.map((point) => plain(`${number(point.value)} \u00b7 ${point.verdict}`) + "<br>" + plain(describeRun(point.run))),
    hovertemplate: "%{text}<extra></extra>",
  };
  const aside = { mode: "lines", hoverinfo: "skip" };
  // Where the two agree, as on a virtual board, a golden line would only hide the measured one.
  const differs = points.some((point) => point.golden != null && point.golden !== point.value);
  return present([
    from && { name: "fork", ...aside, ...place([from, points[0]]), line, legendgroup, showlegend: false },
    own,
    differs && { name: `golden, ${plain(name)}`, ...aside, ...place(points, "golden"), line: { color: themeColor("golden"), dash: "dash" } },
  ]);
}

function markTraces(points, place) {
  const marks = (name, some, marker) => ({ name, ...place(some), mode: "markers", marker, hoverinfo: "skip" });
  return [
    marks("step", points.filter((point) => point.step), { symbol: "diamond-open", size: 13, color: themeColor("ink") }),
    marks("did not pass", points.filter((point) => point.verdict !== "pass"), { symbol: "x", size: 9, color: themeColor("wrong") }),
  ];
}

function dateAxis(runs, width) {
  const stride = Math.ceil(runs.length / Math.max(2, Math.floor(width / 120)));
  const ticks = [...runs.keys()].filter((at) => (runs.length - 1 - at) % stride === 0);
  const label = (run) => `${dateOf(run).replace(" ", "<br>")}<br>${plain(run.revision)}`;
  return { tickvals: ticks, ticktext: ticks.map((at) => label(runs[at])), tickangle: 0, zeroline: false, showgrid: false };
}

// Only the largest steps get a label, and none so near a larger one that the two would overlap.
function stepLabels(points, positions, width) {
  const size = ({ step }) => Math.abs(step.after - step.before);
  const apart = (a, b) => Math.abs(positions.get(a.run) - positions.get(b.run)) > (positions.size * 90) / width;
  const chosen = [];
  for (const point of points.filter((each) => each.step).sort((a, b) => size(b) - size(a))) {
    if (chosen.length < LABELLED_STEPS && chosen.every((other) => apart(point, other))) chosen.push(point);
  }
  return chosen.map(({ run, value, step }) => ({
    x: positions.get(run), y: value, ax: -56, ay: step.after > step.before ? 10 : -10, standoff: 7,
    arrowhead: 0, arrowwidth: 1, arrowcolor: themeColor("faint"), bgcolor: themeColor("card"),
    text: `<b>${percent(step.before, step.after)}</b><br>${plain(run.revision)}`,
  }));
}
