// The commands of the Triage tab (app/panels/triage/jobs.py).

import { request, showError } from "../lib/api.js";
import { saveAs } from "../lib/files.js";
import { askOnSubmit, followJobs, whileShowing } from "../shell/jobs.js";
import { addCommands, onStart } from "../state/hooks.js";
import { fileName } from "../state/models.js";
import { view } from "../state/view.js";

/** @type {{model: string, job: string} | null} The file that is saved as soon as it is ready. */
let awaited = null;
/** @type {Record<string, string>} The names of the files that are ready, by the job that made each. */
let ready = {};

onStart(() => {
  const ask = followJobs("triage", whileShowing("triage"), ({ files = {} }) => {
    ready = files;
    if (awaited?.model === view.model && awaited.job in ready) saveFile(awaited.job);
  });
  /** @param {string} action The job's name, and perhaps a variant, as in "reduce-random". */
  function makeFile(action) {
    awaited = { model: view.model, job: action.split("-")[0] };
    ask(action);
  }
  addCommands({ makeFile, saveFile });
  askOnSubmit("triage-form", ask, "start");
});

/** @param {string} job */
function saveFile(job) {
  const name = fileName(ready[job]);
  awaited = null;
  request("triage/file", { view, job }).then((file) => saveAs(name, file), showError);
}
