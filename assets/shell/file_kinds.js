// Tells models from tensors, by their names and at most their first bytes.

import { topOf } from "../lib/dropping.js";

export const MODEL = /\.onnx(te?xt)?$/i;
export const TENSORS = /\.(npz|npy|pb|bin|raw|json)$/i;

const OF_OUTPUTS = /^(out(put)?s?|expect(ed)?|golden|results?|pred(iction)?s?)\d*$/;
const OF_INPUTS = /^in(put)?s?\d*$/;

/**
 * Such as output_0.pb, model_outputs.npz or golden.npy, but not golden_inputs.npz.
 * @param {string} name
 */
export function isExpected(name) {
  const words = name
    .replace(/(?<=[a-z])(?=[A-Z])/g, " ")
    .toLowerCase()
    .split(/[\W_]+/);
  return words.some((word) => OF_OUTPUTS.test(word)) && !words.some((word) => OF_INPUTS.test(word));
}

/**
 * What nothing else can be is tried as a model, as the server can then say what it is.
 * @param {ChosenFile[]} files
 */
export async function hasModel(files) {
  if (files.some(({ path }) => MODEL.test(path))) return true;
  if (files.length === 1 && /model\.bin$/i.test(files[0].path)) return true; // such as PyTorch's
  if (files.length === 1 && /^[^/]*\.pb$/i.test(files[0].path)) return !(await isTensorProto(files[0].file));
  const tops = new Set(files.filter(({ path }) => TENSORS.test(path)).map(topOf));
  return files.some((each) => !tops.has(topOf(each)));
}

/**
 * A tensor's field 2, its type, is a number. A model's is text, if it has one.
 * @param {Blob} file
 */
async function isTensorProto(file) {
  const bytes = new Uint8Array(await file.slice(0, 256).arrayBuffer());
  let at = bytes[0] === 0x0a ? 2 + bytes[1] : 0; // its sizes, packed
  while (bytes[at] === 0x08) at = bytes.findIndex((byte, index) => index > at && byte < 0x80) + 1 || Infinity;
  return bytes[at] === 0x10;
}
