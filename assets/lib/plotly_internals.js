// All that we use of Plotly beyond its documented API. pyproject.toml bounds its version, and
// tests/browser/test_library_internals.py fails when any of this moves.

/**
 * The figures under an element that Plotly has drawn.
 * @param {Element} parent
 */
export function plotsIn(parent) {
  return /** @type {Plot[]} */ ([...parent.querySelectorAll(".js-plotly-plot")]).filter(
    (plot) => "on" in plot,
  );
}

/**
 * The axes as they are drawn, or null before the first drawing.
 * @param {Plot} plot
 * @returns {Axes | null}
 */
export function axesOf(plot) {
  const { xaxis, yaxis } = /** @type {{_fullLayout?: Record<string, FullAxis>}} */ (plot)._fullLayout ?? {};
  return xaxis ? { xaxis: axisOf(xaxis), yaxis: axisOf(yaxis) } : null;
}

/** @typedef {{l2p(value: number): number, _length: number, range: number[], autorange: boolean}} FullAxis */

/** @param {FullAxis} axis @returns {Axis} */
function axisOf(axis) {
  return {
    toPixel: (value) => axis.l2p(value),
    length: axis._length,
    range: axis.range,
    autorange: axis.autorange,
  };
}

/**
 * Puts a layer directly above the bars, where it is clipped and dragged with them.
 * @param {Plot} plot
 * @param {SVGElement} layer
 */
export function insertAboveBars(plot, layer) {
  plot.querySelector(".barlayer")?.after(layer);
}
