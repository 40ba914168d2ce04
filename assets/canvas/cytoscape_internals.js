// All that we use of Cytoscape and dash-cytoscape beyond their documented APIs. pyproject.toml bounds the
// version, and tests/browser/test_library_internals.py fails when any of this moves.

/**
 * @typedef {object} Renderer
 * @property {(context: unknown, element: cytoscape.SingularElementArgument) => void} drawElement
 * @property {(context: unknown, elements: cytoscape.SingularElementReturnValue[], ratio: number,
 *   extent: cytoscape.BoundingBox12) => void} drawLayeredElements
 */

const OPTIONS = {
  id: "canvas",
  elements: [],
  layout: { name: "preset", fit: false },
  autoRefreshLayout: false,
  autoungrabify: true,
  autounselectify: true,
  boxSelectionEnabled: false,
  minZoom: 0.03,
  maxZoom: 3,
  style: { position: "absolute", inset: 0 },
  setProps: () => {},
};

/**
 * Cytoscape comes inside dash-cytoscape's component, which is mounted here without Dash. The scripts fill it
 * themselves, as they must move each node from where it was.
 * @param {HTMLElement} root
 */
export async function mountInstance(root) {
  if (!window.dash_cytoscape)
    await new Promise((resolve) =>
      document.getElementById("canvas-libraries")?.addEventListener("load", resolve),
    );
  const { React, ReactDOM, dash_cytoscape } = window;
  const component = React.createElement(dash_cytoscape.Cytoscape, OPTIONS);
  ReactDOM.flushSync(() => ReactDOM.createRoot(root).render(component));
  const cy = /** @type {cytoscape.Core} */ (mountedInstance());
  cy.off("add remove dragfree viewport resize tap tapstart mouseover mouseout"); // or React would hear of each
  return cy;
}

/** dash-cytoscape leaves its instance on the window, once React has mounted it. */
export function mountedInstance() {
  return /** @type {{cy?: cytoscape.Core}} */ (window).cy;
}

/**
 * dash-cytoscape's bundle does not export the library, so a second instance is made from the first.
 * @param {cytoscape.Core} cy
 * @param {cytoscape.CytoscapeOptions} options
 */
export function createSibling(cy, options) {
  const Core = /** @type {new (options: cytoscape.CytoscapeOptions) => cytoscape.Core} */ (cy.constructor);
  return new Core(options);
}

/**
 * Cytoscape keeps bitmaps of the whole graph and of each element. They blur borders, and every frame of an
 * animation makes them anew. It has no option against that, so this replaces its renderer's method.
 * @param {cytoscape.Core} cy
 */
export function disableTextureCache(cy) {
  const renderer = /** @type {cytoscape.Core & {renderer(): Renderer}} */ (cy).renderer();
  renderer.drawLayeredElements = (context, elements, _, seen) => {
    for (const element of elements) {
      const { x1, x2, y1, y2 } = element.boundingBox();
      if (x2 > seen.x1 && x1 < seen.x2 && y2 > seen.y1 && y1 < seen.y2)
        renderer.drawElement(context, element);
    }
  };
}

/**
 * The setters style an element anew. `data()` and `scratch()` give its own objects, so this does not.
 * @param {cytoscape.SingularElementArgument} element
 * @param {{data?: object, scratch?: object}} changes
 */
export function setWithoutRestyling(element, { data, scratch }) {
  Object.assign(element.data(), data);
  Object.assign(element.scratch(), scratch);
}
