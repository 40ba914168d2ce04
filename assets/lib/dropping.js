// Files and folders that are dropped on the page. Each file keeps its path in the drop.

import { defined } from "./assert.js";
import { UserError } from "./errors.js";

/**
 * @param {(files: ChosenFile[], event: DragEvent) => unknown} open
 * @param {(error: unknown) => void} onError
 */
export function onDrop(open, onError) {
  /** @param {boolean} shown */
  const showHint = (shown) => document.body.classList.toggle("dropping", shown);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    showHint(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget || showHint(false));
  addEventListener("drop", (event) => {
    showHint(false);
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    dropped(event.dataTransfer)
      .then((files) => open(files, event))
      .catch(onError);
  });
}

/** @param {File} file @returns {ChosenFile} */
export function withoutFolder(file) {
  return { file, path: file.name };
}

/**
 * The file or folder that the user chose, which is or holds this file.
 * @param {ChosenFile} chosen
 */
export function topOf({ path }) {
  return path.split("/")[0];
}

/** @param {DataTransfer} transfer */
async function dropped({ items }) {
  // The items can be read only until the first `await`.
  const tops = [...items]
    .filter((item) => item.kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: defined(item.getAsFile()) }));
  /** @type {ChosenFile[]} */
  const files = [];
  for (const { entry, file } of tops) {
    if (!entry?.isDirectory) files.push(withoutFolder(file));
    else {
      let name = entry.name;
      for (let n = 2; files.some((each) => topOf(each) === name); n++) name = `${entry.name} (${n})`;
      const inside = await filesIn(entry, name).catch(() => []);
      if (!inside.length) throw new UserError(`The folder ${entry.name} is empty, or cannot be read.`);
      files.push(...inside);
    }
  }
  return files;
}

/** @param {FileSystemEntry} entry @param {string} path @returns {Promise<ChosenFile[]>} */
async function filesIn(entry, path) {
  if (entry.isFile) {
    const fileEntry = /** @type {FileSystemFileEntry} */ (entry);
    return [{ file: await new Promise((resolve, reject) => fileEntry.file(resolve, reject)), path }];
  }
  const files = [];
  for await (const each of entriesOf(/** @type {FileSystemDirectoryEntry} */ (entry)))
    if (!each.name.startsWith(".")) files.push(...(await filesIn(each, `${path}/${each.name}`)));
  return files;
}

/** @param {FileSystemDirectoryEntry} folder */
async function* entriesOf(folder) {
  const reader = folder.createReader();
  while (true) {
    /** @type {FileSystemEntry[]} */
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return;
    yield* batch;
  }
}
