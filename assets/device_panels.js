// The commands of the Timeline and Compare tabs: saving and opening profiles, and running a comparison.

import { pickAndSend, report, request, send } from "./api.js";
import { addCommands } from "./hooks.js";
import { followJobs } from "./jobs.js";
import { tendFigures } from "./device_figures.js";
import { fileName, saveAs } from "./models.js";
import { update, view } from "./view.js";

const ENDINGS = { trace: "trace.json", summary: "op_summary.csv" };

export function startDevicePanels() {
  addCommands({ saveProfile: (kind) => saveProfile(kind).catch(report), chooseMeasured });
  addEventListener("drop", dropMeasured, { capture: true });
  followJobs("compare", () => (view.tab === "compare" ? `${view.model} ${view.choices.against}` : ""));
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
