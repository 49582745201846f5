// Tables that can be sorted from the keyboard, grow on demand and never scroll sideways.

const ROWS_AT_ONCE = 100;

// A field is { head, cell(row), amount, size(row) }. With `size`, its head is a button that sorts by it.
// `show(rows)` on the answer replaces the rows.
function table(title, fields, rows) {
  const body = element("tbody", {});
  const heads = fields.map((field) => {
    const head = element("th", { scope: "col", className: field.amount ? "amount" : "" });
    fill(head, field.size ? button(field.head, () => sortBy(field, head)) : field.head);
    return head;
  });
  const grid = element("table", { ariaLabel: title, tabIndex: 0 }, element("thead", {}, element("tr", {}, heads)), body);
  const more = button("", () => extend(Math.max(ROWS_AT_ONCE, body.rows.length)));
  let ordered;

  function show(chosen) {
    ordered = chosen;
    fill(body);
    extend(ROWS_AT_ONCE);
  }

  function extend(count) {
    body.append(...ordered.slice(body.rows.length, body.rows.length + count).map((row) => tableRow(fields, row)));
    more.textContent = `Show more (${number(ordered.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === ordered.length;
    foldIfTooWide(grid);
  }

  function sortBy(field, head) {
    const undo = Boolean(head.ariaSort);
    for (const each of heads) each.ariaSort = each === head && !undo ? "descending" : null;
    show(undo ? rows : rows.toSorted((a, b) => field.size(b) - field.size(a)));
  }

  show(rows);
  return Object.assign(element("div", {}, grid, more), { show });
}

function tableRow([first, ...others], row) {
  const cells = others.map((field) => {
    const cell = element("td", { className: field.amount ? "amount" : "" }, field.cell(row));
    cell.dataset.head = field.head;
    return cell;
  });
  return element("tr", {}, element("th", { scope: "row" }, first.cell(row)), cells);
}

function amountField(head, value) {
  return { head, amount: true, cell: (row) => number(value(row)) };
}

function foldIfTooWide(grid) {
  if (!grid.isConnected) return;
  grid.classList.remove("folded");
  grid.classList.toggle("folded", grid.offsetWidth > grid.parentElement.offsetWidth);
}

function foldTables() {
  document.querySelectorAll("table").forEach(foldIfTooWide);
}
