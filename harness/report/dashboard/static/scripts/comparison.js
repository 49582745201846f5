// Two results side by side. The values, the operators and what may be compared all come from the history's
// own comparison, so that only the subtraction is left for a pair that the reader picks.
// A pair is { before, after, names, statuses }. `before` may be missing, and `names` head the two columns.

// Each result says which of its metrics cannot be compared with those of other cases, or of other inputs.
function whyNotCompared({ before, after }, metric) {
  if (!before.metrics.has(metric) || !after.metrics.has(metric)) return "only one side has it";
  const differs = (part) => before.setup.get(part) !== after.setup.get(part);
  const evidence = before.setup.has("inputs") && after.setup.has("inputs") ? "inputs" : "outputs";
  const cause = differs("cases") ? "cases" : differs(evidence) && "inputs";
  return cause && before.notComparable[cause][metric] && after.notComparable[cause][metric];
}

function unionOf(pair, namesOf) {
  return [...new Set([pair.after, pair.before].flatMap((side) => (side ? [...namesOf(side)] : [])))];
}

function metricsCard(pair) {
  const { before, after, names } = pair;
  const value = (side, statistic) => (name) => side.metrics.get(name)?.[statistic];
  const change = (name) => {
    const why = whyNotCompared(pair, name);
    if (why) return `not compared: ${why}`;
    return changeMark({ before: value(before, "mean")(name), after: value(after, "mean")(name), status: pair.statuses?.[name] });
  };
  const metrics = unionOf(pair, (side) => side.metrics.keys());
  const fields = [
    { head: "metric", cell: (name) => name },
    before && amountField(names[0], value(before, "mean")),
    amountField(names[1], value(after, "mean")),
    before && { head: "change", amount: true, cell: change },
    pair.detailed && ["median", "p99", "golden"].map((statistic) => amountField(statistic, value(after, statistic))),
  ];
  return metrics.length > 0 && card("metrics", "Metrics", [], table("Metrics", present(fields), metrics),
    hint("A value is the mean over the cases, as the gate takes it."));
}

function layerRows(pair, counter) {
  const [before, after] = [pair.before, pair.after].map((side) => new Map(side?.layers.map((layer) => [layer.name, layer])));
  return unionOf(pair, (side) => side.layers.map((layer) => layer.name)).map((name) => ({
    name, layer: after.get(name), before: before.get(name)?.counts[counter], after: after.get(name)?.counts[counter],
  })).filter((row) => row.before != null || row.after != null);
}

function rise(row) {
  return (row.after ?? 0) - (row.before ?? 0);
}

function layerChange(row) {
  if (row.before == null || row.after == null) return "only one side has it";
  return changeMark({ ...row, status: rise(row) > 0 ? "worse" : "better" });
}

// That of the chosen metric, if layers have it.
function counterFor(metric) {
  return Math.max(0, SUMMARY.layerMetrics.indexOf(metric));
}

function layersCard(pair, counter) {
  const compared = pair.before?.layers.length > 0;
  const rows = layerRows(pair, counter);
  const sortable = (head, value) => ({ ...amountField(head, value), size: (row) => value(row) ?? 0 });
  const phases = ({ layer }) => [...(layer?.phases ?? [])].filter(([, cycles]) => cycles).map(([name, cycles]) => `${name}\u00a0${number(cycles)}`);
  const fields = [
    { head: "layer", cell: ({ name, layer }) => [name, layer?.parts > 1 && ` (in ${layer.parts} parts)`] },
    compared && sortable(pair.names[0], (row) => row.before),
    sortable(pair.names[1], (row) => row.after),
    compared && { head: "change", amount: true, cell: layerChange, size: (row) => Math.abs(rise(row)) },
    pair.detailed && amountField("golden", ({ layer }) => layer?.golden[counter]),
    pair.detailed && { head: "golden cycles in", cell: (row) => element("span", { className: "hint" }, phases(row).join(", ")) },
  ];
  const estimated = [...pair.after.layers, ...(pair.before?.layers ?? [])].some((layer) => !layer.measured);
  const title = `Layers: ${SUMMARY.layerMetrics[counter]}`;
  return pair.after.layers.length > 0 && card("layer-table", title, [], table(title, present(fields), rows),
    estimated && hint("Golden values stand in for layers that were not measured."));
}

function differenceChart(pair, counter) {
  if (!pair.before?.layers.length || !pair.after.layers.length) return null;
  const rows = layerRows(pair, counter).filter((row) => row.before != null && row.after != null);
  const side = (name, sign, color) => ({
    name, marker: { color: themeColor(color) }, textposition: "inside",
    y: rows.map((row) => (Math.sign(rise(row)) === sign ? rise(row) : null)),
    text: rows.map((row) => (Math.sign(rise(row)) === sign ? percent(row.before, row.after) : "")),
  });
  const bars = () => [side("more", 1, "wrong"), side("less", -1, "measured"), { ...side("same", 0, "edge"), text: [], showlegend: false }];
  const title = `Change in ${SUMMARY.layerMetrics[counter]} by layer`;
  const moved = rows.filter(rise).length;
  const layout = { barmode: "overlay", uniformtext: { minsize: 10, mode: "hide" } };
  return [
    moved > 0 && layerChart("difference", title, rows.map((row) => row.name), bars, layout),
    hint(`${title}: ${number(moved)} of ${number(rows.length)} differ.`),
  ];
}

function setupCard(pair) {
  const facts = (side) => new Map(side && [
    ["run", side.run.id + (side.run.verdict === "incomplete" ? " (incomplete)" : "")],
    ["commit", side.run.revision],
    ["branch", side.run.branch],
    ["verdicts", Object.entries(side.cases).map(([verdict, count]) => `${count} ${verdict}`).join(", ")],
    ...[...side.setup].map(([name, value]) => [name, value.replace(/^([0-9a-f]{16})[0-9a-f]+$/, "$1")]),
  ]);
  const [before, after] = [facts(pair.before), facts(pair.after)];
  const fields = [
    { head: "part", cell: (name) => name },
    { head: pair.names[1], cell: (name) => after.get(name) },
    pair.before && { head: `${pair.names[0]}, if other`, cell: (name) => after.get(name) !== before.get(name) && (before.get(name) ?? "none") },
  ];
  return card("setup", "Set-up", [], table("Set-up", present(fields), [...new Set([...after.keys(), ...before.keys()])]));
}
