// The commands of the verdict's line and of the Triage tab (app/panels/triage/jobs.py).

import { request, showError } from "../lib/api.js";
import { saveAs } from "../lib/files.js";
import { askOnSubmit, followJobs } from "../shell/jobs.js";
import { addCommands, onStart } from "../state/hooks.js";
import { fileName, recompile } from "../state/models.js";
import { status } from "../state/status.js";
import { update, view } from "../state/view.js";

/** @type {{model: string, job: string} | null} The file that is saved as soon as it is ready. */
let awaited = null;
/** @type {Record<string, string>} The names of the files that are ready, by the job that made each. */
let ready = {};
/** @type {(action: string) => void} */
let ask = (action) => onStart(() => ask(action));

addCommands({ makeFile, saveFile, startTriage, triageWith });
addCommands({ saveText: ({ name, text }) => saveAs(name, new Blob([text])) });

onStart(() => {
  ask = followJobs("triage", wanted, ({ files = {} }) => {
    ready = files;
    if (awaited?.model === view.model && awaited.job in ready) saveFile(awaited.job);
  });
  askOnSubmit("triage-form", ask, "start");
});

/** The verdict is always in view. What is measured after it waits for the tab. */
function wanted() {
  return status.model === view.model ? JSON.stringify([view.model, view.tab === "triage"]) : "";
}

function startTriage() {
  update({ tab: "triage" });
  ask("start");
}

/** @param {Record<string, unknown>} changes */
async function triageWith(changes) {
  if (await recompile(changes)) ask("start");
}

/** @param {string} action The job's name, and perhaps a variant, as in "reduce-random". */
function makeFile(action) {
  awaited = { model: view.model, job: action.split("-")[0] };
  update({ tab: "triage" }); // which says how it went
  ask(action);
}

/** @param {string} job */
function saveFile(job) {
  const name = fileName(ready[job]);
  awaited = null;
  request("triage/file", { view, job }).then((file) => saveAs(name, file), showError);
}
