// Shows the view that the address names. `data-shown` on the body is the address once all of it is drawn.
// An address holds names and run ids, never positions, so a link outlives a rebuild.

const SUMMARY = JSON.parse(document.getElementById("summary").textContent);

// Each file in views/ adds { tab, show(place, pin) }. `place` is the address as an object, and `show` gives
// the page's elements, a `heading` first. It passes to `pin` what it chose where the address was silent,
// so that a copy of the address shows the same later. With `tab`, the header has a link of that text.
const VIEWS = new Map();

class MissingError extends Error {}

let shownSubject;
let turn = 0;

function address(place) {
  return "#" + new URLSearchParams(Object.entries(place).filter(([, value]) => value != null));
}

function currentPlace() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function go(changes) {
  location.hash = address({ ...currentPlace(), ...changes });
}

// Writes to the address what the page already shows.
function remember(changes) {
  const complete = document.body.dataset.shown === location.hash;
  history.replaceState(null, "", address({ ...currentPlace(), ...changes }));
  if (complete) document.body.dataset.shown = location.hash;
}

async function contentOf(name, place, pin) {
  try {
    if (!VIEWS.has(name)) throw new MissingError(`There is no view named ${name}.`);
    return await VIEWS.get(name).show(place, pin);
  } catch (error) {
    if (error instanceof MissingError) return [heading("Not found"), notice(error.message)];
    return [heading("Not loaded"), failure(error, showAddress)];
  }
}

async function showAddress() {
  const mine = ++turn;
  const main = document.querySelector("main");
  const place = currentPlace();
  const name = place.view ?? (place.workload ? "workload" : "overview");
  const pinned = {};
  delete document.body.dataset.shown;
  main.ariaBusy = "true";
  const content = await contentOf(name, place, (parts) => Object.assign(pinned, parts));
  if (mine !== turn) return; // the reader has moved on
  if (Object.keys(pinned).length) remember(pinned);
  replacePage(main, content, [name, place.board, place.workload, name === "run" && place.run].join());
  for (const tab of document.querySelector("nav").children) tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
  await allPartsShown();
  if (mine === turn) document.body.dataset.shown = location.hash;
}

// Another subject starts at the top. On the same one, the reader keeps the place and the control in use.
function replacePage(main, content, subject) {
  const [control, height] = [document.activeElement.name, scrollY];
  forgetCharts(main);
  fill(main, content);
  main.ariaBusy = null;
  foldTables();
  const title = main.querySelector("h1");
  document.title = `${title.textContent} \u00b7 npu-hil`;
  if (shownSubject) (document.getElementsByName(control)[0] ?? title).focus({ preventScroll: true });
  if (shownSubject) scrollTo(0, subject === shownSubject ? height : 0);
  shownSubject = subject;
}

function start() {
  const tabs = [...VIEWS].filter(([, view]) => view.tab).map(([name, view]) => {
    const tab = link({ view: name }, view.tab);
    tab.dataset.view = name;
    return tab;
  });
  fill(document.querySelector("nav"), tabs);
  fill(document.getElementById("latest"), "Latest run ", badge(SUMMARY.latest.verdict), " ", runLine(SUMMARY.latest));
  startTheme();
  addEventListener("hashchange", showAddress);
  addEventListener("resize", foldTables);
  showAddress();
}
