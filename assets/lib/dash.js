// Starts Dash, which the first graph does not wait for, and sets the properties of its components.

import { request } from "./api.js";
import { make, query, queryAll } from "./dom.js";

const LOADED_ALREADY = /\/deps\/(react|prop-types)|react-shim/; // see app/server/front.py
const TABLES = /dash_ag_grid/;

/** @type {[string, object][] | null} What was set before Dash had started. */
let early = [];
let onMount = () => {};
/** @type {HTMLScriptElement[]} */
let tableScripts = [];
/** @type {Promise<unknown> | undefined} */
let tables;

/** @param {string} id @param {object} props */
export function setProps(id, props) {
  if (early) early.push([id, props]);
  else window.dash_clientside.set_props(id, props);
}

export function hasDashStarted() {
  return early === null;
}

/** Resolves once its components are on the page. */
export async function startDash() {
  const { html, ...wiring } = await request("dash", {});
  const scripts = /** @type {HTMLScriptElement[]} */ (
    queryAll("script", new DOMParser().parseFromString(html, "text/html"))
  ).filter(({ src }) => !LOADED_ALREADY.test(src));
  const mounted = new Promise((resolve) => {
    onMount = () => setTimeout(resolve);
  });
  window.passlensComponents = { Portal };
  tableScripts = scripts.filter(({ src }) => TABLES.test(src));
  await run(scripts.filter(({ src }) => src && !TABLES.test(src)));
  run(scripts.filter(({ src }) => !src));
  await mounted;
  const waiting = early ?? [];
  early = null;
  for (const [id, props] of waiting) setProps(id, props);
  return wiring;
}

/** AG Grid is as large as all else together, and only a tab can have a table. Dash loads Plotly likewise. */
export function loadTables() {
  tables ??= run(tableScripts);
  return tables;
}

/**
 * Scripts that were parsed as text never run, so these are copies.
 * @param {HTMLScriptElement[]} scripts
 */
function run(scripts) {
  /** @param {HTMLScriptElement} script */
  const runOne = ({ id, type, src, text }) =>
    new Promise((onload, onerror) =>
      document.body.append(
        make("script", { id, type, text, async: false, onload, onerror, ...(src && { src }) }),
      ),
    );
  return Promise.all(scripts.map(runOne));
}

/** @param {{id: string, children: unknown}} props */
function Portal({ id, children }) {
  const isLoading = window.dash_component_api.useDashContext().useLoading();
  const element = query(`#${id}`);
  window.React.useEffect(() => {
    element.dataset.dashIsLoading = String(isLoading);
    onMount();
  }, [isLoading]);
  return window.ReactDOM.createPortal(children, element);
}
