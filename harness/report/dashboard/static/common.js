// Loading, addresses and small elements. Users' text only ever enters the page as text nodes.
"use strict";

const site = document.documentElement.dataset;
const SIGNS = { pass: "\u2713", fail: "\u2715", error: "!", incomplete: "\u2026", "not run": "\u2013" };
const loading = new Map();
const waiting = new Map();

function load(name) {
  if (!loading.has(name)) {
    loading.set(name, new Promise((resolve, reject) => {
      waiting.set(name, resolve);
      const script = element("script", { src: `${site.folder}/${name}.data.js?${site.build}` });
      script.onerror = () => {
        loading.delete(name);
        reject(new Error(`${site.folder}/${name}.data.js could not be loaded.`));
      };
      document.head.append(script);
    }));
  }
  return loading.get(name);
}

// Every data file calls this.
function received(name, content) {
  waiting.get(name)(content);
}

function byId(id) {
  return document.getElementById(id);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function fillTable(table, heads, rows) {
  const row = ([first, ...rest]) =>
    element("tr", {}, element("th", { scope: "row" }, first), ...rest.map((cell) => element("td", {}, cell)));
  const head = element("tr", {}, ...heads.map((text) => element("th", { scope: "col" }, text)));
  table.replaceChildren(element("thead", {}, head), element("tbody", {}, ...rows.map(row)));
}

function badge(verdict) {
  return element("span", { className: `badge ${verdict}` }, `${SIGNS[verdict]} ${verdict}`);
}

// The address holds names and run ids, not positions, so a link outlives a rebuild.
function address(view) {
  return "#" + new URLSearchParams(Object.entries(view).filter(([, value]) => value != null));
}

function currentView() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function keyOf(cell) {
  return { board: cell.board, kind: cell.board_kind, workload: cell.workload };
}

function subjectOf(cell) {
  return `${cell.workload} on ${cell.board} (${cell.board_kind})`;
}

const NUMBERS = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });

function number(value) {
  return value == null ? "" : NUMBERS.format(value);
}

function percent(before, after) {
  const share = before ? ((after - before) / Math.abs(before)) * 100 : 0;
  const amount = Math.abs(share) >= 0.05 ? `${share.toFixed(1)} %` : number(after - before);
  return (after > before ? "+" : "") + amount;
}

function stepMark(step) {
  const text = `${step.after > step.before ? "\u25b2" : "\u25bc"} ${percent(step.before, step.after)}`;
  return element("span", { className: step.worse ? "worse" : "better", title: step.metric }, text);
}

function describeRun(run) {
  return [run.revision, run.branch, run.started.slice(0, 19).replace("T", " ")].filter(Boolean).join(" \u00b7 ");
}
