// The parts that views are made of. Users' text only ever enters the page as text nodes.

const SIGNS = { pass: "\u2713", fail: "\u2715", error: "!", incomplete: "\u2026", "not run": "\u2013" };

// Children may be nested lists. Those that are false, null or empty are left out.
function present(children) {
  return children.flat(Infinity).filter((child) => child || child === 0);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...present(children));
  return made;
}

function fill(parent, ...children) {
  parent.replaceChildren(...present(children));
}

function joined(parts, separator = " \u00b7 ") {
  return present(parts).flatMap((part, at) => (at ? [separator, part] : [part]));
}

function link(place, ...children) {
  return element("a", { href: address(place) }, children);
}

function button(text, onclick) {
  return element("button", { type: "button", onclick }, text);
}

function bar(...children) {
  return element("div", { className: "bar" }, children);
}

function columns(...children) {
  return present(children).length > 0 && element("div", { className: "columns" }, children);
}

function heading(title, ...controls) {
  return bar(element("h1", { tabIndex: -1 }, title), controls);
}

function card(id, title, controls, ...children) {
  return element("section", { id, className: "card" }, bar(element("h2", {}, title), controls), children);
}

function hint(...children) {
  return element("p", { className: "hint" }, children);
}

function notice(...children) {
  return element("p", { className: "notice", role: "alert" }, children);
}

function bullets(lines) {
  return lines.length > 0 && element("ul", {}, lines.map((line) => element("li", {}, line)));
}

function command(text) {
  return element("pre", { className: "command" }, text);
}

function badge(verdict, text = verdict) {
  return element("span", { className: `badge ${verdict}` }, `${SIGNS[verdict]} ${text}`);
}

// `counts` has a number for each verdict.
function tally(counts) {
  const verdicts = ["fail", "error", "not run", "pass"].filter((verdict) => counts[verdict]);
  return element("span", {}, joined(verdicts.map((verdict) => badge(verdict, `${number(counts[verdict])} ${verdict}`)), " "));
}

// `choices` are [value, text].
function picker(name, choices, chosen, onPick) {
  const options = choices.map(([value, text]) => element("option", { value, selected: value === chosen }, text));
  return element("label", {}, name, element("select", { name, onchange: ({ target }) => onPick(target.value) }, options));
}

// A field that calls `onSearch` with a test for texts that hold all its words, now and at each key.
function searchField(name, query, onSearch) {
  const search = (text) => {
    const words = text.toLowerCase().split(/\s+/);
    onSearch((...texts) => words.every((word) => texts.some((each) => each.toLowerCase().includes(word))));
  };
  const oninput = ({ target }) => {
    remember({ search: target.value || null });
    search(target.value);
  };
  search(query ?? "");
  return element("input", { type: "search", name, placeholder: name, ariaLabel: name, value: query ?? "", oninput });
}
