// What Plotly does not do for the device's figures: labels that fit their bars, and following the selection.

const SVG = "http://www.w3.org/2000/svg";
const LETTER = 6; // pixels, generously
const LEAST_LETTERS = 4;
const LEAST_HEIGHT = 11;

const tended = new WeakSet();

export function tendFigures() {
  const panel = document.getElementById("tab-body");
  new MutationObserver(() => {
    for (const plot of panel.querySelectorAll(".device-figure .js-plotly-plot")) {
      if (plot.on && !tended.has(plot)) tend(plot);
    }
  }).observe(panel, { childList: true, subtree: true });
}

function tend(plot) {
  tended.add(plot);
  let followed;
  const refresh = () => {
    if (!plot._fullLayout?.xaxis) return;
    writeLabels(plot);
    const selection = plot.layout.shapes?.find((shape) => shape.name === "selection");
    if (selection && selection.x0 !== followed) bringIntoView(plot, selection);
    followed = selection?.x0;
  };
  plot.on("plotly_afterplot", refresh);
  refresh();
}

// Plotly would lay out a text for every bar, though most are too thin for one.
function writeLabels(plot) {
  const { xaxis, yaxis } = plot._fullLayout;
  const labels = document.createElementNS(SVG, "g");
  labels.classList.add("bar-labels");
  for (const trace of plot.data.filter((each) => each.meta?.labels && each.visible !== "legendonly")) {
    trace.meta.labels.forEach((label, i) => {
      const left = Math.max(0, xaxis.l2p(trace.base[i]));
      const right = Math.min(xaxis._length, xaxis.l2p(trace.base[i] + trace.x[i]));
      const letters = Math.floor((right - left - 6) / LETTER);
      const height = Math.abs(yaxis.l2p(trace.width[i] ?? trace.width) - yaxis.l2p(0));
      if (letters < Math.min(LEAST_LETTERS, label.length) || height < LEAST_HEIGHT) return;
      const text = labels.appendChild(document.createElementNS(SVG, "text"));
      text.textContent = shorten(label, letters, trace.meta.keepEnd);
      text.setAttribute("x", left + 4);
      text.setAttribute("y", yaxis.l2p(trace.y[i]) + 3.5);
    });
  }
  plot.querySelector(".bar-labels")?.remove();
  plot.querySelector(".barlayer")?.after(labels);
}

function shorten(text, letters, keepEnd) {
  if (text.length <= letters) return text;
  return keepEnd ? `…${text.slice(1 - letters)}` : `${text.slice(0, letters - 1)}…`;
}

function bringIntoView(plot, { x0, x1 }) {
  const [left, right] = plot._fullLayout.xaxis.range;
  if (x1 > left && x0 < right) return;
  const shift = (x0 + x1 - left - right) / 2;
  window.Plotly.relayout(plot, { "xaxis.range": [left + shift, right + shift] });
}
