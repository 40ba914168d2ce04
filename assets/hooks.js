// How a feature's script adds commands, keys, fields of the view and kinds of file. It imports nothing, so any
// script may import it, and call these at its top level.

export const commands = {};
export const keys = new Map();
export const keyHelp = [];
export const fields = new Map();
export const sharedChoices = new Set();
export const openers = new Map();
export const starters = [];

// Python's `does("name", argument)` makes a click run one.
export function addCommands(named) {
  Object.assign(commands, named);
}

// `actions` is by `event.key`, with letters in lower case. The help sheet lists them under `group`.
// Keys that are `onCanvas` wait for the graph, and yield to a menu that is open.
export function addKeys(actions, help, { group = "Others", onCanvas = false } = {}) {
  for (const [key, action] of Object.entries(actions)) {
    if (keys.has(key)) console.error(`The key ${key} has two meanings.`);
    keys.set(key, { action, onCanvas });
  }
  if (help) keyHelp.push({ names: Object.keys(actions), help, group });
}

// A string, whole number, boolean or list of strings, which the address holds unless it is `initial`.
// Panels can follow it by name, and read it with `page.view.get(name, initial)`.
// One that is `ofModel` is reset when another model is opened. A `minor` one makes no entry in the history.
export function addField(name, initial, { ofModel = false, minor = false } = {}) {
  fields.set(name, { initial, ofModel, minor });
}

// Puts these of the panels' `choices` into the address.
export function shareChoices(...names) {
  for (const name of names) sharedChoices.add(name);
}

// A file with this ending that is opened or dropped is for the model in view, and goes to `open`.
export function addOpener(ending, open) {
  openers.set(ending, open);
}

// Runs once the shell and the canvas are on the page.
export function onStart(action) {
  starters.push(action);
}
