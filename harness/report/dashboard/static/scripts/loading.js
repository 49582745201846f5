// Loads the site's other files when they are needed. A page opened from a file may load scripts but not JSON.

const SITE = document.documentElement.dataset;
const TIMEOUT_SECONDS = { data: 30, library: 180 };
const requests = new Map();

class RebuiltError extends Error {}

// Every data file calls this.
function received(build, content) {
  document.currentScript.answer = { build, content };
}

// A request that failed is forgotten, so that the next one tries again.
function loadScript(file, seconds, read) {
  if (!requests.has(file)) {
    const script = element("script", { src: `${SITE.folder}/${file}?${SITE.build}` });
    const loaded = new Promise((resolve) => {
      script.onload = script.onerror = resolve;
      setTimeout(resolve, seconds * 1000);
    });
    const request = loaded.then(() => {
      script.remove();
      return read(script) ?? Promise.reject(new Error(`${SITE.folder}/${file} could not be loaded.`));
    });
    request.catch(() => requests.delete(file));
    requests.set(file, request);
    document.head.append(script);
  }
  return requests.get(file);
}

// Files are numbered anew by each build, so those of another build would be taken for other workloads.
function load(name) {
  return loadScript(`${name}.data.js`, TIMEOUT_SECONDS.data, ({ answer }) => {
    if (answer && answer.build !== SITE.build) throw new RebuiltError("The dashboard has been rebuilt since you opened it.");
    return answer?.content;
  });
}

function loadPlotly() {
  return loadScript("plotly.min.js", TIMEOUT_SECONDS.library, () => window.Plotly);
}

function failure(error, retry) {
  const reload = button("Reload the page", () => location.reload());
  if (error instanceof RebuiltError) return notice(error.message, " ", reload);
  return notice(error.message, " The connection may be down, or the site rebuilt. ", button("Retry", retry), " ", reload);
}

const unfinished = new Set();

// A part of a view that comes later, so that the rest need not wait for it. `make(holder)` gives its children.
function later(make, className = "stack") {
  const holder = element("div", { className });
  holder.refresh = () => {
    fill(holder, hint("Loading\u2026"));
    const work = Promise.resolve().then(() => make(holder))
      .then((children) => children && fill(holder, children), (error) => fill(holder, failure(error, holder.refresh)))
      .then(() => {
        unfinished.delete(work);
        holder.querySelectorAll("table").forEach(foldIfTooWide);
      });
    unfinished.add(work);
  };
  holder.refresh();
  return holder;
}

async function allPartsShown() {
  while (unfinished.size) await Promise.all(unfinished);
}
