// Files and folders that are dropped on the page. Each file becomes {file, path}, with its path in the drop.

import { Refusal, report } from "./api.js";

// `open` also gets the element that they were dropped on.
export function onDrop(open) {
  const showHint = (shown) => document.body.classList.toggle("dropping", shown);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    showHint(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget || showHint(false));
  addEventListener("drop", (event) => {
    showHint(false);
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    dropped(event.dataTransfer)
      .then((files) => open(files, event.target))
      .catch(report);
  });
}

export function loose(file) {
  return { file, path: file.name };
}

// The file or folder that the user chose, which is or holds this file.
export function topOf({ path }) {
  return path.split("/")[0];
}

async function dropped({ items }) {
  // The items can be read only until the first `await`.
  const tops = [...items]
    .filter((item) => item.kind === "file")
    .map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const files = [];
  for (const [entry, file] of tops) {
    if (!entry?.isDirectory) files.push(loose(file));
    else {
      let name = entry.name;
      for (let n = 2; files.some((each) => topOf(each) === name); n++) name = `${entry.name} (${n})`;
      const inside = await filesIn(entry, name).catch(() => []);
      if (!inside.length) throw new Refusal(`The folder ${entry.name} is empty, or cannot be read.`);
      files.push(...inside);
    }
  }
  return files;
}

async function filesIn(entry, path) {
  if (entry.isFile) return [{ file: await new Promise(entry.file.bind(entry)), path }];
  const reader = entry.createReader();
  const files = [];
  for (let batch; (batch = await new Promise(reader.readEntries.bind(reader))).length;)
    for (const each of batch)
      if (!each.name.startsWith(".")) files.push(...(await filesIn(each, `${path}/${each.name}`)));
  return files;
}
