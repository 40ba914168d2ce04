// Starts the page, and offers Dash's callbacks the few functions that they call.

// Each feature adds its own commands and keys, through hooks.js.
import "./beside.js";
import "./editor.js";
import "./explorer.js";
import "./lesson.js";
import "./reloading.js";
import "./start_screen.js";
import "./advisor.js";
import "./arena.js";
import "./device_panels.js";
import "./int8.js";
import "./precision.js";
import "./triage.js";

import { startCanvas } from "./canvas.js";
import { listenToClicks } from "./commands.js";
import { listenToDrawer } from "./drawer.js";
import { listenToKeys } from "./keys.js";
import { listenToFiles } from "./opening.js";
import { followPoint, followRow, isSelected, startPanels } from "./panels.js";
import { startPicking } from "./picking.js";
import { listenToSearch } from "./search.js";
import { startView, update, view, watch } from "./view.js";

startView();
listenToKeys();
listenToClicks();
listenToFiles();
listenToSearch();
listenToDrawer();

// Dash may put the shell and its canvas on the page before this script runs, or after.
function begin() {
  if (!window.cy) return void setTimeout(begin, 10);
  startCanvas(window.cy);
  startPicking(window.cy);
  startPanels();
}

window.passlens = { view, update, watch };
window.dash_clientside = { ...window.dash_clientside, passlens: { followPoint } };
window.dashAgGridFunctions = { ...window.dashAgGridFunctions, followRow, isSelected };
begin();
