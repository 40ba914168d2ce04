// What Plotly does not do for the device's figures: labels that fit, cheap arrows, following the selection.

const SVG = "http://www.w3.org/2000/svg";
const LETTER = 6; // pixels, generously
const LEAST_LETTERS = 3;
const LEAST_HEIGHT = 10;
const FEW_ARROWS = 24; // more in view are drawn faintly, or they would hide the bars
const LEAST_FRAMED = 3; // pixels; a gap would swallow a smaller rectangle
const HEAD = 5;

const tended = new WeakSet();

export function tendFigures() {
  const panel = document.getElementById("tab-body");
  new MutationObserver(() => {
    for (const plot of panel.querySelectorAll(".frame-figure .js-plotly-plot")) {
      if (plot.on && !tended.has(plot)) tend(plot);
    }
  }).observe(panel, { childList: true, subtree: true });
}

function tend(plot) {
  tended.add(plot);
  let followed;
  const refresh = () => {
    if (!plot._fullLayout?.xaxis) return;
    decorate(plot);
    const selection = plot.layout.shapes?.find((shape) => shape.name === "selection");
    const isNew = selection && selection.x0 !== followed;
    followed = selection?.x0;
    if (isNew) bringIntoView(plot, selection);
    if (plot.layout.meta?.fitsHeight) fitHeight(plot);
  };
  plot.on("plotly_afterplot", refresh);
  refresh();
}

function decorate(plot) {
  const layer = element("g", { class: "decoration" });
  for (const trace of plot.data) {
    if (trace.meta?.gaps) layer.append(gaps(trace, plot._fullLayout));
    if (trace.meta?.labels) layer.append(...labels(trace, plot._fullLayout));
    if (trace.meta?.arrows) layer.append(arrows(trace, plot._fullLayout));
  }
  plot.querySelector(".decoration")?.remove();
  plot.querySelector(".barlayer")?.after(layer);
}

function element(name, attributes, text = "") {
  const made = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.textContent = text;
  return made;
}

// Plotly would lay out a text for every bar, though most are too thin for one.
function labels({ base, x, y, width, meta }, { xaxis, yaxis }) {
  return meta.labels.flatMap((label, i) => {
    const left = Math.max(0, xaxis.l2p(base[i]));
    const right = Math.min(xaxis._length, xaxis.l2p(base[i] + x[i]));
    const letters = Math.floor((right - left - 6) / LETTER);
    const height = Math.abs(yaxis.l2p(width[i] ?? width) - yaxis.l2p(0));
    if (letters < Math.min(meta.leastLetters ?? LEAST_LETTERS, label.length) || height < LEAST_HEIGHT)
      return [];
    const text = label.length > letters ? `${label.slice(0, letters - 1)}…` : label;
    return element("text", { x: left + 4, y: yaxis.l2p(y[i]) + 3.5 }, text);
  });
}

// They part the rectangles that touch.
function gaps({ base, x, y, width }, { xaxis, yaxis }) {
  const frames = base.map((start, i) => {
    const [left, right] = [start, start + x[i]].map(xaxis.l2p);
    const [top, bottom] = [y[i] + width[i] / 2, y[i] - width[i] / 2].map(yaxis.l2p);
    const isFramed =
      right > 0 && left < xaxis._length && Math.min(right - left, bottom - top) >= LEAST_FRAMED;
    return isFramed ? `M${left},${top}H${right}V${bottom}H${left}Z` : "";
  });
  return element("path", { d: frames.join(""), class: "gaps" });
}

// One path for all that are in view. Each takes three points of the trace: its tail, its head and a gap.
function arrows({ x, y, line }, { xaxis, yaxis }) {
  const drawn = [];
  for (let i = 0; i < x.length; i += 3) {
    const [x0, y0, x1, y1] = [xaxis.l2p(x[i]), yaxis.l2p(y[i]), xaxis.l2p(x[i + 1]), yaxis.l2p(y[i + 1])];
    if (x1 < 0 || x0 > xaxis._length) continue;
    const angle = Math.atan2(y1 - y0, x1 - x0);
    const barb = (turn) => `${x1 - HEAD * Math.cos(angle + turn)},${y1 - HEAD * Math.sin(angle + turn)}`;
    drawn.push(`M${x0},${y0}L${x1},${y1}M${barb(0.45)}L${x1},${y1}L${barb(-0.45)}`);
  }
  const opacity = Math.min(1, Math.max(0.12, FEW_ARROWS / drawn.length));
  return element("path", { d: drawn.join(""), stroke: line.color, "stroke-width": line.width, opacity });
}

function bringIntoView(plot, { x0, x1 }) {
  const [left, right] = plot._fullLayout.xaxis.range;
  if (x1 > left && x0 < right) return;
  const shift = (x0 + x1 - left - right) / 2;
  window.Plotly.relayout(plot, { "xaxis.range": [left + shift, right + shift] });
}

// Zoomed in, the memory map is as high as the buffers in view.
function fitHeight(plot) {
  const { xaxis, yaxis } = plot._fullLayout;
  let top = 0;
  for (const { base, x, y, width } of plot.data.filter((trace) => trace.type === "bar")) {
    base.forEach((start, i) => {
      if (start < xaxis.range[1] && start + x[i] > xaxis.range[0]) top = Math.max(top, y[i] + width[i] / 2);
    });
  }
  const wanted = xaxis.autorange || !top ? plot.layout.meta.fitsHeight : top * 1.1;
  if (Math.abs(wanted / yaxis.range[1] - 1) > 0.05)
    window.Plotly.relayout(plot, { "yaxis.range": [0, wanted] });
}
