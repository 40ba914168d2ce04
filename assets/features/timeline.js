// The commands of the Timeline tab (app/panels/timeline/files.py): saving and opening profiles.

import { request, sendFile, showError } from "../lib/api.js";
import { pickFiles, saveAs } from "../lib/files.js";
import { addCommands, addOpener } from "../state/hooks.js";
import { fileName } from "../state/models.js";
import { update, view } from "../state/view.js";

const ENDINGS = { trace: "trace.json", summary: "op_summary.csv" };

addCommands({
  saveProfile: (kind) => saveProfile(kind).catch(showError),
  chooseMeasured: () => pickFiles(".csv,.tsv,.txt", openMeasured),
});
addOpener(".csv", openMeasured);

/** @param {keyof typeof ENDINGS} kind */
async function saveProfile(kind) {
  saveAs(fileName(ENDINGS[kind]), await request(`timeline/${kind}`, { view }));
}

/** @param {File} file */
async function openMeasured(file) {
  const { key } = await sendFile("timeline/measured", { model: view.model }, file);
  update({ tab: "timeline", choices: { measured: key, timeline: "Lanes" } });
}
