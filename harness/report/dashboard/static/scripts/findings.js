// Why a result failed: the diagnosis, the map of wrong bytes, and the reproducer with its command.

const LISTED_BYTES = 6;

function findingCards(result) {
  const cases = result.failures.map(({ name, problems }) => `${name}: ${problems.join("; ")}`);
  const lines = [...new Set([...result.mishaps, ...cases])];
  return [
    result.findings.map((finding, at) => findingCard(result, finding, at)),
    lines.length > 0 && element("details", { className: "card finding", open: !result.findings.length || result.mishaps.length > 0 },
      element("summary", {}, cases.length ? "The first cases that did not pass" : "Why it did not pass"),
      element("pre", {}, lines.join("\n"))),
  ];
}

function findingCard({ key, run }, { summary, details, occurrences, reproducer, sameCause, wrong_bytes: wrong }, at) {
  const first = sameCause && link({ ...key, workload: sameCause, run: run.id }, sameCause);
  return element("section", { className: "card finding" },
    element("h2", {}, summary, occurrences > 1 && ` (${number(occurrences)} times)`),
    first && element("p", {}, "It has the same cause as a finding of ", first, ", where the diagnosis is."),
    details.length > 0 && element("pre", {}, details.join("\n")),
    wrong && wrongBytes(`wrong-${at}`, wrong),
    reproducer && replaySteps(reproducer));
}

function replaySteps(reproducer) {
  const problem = element("div", {});
  const download = () => save(reproducer).then(() => fill(problem), (error) => fill(problem, failure(error, download)));
  return [
    bar(button("Download the reproducer", download), hint("Then replay it, with the bench file of this run:")),
    problem,
    command(reproducer.command),
  ];
}

// A plain link would not do: a page opened from a file shows other files instead of saving them.
async function save({ name, digest }) {
  const bytes = Uint8Array.from(atob(await load(`reproducer-${digest}`)), (character) => character.charCodeAt(0));
  element("a", { href: URL.createObjectURL(new Blob([bytes])), download: name }).click();
}

function wrongBytes(id, { layer, shape, count, indices, actual, expected }) {
  const [height, width, channels] = shape;
  const grid = Array.from({ length: height }, () => Array(width).fill(0));
  const perChannel = Array(channels).fill(0);
  for (const index of indices.filter((each) => each >= 0 && each < height * width * channels)) {
    const pixel = Math.floor(index / channels);
    grid[Math.floor(pixel / width)][pixel % width] += 1;
    perChannel[index % channels] += 1;
  }
  const first = indices.slice(0, LISTED_BYTES).map((index, at) => `[${index}] is ${actual[at]}, not ${expected[at]}`);
  const mapped = indices.length < count ? `; the maps show ${number(indices.length)} of them` : "";
  return [
    columns(
      chart(`${id}-positions`, "Wrong bytes by position", () => byPosition(grid)),
      chart(`${id}-channels`, "Wrong bytes by channel", () => byChannel(perChannel))),
    hint(`${number(count)} wrong bytes in ${layer}, ${shape.join(" \u00d7 ")}${mapped}. ${first.join("; ")}.`),
  ];
}

function wholeAxis(title, length) {
  return { title: { text: title }, dtick: Math.ceil(length / 8), showgrid: false, zeroline: false };
}

function byPosition(grid) {
  const gap = Math.max(grid.length, grid[0].length) <= 48 ? 1 : 0;
  const map = {
    type: "heatmap", z: grid, zmin: 0, xgap: gap, ygap: gap, colorbar: { thickness: 10 },
    colorscale: [[0, themeColor("line")], [0.001, "#f6cfa8"], [1, themeColor("wrong")]],
    hovertemplate: "row %{y}, column %{x}: %{z} wrong<extra></extra>",
  };
  const yaxis = { ...wholeAxis("row", grid.length), autorange: "reversed" };
  return { traces: [map], layout: { xaxis: wholeAxis("column", grid[0].length), yaxis } };
}

function byChannel(counts) {
  const bars = { type: "bar", y: counts, marker: { color: themeColor("wrong") }, hovertemplate: "channel %{x}: %{y} wrong<extra></extra>" };
  return { traces: [bars], layout: { xaxis: wholeAxis("channel", counts.length), yaxis: { title: { text: "wrong bytes" } } } };
}
