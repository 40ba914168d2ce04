// Opening another model, compiling this one again, and saving it.

import { request, sendFile, showError } from "../lib/api.js";
import { pickFiles, saveAs } from "../lib/files.js";
import { hideToast, showToast } from "../lib/toast.js";
import { addOpener } from "./hooks.js";
import { setStatus, status, switchCompilation } from "./status.js";
import { freshView, view } from "./view.js";

/** @type {Promise<unknown>} */
let queue = Promise.resolve();

addOpener(".toml", (file) => openOptionFile(file, "device"));

/**
 * All that leads to another compilation waits its turn, and so builds on the change before. Otherwise a
 * setting that is changed during an upload would lose the file, or the upload the setting.
 * @template T
 * @param {() => T | Promise<T>} change
 */
export function queueChange(change) {
  const done = queue.then(change);
  queue = done.catch(() => {});
  return done;
}

/** @param {Record<string, unknown>} changes */
export function recompile(changes) {
  return queueChange(async () => {
    switchCompilation(await request("recompile", { view, changes }));
    return true;
  }).catch(showError);
}

export function swap() {
  queueChange(() => request("swap", { view }).then(showModel)).catch(showError);
}

export function cancel() {
  const { model } = view;
  /**
   * If other tabs want the compilation to go on, this one is given a copy that ends here.
   * @param {Status} answer
   */
  const stop = (answer) =>
    model === view.model && (answer.model === model ? setStatus : switchCompilation)(answer);
  request("cancel", { view }).then(stop, showError);
}

/** @param {string} name */
export function openSample(name) {
  queueChange(() => request("sample", { name }, { model: view.model }).then(showModel)).catch(showError);
}

export function openFirst() {
  queueChange(() => request("status", {}).then(showModel)).catch(showError);
}

/** @param {string} setting */
export function chooseOptionFile(setting) {
  pickFiles("", (file) => openOptionFile(file, setting));
}

/** @param {File} file @param {string} setting */
function openOptionFile(file, setting) {
  return queueChange(async () => {
    const parameters = { model: view.model, client: view.client, setting };
    switchCompilation(await sendFile("option-file", parameters, file));
  });
}

/** @param {"text" | "onnx" | "report"} format */
export async function save(format) {
  const name = fileName({ text: `${view.step}.txt`, onnx: `${view.step}.onnx`, report: "html" }[format]);
  showToast(`Writing ${name}…`, "working");
  const file = await request("export", { view, format }).catch(showError);
  if (!file) return;
  if (!(file instanceof Blob)) return showToast("That has not been compiled yet.", "error");
  saveAs(name, file);
  hideToast();
}

/** @param {{ending: string, text: string}} file */
export function saveText({ ending, text }) {
  saveAs(fileName(ending), new Blob([text], { type: "text/plain" }));
}

/**
 * What is saved is called after the model.
 * @param {string} ending
 */
export function fileName(ending) {
  const name = status.name.replace(/^.* → /, ""); // a pair goes by its second file
  return `${name.replace(/\.onnx(txt)?$/i, "")}.${ending}`;
}

/**
 * Turns to another model.
 * @param {Status} newStatus
 */
export function showModel(newStatus) {
  hideToast();
  switchCompilation(newStatus, freshView());
}
