// How a feature's script adds commands, keys, fields of the view and kinds of file. It imports nothing, so
// any script may import it, and call these at its top level.

/** @type {Record<string, Command>} */
export const commands = {};
/** @type {Map<string, {action: () => unknown, onCanvas: boolean}>} */
export const keys = new Map();
/** @type {{names: string[], help: string, group: string}[]} */
export const keyHelp = [];
/** @type {Map<keyof View, {initial: FieldValue, ofModel: boolean, minor: boolean}>} */
export const fields = new Map();
/** @type {Set<string>} */
export const sharedChoices = new Set();
/** @type {Map<string, (file: File) => Promise<unknown>>} */
export const openers = new Map();
/** @type {(() => void)[] | null} */
let starters = [];

/**
 * Python's `does("name", argument)` makes a click run one.
 * @param {Record<string, Command>} added
 */
export function addCommands(added) {
  Object.assign(commands, added);
}

/**
 * `actions` is by `event.key`, with letters in lower case. The help sheet lists them under `group`.
 * Keys that are `onCanvas` wait for the graph, and yield to a menu that is open.
 * @param {Record<string, () => unknown>} actions
 * @param {string} help
 */
export function addKeys(actions, help, { group = "Others", onCanvas = false } = {}) {
  for (const [key, action] of Object.entries(actions)) {
    if (keys.has(key)) console.error(`The key ${key} has two meanings.`);
    keys.set(key, { action, onCanvas });
  }
  if (help) keyHelp.push({ names: Object.keys(actions), help, group });
}

/**
 * A string, whole number, boolean or list of strings, which the address holds unless it is `initial`.
 * Declare it in types/view.d.ts. Panels can follow it by name, and read it with `page.view.get`.
 * One that is `ofModel` is reset when another model is opened. A `minor` one makes no entry in the history.
 * @param {keyof View} name
 * @param {FieldValue} initial
 */
export function addField(name, initial, { ofModel = false, minor = false } = {}) {
  fields.set(name, { initial, ofModel, minor });
}

/**
 * Puts these of the panels' `choices` into the address.
 * @param {string[]} names
 */
export function shareChoices(...names) {
  for (const name of names) sharedChoices.add(name);
}

/**
 * A file with this ending that is opened or dropped is for the model in view, and goes to `open`.
 * @param {string} ending
 * @param {(file: File) => Promise<unknown>} open
 */
export function addOpener(ending, open) {
  openers.set(ending, open);
}

/**
 * Runs once the canvas and the panels are on the page, or at once if they are.
 * @param {() => void} action
 */
export function onStart(action) {
  if (starters) starters.push(action);
  else action();
}

export function runStarters() {
  for (const action of starters ?? []) action();
  starters = null;
}
