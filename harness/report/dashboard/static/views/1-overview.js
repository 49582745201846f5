// What is red and since when, what changed, and how each branch stands. Only the matrix needs another file.

const NEWS_AT_ONCE = 30;

VIEWS.set("overview", {
  tab: "Overview",
  show(place) {
    const { attention, elsewhere, aged, changes, home } = SUMMARY;
    const where = home ? ` on ${home}` : "";
    return [
      heading("Overview"),
      SUMMARY.homeUnknown && notice("The default branch is not known, so all branches are listed together. Give it with ", element("code", {}, "--default-branch"), "."),
      card("attention", `Needs attention${where}: ${number(attention.length)}`, causeCounts(attention),
        attention.length ? news(attention, redItem) : hint(whyNothingIsRed(where)),
        aged.length > 0 && element("details", { id: "aged" },
          element("summary", {}, `Aged out without passing: ${number(aged.length)}`), news(aged, redItem))),
      elsewhere.length > 0 && card("elsewhere", `On other branches: ${number(elsewhere.length)}`, causeCounts(elsewhere), news(elsewhere, redItem)),
      columns(
        card("changes", "What changed", [], changes.length ? news(changes, changeItem) : hint("No metric has moved lately.")),
        branchesCard()),
      later(() => matrixCard(place)),
    ];
  },
});

function whyNothingIsRed(where) {
  const { aged, branches, home } = SUMMARY;
  if (home && !branches.some(({ name }) => name === home)) return `Nothing has run on ${home} yet.`;
  return aged.length ? "Nothing recent." : `Nothing: the newest result of every workload${where} passed.`;
}

function news(entries, item) {
  const list = (some) => element("ul", { className: "news" }, some.map((entry) => element("li", {}, item(entry))));
  const rest = entries.slice(NEWS_AT_ONCE);
  return [
    list(entries.slice(0, NEWS_AT_ONCE)),
    rest.length > 0 && element("details", {}, element("summary", {}, `${number(rest.length)} more`), list(rest)),
  ];
}

function causeCounts(entries) {
  const causes = [...new Set(entries.map((entry) => entry.cause))];
  return hint(causes.map((cause) => `${cause}: ${number(entries.filter((entry) => entry.cause === cause).length)}`).join(" \u00b7 "));
}

function subjectLink(place, text) {
  return Object.assign(link(place, text), { className: "subject" });
}

// An entry without a key is a whole run.
function redItem({ key, run, verdict, cause, problem, cases, since, passed, then, agedBecause }) {
  const failed = cases?.fail && `${number(cases.fail)} of ${counted(Object.values(cases).reduce((a, b) => a + b), "case")}`;
  return [
    badge(verdict, cause), " ",
    key ? subjectLink({ ...key, run: run.id }, subjectOf(key)) : subjectLink({ view: "run", run: run.id }, `Run ${run.id}`),
    " ", problem,
    hint(joined([
      [runLine(run)], failed,
      since && element("span", {}, "red since ", runLink(since), ", ", timeOf(since)),
      passed && element("span", {}, "last passed at ", runLink(passed)),
      then && element("span", {}, `then ${then.verdict} at `, runLink(then.run)),
      agedBecause,
    ].map((part) => part && element("span", {}, part)))),
  ];
}

function changeItem({ key, run, base, change, causes }) {
  return [
    changeMark(change), " ",
    subjectLink({ ...key, run: run.id, base: base.id, figure: change.metric }, subjectOf(key)),
    ` ${change.metric} on `, element("strong", {}, branchName(run.branch)), causes.map((cause) => `; ${cause}`),
    hint(runLink(run), " \u00b7 ", timeOf(run), " \u00b7 against ", runLink(base), ` of ${branchName(base.branch)}`),
  ];
}

function branchesCard() {
  const fields = [
    { head: "branch", cell: ({ name }) => link({ view: "runs", branch: name ?? "" }, branchName(name)) },
    { head: "workloads", cell: ({ verdicts, worse }) => [tally(verdicts), worse > 0 && [" ", element("span", { className: "worse" }, `${number(worse)} got worse`)]] },
    { head: "newest commit", cell: ({ run }) => [runLink(run), " ", timeOf(run)] },
  ];
  return card("branches", "Branches", [], table("Branches", fields, SUMMARY.branches));
}

async function matrixCard(place) {
  const names = SUMMARY.branches.map(({ name }) => name ?? "");
  const at = Math.max(0, names.indexOf(place.branch));
  const cells = await load(`matrix-${at}`); // the most urgent first, and so are the rows and the columns
  const rows = [...Map.groupBy(cells, (cell) => cell.key.workload)];
  const boards = [...new Set(cells.map((cell) => boardOf(cell.key)))];
  const fields = [
    { head: "workload", cell: ([workload, own]) => workloadHead(workload, own) },
    ...boards.map((board) => ({ head: board, cell: ([, own]) => own.filter((cell) => boardOf(cell.key) === board).map(matrixCell) })),
  ];
  const matrix = table("Boards and workloads", fields, rows);
  const controls = [
    names.length > 1 && picker("Branch", names.map((name) => [name, branchName(name || null)]), names[at], (branch) => go({ branch })),
    searchField("Filter workloads", place.search, (fits) => matrix.show(rows.filter(([workload]) => fits(workload)))),
  ];
  return card("matrix", `Boards and workloads${names[at] && ` on ${names[at]}`}`, controls, matrix,
    hint("Each result has its cycles, and its change against its reference. Only physical boards speak for silicon."));
}

function workloadHead(workload, [first, second]) {
  const place = second && boardsPlace(first.key, first.run.id, second.key, second.run.id);
  return [workload, second && [" ", Object.assign(link(place, "compare boards"), { className: "hint" })]];
}

function matrixCell({ key, run, base, verdict, aged, headline, change }) {
  const other = change && change.metric !== headline?.metric;
  const place = { ...key, run: run.id, base, figure: change?.metric };
  return element("a", { className: "cell", href: address(place), title: describeRun(run) }, joined([
    aged ? badge("not run", `old ${verdict}`) : badge(verdict),
    number(headline?.value),
    change && element("span", {}, other && `${change.metric} `, changeMark(change)),
  ], " "));
}
