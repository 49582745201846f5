// One whole run: its results, their counts, and what was not checked.

VIEWS.set("run", {
  async show(place) {
    const { run, results, ...stored } = await loadRun(place.run);
    return [
      heading([`Run ${run.id} `, badge(run.verdict)]),
      run.verdict === "incomplete" && notice("This run did not finish: it was killed, or was still going when the site was built. What it did not reach was not checked."),
      aboutRunCard(run, stored),
      resultsCard(run, results, place),
      notCheckedCard(run, results),
    ];
  },
});

function aboutRunCard(run, { commit, message, command: text, labels, facts }) {
  return element("section", { id: "about", className: "card" },
    element("p", {}, joined([timeOf(run), branchName(run.branch), element("code", {}, commit ?? "no commit"), message,
      commit && run.revision.endsWith("+") && "with changes that were not committed", facts.git_error, labels])),
    command(text));
}

function sumOfCounts(all) {
  const sum = {};
  for (const [verdict, count] of all.flatMap(Object.entries)) sum[verdict] = (sum[verdict] ?? 0) + count;
  return sum;
}

function resultsCard(run, results, place) {
  const fields = [
    { head: "workload", cell: ({ key, verdict }) => [badge(verdict), " ", link({ ...key, run: run.id }, key.workload)] },
    { head: "board", cell: ({ key }) => boardOf(key) },
    { head: "cases", cell: ({ cases }) => tally(cases) },
    amountField("cycles", ({ cycles }) => cycles),
    { ...amountField("seconds", ({ seconds }) => seconds), size: ({ seconds }) => seconds },
    { head: "problem", cell: ({ problem }) => problem },
  ];
  if (!results.length) return card("results", "Results: 0", [], hint("The run stored no result."));
  const list = table("Results", fields, results);
  const search = searchField("Filter results", place.search, (fits) =>
    list.show(results.filter(({ key, verdict, problem }) => fits(subjectOf(key), verdict, problem ?? ""))));
  return card("results", `Results: ${number(results.length)}`, search,
    element("p", { id: "counts" },
      "Workloads ", tally(sumOfCounts(results.map(({ verdict }) => ({ [verdict]: 1 })))),
      " \u00b7 cases ", tally(sumOfCounts(results.map(({ cases }) => cases)))),
    list);
}

// A line that many workloads share is given once.
function notCheckedCard(run, results) {
  const NAMED = 5;
  const gaps = Map.groupBy(results.flatMap(({ key, notChecked }) => notChecked.map((line) => ({ key, line }))), ({ line }) => line);
  const items = [...gaps].map(([line, owners]) => [
    line,
    hint(joined(owners.slice(0, NAMED).map(({ key }) => link({ ...key, run: run.id }, subjectOf(key))), ", "),
      owners.length > NAMED && ` and ${number(owners.length - NAMED)} more`),
  ]);
  const onSilicon = results.some(({ key }) => key.kind === "physical");
  return card("not-checked", `Not checked: ${number(items.length)}`, [], bullets(items) || hint("No result lists anything."),
    !onSilicon && hint("No board of this run was physical, so it says nothing about silicon."));
}
