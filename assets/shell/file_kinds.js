// Tells models from tensors, by their names and at most their first bytes.

import { topOf } from "../lib/dropping.js";

export const MODEL = /\.(onnx(te?xt)?|om|prototxt|caffemodel|hlo)$/i;
export const TENSORS = /\.(npz|npy|pb|bin|raw|json)$/i;
export const FUSION_RESULT = "fusion_result.json";
const PROFILE = /(^|\/)(op_summary|kernel_details)[^/]*\.csv$/i;
const KERNEL_DUMP = /^[^.]+\..+\.\d{11,20}(\.\d+){0,4}$/;
const RENAMED_DUMP = /^(\d+|mapping\.csv)$/;

/**
 * What a feature's opener knows it by. In a folder, only the names that a chip's tools give are trusted.
 * @param {string} path
 */
export function endingOf(path) {
  if (/fusion_result[^/]*\.json$/i.test(path)) return FUSION_RESULT;
  return path.includes("/") && !PROFILE.test(path) ? "" : (path.match(/\.\w+$/)?.[0].toLowerCase() ?? "");
}

/**
 * The files in which a chip has dumped its kernels' tensors.
 * @param {ChosenFile[]} files
 */
export function kernelDumps(files) {
  const names = files.map(({ path }) => path.slice(path.lastIndexOf("/") + 1));
  if (!names.some((name) => KERNEL_DUMP.test(name))) return [];
  return files.filter((_, index) => KERNEL_DUMP.test(names[index]) || RENAMED_DUMP.test(names[index]));
}

/**
 * Without the other files of a profiler's folder, unless there is a model among them.
 * @param {ChosenFile[]} files
 */
export function withoutProfilerFiles(files) {
  const tops = new Set(files.filter(({ path }) => PROFILE.test(path)).map(topOf));
  for (const each of files)
    if (MODEL.test(each.path) || /ge_(proto|onnx)_/.test(each.path)) tops.delete(topOf(each));
  return files.filter((each) => !tops.has(topOf(each)) || PROFILE.test(each.path));
}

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
