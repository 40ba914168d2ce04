// The commands of the Timeline tab (app/panels/timeline/files.py): saving and opening profiles.

import { request, sendFile, showError } from "../lib/api.js";
import { pickFiles, saveAs } from "../lib/files.js";
import { FUSION_RESULT } from "../shell/file_kinds.js";
import { followJobs } from "../shell/jobs.js";
import { addCommands, addOpener, onStart } from "../state/hooks.js";
import { fileName } from "../state/models.js";
import { status } from "../state/status.js";
import { update, view } from "../state/view.js";

const ENDINGS = { trace: "trace.json", summary: "op_summary.csv" };
const SHOWS_PROFILE = { tab: "timeline", colour: "measured" };

addCommands({
  saveProfile: (kind) => saveProfile(kind).catch(showError),
  chooseMeasured: () => pickFiles(".csv,.tsv,.txt", openMeasured),
  chooseFusions: () => pickFiles(".json", openFusions),
});
addOpener(".csv", openMeasured);
addOpener(FUSION_RESULT, openFusions);
// Whoever names a profile on the command line has come to see it.
onStart(() => status.hasProfile && !view.tab && view.colour === "family" && update(SHOWS_PROFILE));

/** @param {keyof typeof ENDINGS} kind */
async function saveProfile(kind) {
  saveAs(fileName(ENDINGS[kind]), await request(`timeline/${kind}`, { view }));
}

/** @param {File} file */
async function openMeasured(file) {
  const { key } = await sendFile("timeline/measured", { model: view.model }, file);
  update({ ...SHOWS_PROFILE, choices: { measured: key, timeline: "Lanes" } });
}

/** @param {File} file */
async function openFusions(file) {
  const { key } = await sendFile("timeline/fusions", { model: view.model }, file);
  update({ choices: { fusions: key } });
}

// The Tokens view (app/panels/timeline/tokens.py) simulates other lengths once it is shown.
onStart(() =>
  followJobs("timeline", () => {
    const isShown = view.tab === "timeline" && view.choices.timeline === "Tokens";
    return isShown ? JSON.stringify([view.model, status.compiling]) : "";
  }),
);
