// The view: all that this tab is looking at, in one place (app/session/view.py reads it).

import { query } from "../lib/dom.js";
import { nameThisTab, readStorage, writeStorage } from "../lib/storage.js";
import { readAddress, writeAddress } from "./address.js";
import { addField, fields, shareChoices } from "./hooks.js";
import { withChanges } from "./view_changes.js";

const THEME_KEY = "mantine-color-scheme-value"; // Mantine's widgets read it too
const DRAWER_KEY = "passlens-drawer";

/** @type {PageStart} */
export const start = JSON.parse(query("#start").textContent);

addField("step", ""); // `setStatus` replaces one that the model lacks
addField("rewrite", 0, { ofModel: true });
addField("node", "", { ofModel: true });
addField("tab", ""); // with none, the drawer is closed
addField("colour", "family");
addField("model", "");
addField("opened", [], { ofModel: true, minor: true });
addField("closed", [], { ofModel: true, minor: true });
addField("inside", "", { ofModel: true });
addField("focus", 0, { ofModel: true });
addField("since", "", { ofModel: true });
addField("split", false, { ofModel: true });
// The permalink: the model's name and version, and the changed options (app/session/permalinks.py).
addField("source", "", { minor: true });
addField("options", "", { minor: true });
addField("version", "", { minor: true });
shareChoices("changes", "rule", "timeline", "memory", "precision", "against");

const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";

/** It is frozen, and `update` replaces it. So a function may keep one, to see later what has changed. */
export let view = /** @type {Readonly<View>} */ (
  Object.freeze({
    ...readAddress(location.search),
    theme: readStorage("localStorage", THEME_KEY) ?? systemTheme,
    query: "",
    client: nameThisTab(),
    server: start.server,
  })
);

/** @type {((changes: ViewChanges) => unknown)[]} */
const watchers = [];
let isTabChosen = false;
let defaultTab = "";

/** @param {(changes: ViewChanges) => unknown} watcher */
export function watch(watcher) {
  watchers.push(watcher);
}

/**
 * The one way to change the view. It writes the address, and tells every watcher.
 * @param {ViewChanges} [changes]
 * @param {HistoryEntry} [entry]
 */
export function update(changes = {}, entry = "auto") {
  if (changes.theme) writeStorage("localStorage", THEME_KEY, changes.theme);
  if ("tab" in changes) isTabChosen = Boolean(changes.tab);
  view = Object.freeze({ ...withChanges(view, changes), ...(!isTabChosen && { tab: defaultTab }) });
  Object.assign(document.documentElement.dataset, { theme: view.theme, mantineColorScheme: view.theme });
  writeAddress({ ...view, tab: isTabChosen ? view.tab : "" }, entry);
  for (const watcher of watchers) watcher(changes);
}

/**
 * From the next `update` on, a tab shows by itself if it has news, or if the reader keeps the drawer open.
 * @param {boolean} hasErrors
 */
export function setDefaultTab(hasErrors) {
  const choice = readStorage("localStorage", DRAWER_KEY);
  defaultTab = choice === "closed" ? "" : hasErrors ? "problems" : choice ? "changes" : "";
}

/**
 * The reader's own choice, which holds for other models and visits too.
 * @param {string} tab
 */
export function chooseTab(tab) {
  writeStorage("localStorage", DRAWER_KEY, tab ? "open" : "closed");
  defaultTab = tab && (defaultTab || "changes");
  update({ tab });
}

/**
 * The changes that leave nothing of one model in the view of another.
 * @returns {ViewChanges}
 */
export function freshView() {
  const ofModel = [...fields].filter(([, field]) => field.ofModel);
  return { step: "", ...Object.fromEntries(ofModel.map(([name, { initial }]) => [name, initial])) };
}
