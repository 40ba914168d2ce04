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

import { startCanvas } from "./canvas/canvas.js";
import { mountedInstance } from "./canvas/cytoscape_internals.js";
import { startPicking } from "./canvas/picking.js";
import { listenToClicks } from "./shell/commands.js";
import { listenToDrawer } from "./shell/drawer.js";
import { listenToKeys } from "./shell/keys.js";
import { listenToFiles } from "./shell/opening.js";
import { startPanels } from "./shell/panels.js";
import { listenToSearch } from "./shell/search.js";
import { followPoint, followRow, isSelected, startTables } from "./shell/table_selection.js";
import { DiffLine } from "./shell/tables.js";
import { starters } from "./state/hooks.js";
import { startView } from "./state/startup.js";
import { update, view, watch } from "./state/view.js";

startView();
listenToKeys();
listenToClicks();
listenToFiles();
listenToSearch();
listenToDrawer();

/** Dash may put the shell and its canvas on the page before this script runs, or after. */
function startWhenMounted() {
  const cy = mountedInstance();
  if (!cy) return void setTimeout(startWhenMounted, 10);
  startCanvas(cy);
  startPicking(cy);
  startPanels();
  startTables();
  for (const action of starters) action();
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
startWhenMounted();
