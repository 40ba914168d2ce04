// Opening another model, compiling this one again, and saving it.

import { hush, pick, report, request, send, tell } from "./api.js";
import { make } from "./dom.js";
import { addOpener } from "./hooks.js";
import { adopt, freshView, setStatus, status, view } from "./view.js";

let queue = Promise.resolve();

addOpener(".toml", (file) => openOptionFile(file, "device"));

// All that leads to another compilation waits its turn, and so builds on the change before. Otherwise a tick
// during an upload would lose the file, or the upload the tick.
export function inTurn(change) {
  const done = queue.then(change);
  queue = done.catch(() => {});
  return done;
}

export function recompile(changes) {
  return inTurn(async () => {
    adopt(await request("recompile", { view, changes }), { rewrite: 0 });
    hush();
    return true;
  }).catch(report);
}

export function cancel() {
  const { model } = view;
  // If other tabs want the compilation to go on, this one is given a copy that ends here.
  const stop = (answer) => model === view.model && (answer.model === model ? setStatus : adopt)(answer);
  request("cancel", { view }).then(stop, report);
}

export function openSample(name) {
  inTurn(() => request(`sample?model=${encodeURIComponent(view.model)}`, { name }).then(begin)).catch(report);
}

export function openFirst() {
  inTurn(() => request("status", {}).then(begin)).catch(report);
}

export function chooseOptionFile(setting) {
  pick("", (file) => openOptionFile(file, setting));
}

function openOptionFile(file, setting) {
  return inTurn(async () => {
    const query = { model: view.model, reader: view.reader, setting };
    adopt(await send(file, "option-file", query), { rewrite: 0 });
  });
}

export async function save(format) {
  const name = fileName({ text: `${view.step}.txt`, onnx: `${view.step}.onnx`, report: "html" }[format]);
  tell(`Writing ${name}…`, "working");
  const file = await request("export", { view, format }).catch(report);
  if (!file) return;
  if (file.waiting) return tell("That has not been compiled yet.", "error");
  saveAs(name, file);
  hush();
}

export function saveText({ ending, text }) {
  saveAs(fileName(ending), new Blob([text], { type: "text/plain" }));
}

// What is saved is called after the model.
export function fileName(ending) {
  return `${status.name.replace(/\.onnx(txt)?$/i, "")}.${ending}`;
}

export function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Turns to another model.
export function begin(newStatus) {
  hush();
  adopt(newStatus, freshView());
}
