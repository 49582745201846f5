// The charts, drawn by Plotly once it has come. Each number that one shows is in a table or a list too.

// Okabe and Ito's colours, which people with any common colour blindness can tell apart.
const PALETTE = ["#0072b2", "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#d55e00", "#999999"];
const LABELLED_LAYERS = 40;

// Plotly reads tags and entities in any text that it is given.
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// `figure(width)` gives Plotly's { traces, layout }. It is asked again when the theme changes.
function chart(id, description, figure, onClick) {
  const holder = later(async () => {
    await loadPlotly();
    await new Promise((resolve) => setTimeout(resolve)); // lets the view enter the page, which gives a width
    if (!holder.isConnected) return;
    const { traces, layout } = figure(holder.clientWidth);
    const plot = element("div", { className: "plot", role: "img", ariaLabel: description, style: "height: 100%" });
    fill(holder, plot);
    await Plotly.newPlot(plot, traces, themed(layout), { responsive: true, displayModeBar: false, showTips: false });
    if (onClick) plot.on("plotly_click", ({ points: [point], event }) => onClick(point, event));
  }, "chart");
  return Object.assign(holder, { id });
}

function themed(layout) {
  const axis = { automargin: true, gridcolor: themeColor("line"), zerolinecolor: themeColor("edge") };
  return {
    margin: { l: 10, r: 10, t: 26, b: 10 },
    font: { family: "system-ui, sans-serif", size: 11.5, color: themeColor("ink") },
    paper_bgcolor: themeColor("card"),
    plot_bgcolor: themeColor("card"),
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    colorway: PALETTE,
    dragmode: matchMedia("(any-pointer: coarse)").matches ? false : "zoom", // a finger must scroll the page
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
}

function forgetCharts(parent) {
  parent.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
}

function redrawCharts() {
  forgetCharts(document);
  document.querySelectorAll(".chart").forEach((holder) => holder.refresh());
}

function hasValues(trace) {
  return trace.y.some((value) => value != null);
}

// Bars with a group for each layer. `bars()` gives their traces.
function layerChart(id, description, names, bars, layout) {
  const x = names.map(plain);
  const short = (name) => plain(name.length > 15 ? `${name.slice(0, 9)}\u2026${name.slice(-4)}` : name);
  return chart(id, description, (width) => {
    const stride = Math.ceil(names.length / Math.min(LABELLED_LAYERS, width / 20));
    const ticks = names.filter((_, at) => at % stride === 0);
    return {
      traces: bars().filter(hasValues).map((trace) => ({ type: "bar", x, yhoverformat: ",", ...trace })),
      layout: {
        hovermode: "x unified",
        showlegend: true,
        xaxis: { type: "category", tickvals: ticks.map(plain), ticktext: ticks.map(short), tickangle: -45, showgrid: false },
        ...layout,
      },
    };
  });
}
