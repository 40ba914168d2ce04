// The commands of the Precision tab, and following its work (app/panels/precision_routes.py).

import { report, request } from "./api.js";
import { commands } from "./commands.js";
import { fileName, saveAs } from "./models.js";
import { status, update, view, watch } from "./view.js";

const POLL_MS = 250;

let followed, poll;
let latest = 0;

export function startPrecision() {
  Object.assign(commands, {
    precision: (action) => ask(action),
    saveKeepDtype: (text) => saveAs(fileName("keep_dtype.txt"), new Blob([text], { type: "text/plain" })),
  });
  addEventListener("submit", (event) => {
    if (event.target.id !== "keep-form") return;
    event.preventDefault();
    update({ choices: { tolerance: new FormData(event.target).get("tolerance") } });
    ask("search");
  });
  watch(follow);
  follow();
}

// The server runs the selected node alone when that view is showing, so it is told of each move.
function follow() {
  const isWanted = view.tab === "precision" || view.colour === "error";
  const { model, tab, step, node, choices } = view;
  const wanted = isWanted ? JSON.stringify([model, tab, step, node, choices.precision, status.compiling]) : "";
  if (wanted === followed) return;
  followed = wanted;
  clearTimeout(poll);
  latest += 1;
  if (wanted) ask("follow");
}

function ask(action) {
  const number = ++latest;
  request(`precision/${action}`, { view }).then((answer) => number === latest && show(answer), report);
}

// The panel is drawn again for each new result. In between, only its bars move.
function show({ measured, worked, jobs, running }) {
  for (const [job, { share, doing }] of Object.entries(jobs)) {
    for (const bar of document.querySelectorAll(`#precision progress[data-job="${job}"]`)) {
      bar.value = share;
      bar.nextElementSibling.dataset.doing = doing;
    }
  }
  if (measured !== view.choices.errors || worked !== view.choices.worked)
    update({ choices: { errors: measured, worked } });
  clearTimeout(poll);
  if (running) poll = setTimeout(ask, POLL_MS, "follow");
}
