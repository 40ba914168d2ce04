// What clicks do. An element says so itself, in attributes that app/panels/base.py writes.

import { fit, zoom } from "../canvas/camera.js";
import { currentScene } from "../canvas/canvas.js";
import { selectChange } from "../canvas/picking.js";
import { setProps } from "../lib/dash.js";
import { closest, onSubmit } from "../lib/dom.js";
import { hideToast, showToast } from "../lib/toast.js";
import { addCommands, commands } from "../state/hooks.js";
import {
  cancel,
  chooseOptionFile,
  openFirst,
  openSample,
  recompile,
  save,
  saveText,
  swap,
} from "../state/models.js";
import { update, view } from "../state/view.js";
import { savePicture } from "./pictures.js";
import { moveRewrite, moveStep, pause, togglePlay } from "./stepping.js";

addCommands({
  cancel,
  chooseOptionFile,
  fit,
  moveRewrite: byHand(moveRewrite),
  moveStep: byHand(moveStep),
  openFirst,
  openSample,
  recompile,
  save,
  savePicture,
  saveText,
  swap,
  togglePlay,
  zoom,
  showSection: (title) => document.querySelector(`#inspector [data-section="${title}"]`)?.scrollIntoView(),
  showDialog: (id) => setProps(id, { opened: true }),
  toggleTheme: () => update({ theme: view.theme === "dark" ? "light" : "dark" }),
  selectChange(by) {
    if (currentScene()?.changes.length) selectChange(by);
    else showToast("Nothing in view has changed in this step.");
  },
  deselect() {
    hideToast();
    update({ node: "" });
  },
  copyLink: () => copy(location.href, "The link is copied.", "Copy the link from the address bar."),
  copyText: (text) => copy(text, "Copied.", "Select the text, and copy it."),
});

/** @param {string} text @param {string} done @param {string} otherwise */
async function copy(text, done, otherwise) {
  try {
    await navigator.clipboard.writeText(text);
    showToast(done);
  } catch {
    showToast(`The browser keeps the clipboard to itself. ${otherwise}`, "error");
  }
}

export function listenToClicks() {
  addEventListener("click", onClick, { capture: true });
  onSubmit("shapes-form", async (sizes) => {
    if (await recompile({ sizes })) setProps("shapes-dialog", { opened: false });
  });
  onSubmit("atc-form", async ({ atc }) => {
    if (!(await recompile({ atc }))) return;
    setProps("atc-dialog", { opened: false });
    update({ tab: "problems" });
  });
}

/** @param {MouseEvent} event */
function onClick(event) {
  const { view: json, command, argument } = closest(event, "[data-view], [data-command]")?.dataset ?? {};
  if (json) {
    /** @type {ViewChanges} */
    const changes = JSON.parse(json);
    if ("step" in changes) pause();
    update(changes);
  }
  if (command) commands[command](JSON.parse(argument ?? "null"));
}

/**
 * Moving by hand ends the playback.
 * @param {(by: number) => void} move
 */
function byHand(move) {
  return (/** @type {number} */ by) => {
    pause();
    move(by);
  };
}
