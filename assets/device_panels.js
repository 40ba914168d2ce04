// The commands of the Timeline and Compare tabs: saving and opening profiles, and running a comparison.

import { pickAndSend, report, request, send } from "./api.js";
import { commands } from "./commands.js";
import { tendFigures } from "./device_figures.js";
import { fileName, saveAs } from "./models.js";
import { update, view, watch } from "./view.js";

const POLL_MS = 250;
const ENDINGS = { trace: "trace.json", summary: "op_summary.csv" };

let followed, poll;

export function startDevicePanels() {
  Object.assign(commands, {
    saveProfile: (kind) => saveProfile(kind).catch(report),
    chooseMeasured,
    compare: (action) => request(`compare/${action}`, { view }).then(showProgress, report),
  });
  addEventListener("drop", dropMeasured, { capture: true });
  watch(followComparison);
  tendFigures();
}

async function saveProfile(kind) {
  saveAs(fileName(ENDINGS[kind]), await request(`timeline/${kind}`, { view }));
}

function chooseMeasured() {
  pickAndSend(".csv,.tsv,.txt", "timeline/measured", { model: view.model }, showMeasured);
}

// Any other file is taken for a model.
function dropMeasured(event) {
  const { files } = event.dataTransfer;
  if (files.length !== 1 || !/\.csv$/i.test(files[0].name)) return;
  event.preventDefault();
  event.stopPropagation();
  document.body.classList.remove("dropping");
  send(files[0], "timeline/measured", { model: view.model }).then(showMeasured).catch(report);
}

function showMeasured({ key }) {
  update({ tab: "timeline", choices: { measured: key, timeline: "Lanes" } });
}

// The comparison in view may have been started earlier, or from another browser tab.
function followComparison() {
  const wanted = view.tab === "compare" ? `${view.model} ${view.choices.against}` : "";
  if (wanted === followed) return;
  followed = wanted;
  clearTimeout(poll);
  if (wanted && view.choices.against) askProgress();
}

function askProgress() {
  const asked = followed;
  request("compare/progress", { view }).then((answer) => asked === followed && showProgress(answer), report);
}

// The panel is drawn again for each stage. In between, only its bar moves.
function showProgress({ stage, fraction, running }) {
  const bar = document.querySelector("#compare progress");
  if (bar) bar.value = fraction;
  if (stage !== view.choices.stage) update({ choices: { stage } });
  clearTimeout(poll);
  if (running) poll = setTimeout(askProgress, POLL_MS);
}
