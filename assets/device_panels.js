// The commands of the Timeline and Compare tabs: saving and opening profiles, and running a comparison.

import { pick, report, request, send } from "./api.js";
import { addCommands, addOpener, onStart } from "./hooks.js";
import { followJobs } from "./jobs.js";
import { tendFigures } from "./device_figures.js";
import { fileName, saveAs } from "./models.js";
import { update, view } from "./view.js";

const ENDINGS = { trace: "trace.json", summary: "op_summary.csv" };

onStart(() => {
  addCommands({ saveProfile: (kind) => saveProfile(kind).catch(report), chooseMeasured });
  addOpener(".csv", openMeasured);
  followJobs("compare", () => (view.tab === "compare" ? `${view.model} ${view.choices.against}` : ""));
  tendFigures();
});

async function saveProfile(kind) {
  saveAs(fileName(ENDINGS[kind]), await request(`timeline/${kind}`, { view }));
}

function chooseMeasured() {
  pick(".csv,.tsv,.txt", openMeasured);
}

async function openMeasured(file) {
  const { key } = await send(file, "timeline/measured", { model: view.model });
  update({ tab: "timeline", choices: { measured: key, timeline: "Lanes" } });
}
