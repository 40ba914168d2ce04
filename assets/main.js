// Starts the page, and offers Dash's callbacks the few functions that they call.

// Each feature adds its own commands and keys, through state/hooks.js.
import "./features/split_view.js";
import "./features/editor/editor.js";
import "./features/layout_explorer/explorer.js";
import "./features/lessons/lesson.js";
import "./features/lessons/reloading.js";
import "./features/lessons/start_screen.js";
import "./features/advisor.js";
import "./features/memory.js";
import "./features/timeline.js";
import "./features/compare.js";
import "./features/figures.js";
import "./features/int8.js";
import "./features/precision.js";
import "./features/triage.js";

import { onScene, startCanvas } from "./canvas/canvas.js";
import { mountInstance } from "./canvas/cytoscape_internals.js";
import { startPicking } from "./canvas/picking.js";
import { showError } from "./lib/api.js";
import { startDash } from "./lib/dash.js";
import { query } from "./lib/dom.js";
import { listenToClicks } from "./shell/commands.js";
import { listenToDrawer } from "./shell/drawer.js";
import { listenToKeys } from "./shell/keys.js";
import { listenToFiles } from "./shell/opening.js";
import { startPanels } from "./shell/panels.js";
import { listenToSearch } from "./shell/search.js";
import { followPoint, followRow, isSelected, startTables } from "./shell/table_selection.js";
import { DiffLine } from "./shell/tables.js";
import { runStarters } from "./state/hooks.js";
import { startView } from "./state/startup.js";
import { isCompiled } from "./state/status.js";
import { update, view, watch } from "./state/view.js";

startView();
listenToKeys();
listenToClicks();
listenToFiles();
listenToSearch();
listenToDrawer();

const PATIENCE_MS = 2500; // for the first graph, before the panels come to say what is keeping it

/** The first graph is drawn before Dash is even asked for. */
async function start() {
  const cy = await mountInstance(query("#canvas-root"));
  startCanvas(cy);
  startPicking(cy);
  await new Promise((resolve) => {
    onScene(() => requestAnimationFrame(() => setTimeout(resolve)));
    setTimeout(resolve, isCompiled() && !view.lesson ? PATIENCE_MS : 0);
  });
  startPanels(await dashWiring());
  startTables();
  runStarters();
  document.body.classList.add("started");
}

/** @returns {Promise<DashWiring>} */
function dashWiring() {
  return startDash().catch(async (error) => {
    showError(error);
    await new Promise((resolve) => addEventListener("reconnected", resolve, { once: true }));
    return dashWiring();
  });
}

window.passlens = {
  get view() {
    return view;
  },
  update,
  watch,
};
window.dash_clientside = { ...window.dash_clientside, passlens: { followPoint } };
window.dashAgGridFunctions = { ...window.dashAgGridFunctions, followRow, isSelected };
window.dashAgGridComponentFunctions = { ...window.dashAgGridComponentFunctions, DiffLine };
start();
