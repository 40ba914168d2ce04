// The start screen, the lesson pane, the editor, the layout explorer and `--watch`.

import "./editor.js";
import "./explorer.js";
import "./lesson.js";
import "./reloading.js";
import "./start_screen.js";
