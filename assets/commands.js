// What clicks do. An element says so itself, in attributes that app/panels/base.py writes.

import { hush, tell } from "./api.js";
import { fit, zoom } from "./camera.js";
import { currentScene } from "./canvas.js";
import { onSubmit } from "./dom.js";
import { toggleDrawer } from "./drawer.js";
import { addCommands, commands } from "./hooks.js";
import { cancel, chooseOptionFile, openFirst, openSample, recompile, save, saveText } from "./models.js";
import { setProps } from "./panels.js";
import { selectChange } from "./picking.js";
import { placeCommands } from "./places.js";
import { moveRewrite, moveStep, pause, togglePlay } from "./stepping.js";
import { update, view } from "./view.js";

addCommands({
  cancel,
  chooseOptionFile,
  fit,
  moveRewrite,
  moveStep,
  openFirst,
  openSample,
  recompile,
  save,
  saveText,
  toggleDrawer,
  togglePlay,
  zoom,
  showSection: (title) => document.querySelector(`#inspector [data-section="${title}"]`)?.scrollIntoView(),
  showDialog: (id) => setProps(id, { opened: true }),
  toggleTheme: () => update({ theme: view.theme === "dark" ? "light" : "dark" }),
  selectChange(by) {
    if (currentScene()?.changes.length) selectChange(by);
    else tell("Nothing in view has changed in this step.");
  },
  deselect() {
    hush();
    update({ node: "" });
  },
  async copyLink() {
    try {
      await navigator.clipboard.writeText(location.href);
      tell("The link is copied.");
    } catch {
      tell("The browser keeps the clipboard to itself. Copy the link from the address bar.", "error");
    }
  },
});

export function listenToClicks() {
  addCommands(placeCommands);
  addEventListener(
    "click",
    (event) => {
      const {
        view: changes,
        command,
        argument,
      } = event.target.closest("[data-view], [data-command]")?.dataset ?? {};
      if (changes?.includes('"step"') || command?.startsWith("move")) pause();
      if (changes) update(JSON.parse(changes));
      if (command) commands[command](JSON.parse(argument));
    },
    { capture: true },
  );
  onSubmit("shapes-form", async (shapes) => {
    if (await recompile({ input_shape: shapes })) setProps("shapes-dialog", { opened: false });
  });
}
