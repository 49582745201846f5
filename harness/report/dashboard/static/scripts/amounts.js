// Amounts, changes and runs as text. A number reads here as it does in `hil compare`.

const [WHOLE, FRACTIONAL] = [0, 2].map((digits) =>
  new Intl.NumberFormat("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" }));

// Python rounds the exact binary value, and Intl does so only when it is given all the digits.
function rounded(format, value) {
  return format.format(value.toFixed(30));
}

function number(value) {
  if (value == null) return "";
  return rounded(Number.isInteger(value) || Math.abs(value) >= 1e4 ? WHOLE : FRACTIONAL, value);
}

function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function percent(before, after) {
  const share = before ? ((after - before) / Math.abs(before)) * 100 : 0;
  const amount = Math.abs(share) >= 0.005 ? `${rounded(FRACTIONAL, share).replaceAll(",", "")} %` : Number((after - before).toPrecision(6));
  return (after > before ? "+" : "") + amount;
}

// `status` is the comparison's judgement, where the site holds one.
function changeMark({ before, after, status }) {
  if (before === after) return "same";
  const mark = element("span", { className: status ?? "" }, `${after > before ? "\u25b2" : "\u25bc"}\u00a0${percent(before, after).replace(" ", "\u00a0")}`);
  return status === "tolerated" ? [mark, " (tolerated)"] : mark;
}

function dateOf(run) {
  return run.started.slice(0, 16).replace("T", " ");
}

function branchName(branch) {
  return branch ?? "no branch";
}

function describeRun(run) {
  return `${run.revision} \u00b7 ${branchName(run.branch)} \u00b7 ${dateOf(run)}`;
}

function timeOf(run) {
  return element("time", { dateTime: run.started }, `${dateOf(run)} UTC`);
}

function runLink(run) {
  return link({ view: "run", run: run.id }, element("code", {}, run.revision));
}

function runLine(run) {
  return joined([runLink(run), branchName(run.branch), timeOf(run)]);
}

// A key is { board, kind, workload }, as in an address.
function boardOf(key) {
  return `${key.board} (${key.kind})`;
}

function subjectOf(key) {
  return `${key.workload} on ${boardOf(key)}`;
}
