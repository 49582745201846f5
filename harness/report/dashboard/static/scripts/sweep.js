// A sweep's points: a heat map of its verdicts, curves of a metric, and a table.

const POINT_KINDS = [ // in the order of their levels in the heat map
  ["pass", "+", "#0072b2"], ["presumed to pass", "", "#a9cfe6"], ["wrong values", "W", "#d55e00"], ["hang", "H", "#cc79a7"],
  ["no boot", "B", "#e69f00"], ["presumed to fail", "", "#f0c4a3"], ["not run", "?", "#999999"],
];
const LABELLED_POINTS = 60; // up to so many, each cell names its first wrong layer
const CURVES = 12;

function settingText(value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}

function axisTitle({ name, unit }) {
  return unit ? `${name} (${unit})` : name;
}

function outcomeOf(point) {
  return point.presumed ? `presumed to ${point.presumed}` : point.verdict;
}

// Each row holds the points that differ only in the last setting.
function sweepRows({ axes, points }) {
  const width = axes.at(-1).values.length;
  return Array.from({ length: points.length / width }, (_, at) => {
    const own = points.slice(at * width, (at + 1) * width);
    return { points: own, name: axes.slice(0, -1).map(({ name }) => settingText(own[0].settings[name])).join(", ") };
  });
}

function sweepCards(sweep, place) {
  if (!sweep) return null;
  const names = [...new Set(sweep.points.flatMap((point) => Object.keys(point.figures)))];
  const metric = [place.curve, sweep.ranked_by, "energy_microjoules", "inference_microseconds", ...names].find((name) => names.includes(name));
  return [columns(shmooCard(sweep), metric && curvesCard(sweep, names, metric)), pointsCard(sweep, metric)];
}

function shmooCard(sweep) {
  const rows = sweepRows(sweep);
  const across = sweep.axes.at(-1);
  const cells = (of) => rows.map((row) => row.points.map(of));
  const level = (point) => POINT_KINDS.findIndex(([name]) => name === outcomeOf(point));
  const label = (point, width) => {
    const roomy = sweep.points.length <= LABELLED_POINTS && width / across.values.length > 80;
    return POINT_KINDS[level(point)][1] + (roomy && point.first_wrong_layer ? `<br>${plain(point.first_wrong_layer.slice(-12))}` : "");
  };
  const figure = (width) => ({
    traces: [{
      type: "heatmap", showscale: false, xgap: 2, ygap: 2, zmin: -0.5, zmax: POINT_KINDS.length - 0.5,
      x: across.values.map((value) => plain(settingText(value))),
      y: rows.map((row) => plain(row.name) || " "),
      z: cells(level),
      text: cells((point) => label(point, width)), texttemplate: "%{text}",
      customdata: cells((point) => plain(outcomeOf(point) + (point.first_wrong_layer ? `, first in ${point.first_wrong_layer}` : ""))),
      hovertemplate: "%{y} %{x}: %{customdata}<extra></extra>",
      colorscale: POINT_KINDS.flatMap(([, , color], at) => [[at / POINT_KINDS.length, color], [(at + 1) / POINT_KINDS.length, color]]),
    }],
    layout: {
      xaxis: { type: "category", title: { text: plain(axisTitle(across)) }, showgrid: false },
      yaxis: { type: "category", title: { text: plain(sweep.axes.slice(0, -1).map(axisTitle).join(", ")) }, showgrid: false },
    },
  });
  const used = new Set(sweep.points.map(outcomeOf));
  const legend = POINT_KINDS.filter(([name]) => used.has(name))
    .map(([name, sign, color]) => element("span", {}, element("span", { style: `color: ${color}` }, "\u25a0\u00a0"), `${sign} ${name}`.trim()));
  return card("shmoo-card", "Shmoo plot", [], chart("shmoo", "The verdict at each point", figure), hint(joined(legend)));
}

function curvesCard(sweep, names, metric) {
  const across = sweep.axes.at(-1);
  const numeric = across.values.every((value) => typeof value === "number");
  const rows = sweepRows(sweep).filter((row) => row.points.some((point) => metric in point.figures));
  const figure = () => ({
    traces: rows.slice(0, CURVES).map((row) => {
      const points = row.points.filter((point) => metric in point.figures);
      if (numeric) points.sort((a, b) => a.settings[across.name] - b.settings[across.name]);
      return {
        type: "scatter", mode: numeric ? "lines+markers" : "markers", name: plain(row.name || metric),
        x: points.map(({ settings }) => (numeric ? settings[across.name] : plain(settingText(settings[across.name])))),
        y: points.map((point) => point.figures[metric]),
        text: points.map((point) => plain(present([point.verdict, point.first_wrong_layer]).join(", "))),
        marker: { size: 8, symbol: points.map((point) => (point.verdict === "pass" ? "circle" : "x")) },
      };
    }),
    layout: { showlegend: sweep.axes.length > 1, xaxis: { type: numeric ? "linear" : "category", title: { text: plain(axisTitle(across)) } } },
  });
  return card("curves-card", "Curves", picker("Curve", names.map((name) => [name, name]), metric, (curve) => go({ curve })),
    chart("curves", `${metric} at each point`, figure),
    hint("A cross is a point that did not pass.", rows.length > CURVES && ` Only the first ${CURVES} rows are drawn.`));
}

function pointsCard({ axes, points }, metric) {
  const fields = present([
    axes.map((axis) => ({ head: axisTitle(axis), cell: ({ settings }) => settingText(settings[axis.name]) })),
    { head: "verdict", cell: outcomeOf },
    metric && { ...amountField(metric, ({ figures }) => figures[metric]), size: ({ figures }) => figures[metric] ?? -1 },
    { head: "first wrong layer", cell: (point) => point.first_wrong_layer },
    { head: "problem", cell: (point) => point.problem },
  ]);
  return card("points", `Points: ${number(points.length)}`, [], table("Points", fields, points));
}
