// The browser's dialogs for opening and saving files.

import { showError } from "./api.js";
import { make } from "./dom.js";

/**
 * @param {string} accept
 * @param {(...files: File[]) => Promise<unknown>} open
 */
export function pickFiles(accept, open, { multiple = false } = {}) {
  const input = make("input", { type: "file", accept, multiple });
  input.onchange = () => input.files?.length && open(...input.files).catch(showError);
  input.click();
}

/** @param {string} name @param {Blob} blob */
export function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
