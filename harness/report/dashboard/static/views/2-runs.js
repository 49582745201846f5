// Every run, newest first, with a search.

VIEWS.set("runs", {
  tab: "Runs",
  async show(place) {
    const [{ runs, keys }, { rows, contents }] = await Promise.all([loadIndex(), load("runs")]);
    const subjects = contents.map((places) => ({
      boards: [...new Set(places.map((at) => boardOf(keys[at])))].join(", "),
      workloads: [...new Set(places.map((at) => keys[at].workload))].join(" "),
    }));
    const listed = runs.map((run) => {
      const [commit, message, command, labels, counts, content] = rows[run.place];
      const { boards, workloads } = subjects[content];
      const text = [run.id, dateOf(run), run.verdict, branchName(run.branch), commit, message, command, ...labels, boards].join(" ");
      return { run, message, command, labels, counts, boards, text, workloads };
    }).filter(({ run }) => place.branch == null || place.branch === (run.branch ?? "")).sort((a, b) => (a.run.id < b.run.id ? 1 : -1));
    const list = table("Runs", RUN_FIELDS, listed);
    const count = Object.assign(hint(), { role: "status" });
    const search = searchField("Search runs", place.search, (fits) => {
      const found = listed.filter((row) => fits(row.text, row.workloads));
      list.show(found);
      fill(count, `${number(found.length)} of ${counted(listed.length, "run")}`);
    });
    const branches = [["*", "all"], ...SUMMARY.branches.map(({ name }) => [name ?? "", branchName(name)])];
    return [
      heading("Runs", picker("Branch", branches, place.branch ?? "*", (name) => go({ branch: name === "*" ? null : name })), search),
      element("section", { id: "runs", className: "card" }, count, list,
        hint("The search looks in the id, date, verdict, branch, commit and its message, command, labels, boards and workloads.")),
    ];
  },
});

const RUN_FIELDS = [
  { head: "started", cell: ({ run }) => [link({ view: "run", run: run.id }, timeOf(run)), " ", badge(run.verdict)] },
  { head: "results", cell: ({ counts }) => tally(counts) },
  { head: "commit", cell: ({ run, message }) => [element("code", {}, run.revision), " ", message] },
  { head: "branch", cell: ({ run }) => run.branch },
  { head: "boards", cell: ({ boards }) => boards },
  { head: "command", cell: ({ command, labels }) => element("code", {}, joined([command, labels])) },
];
