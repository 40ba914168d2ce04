// Decides what each file that is opened or dropped is for: a model, its tensors, or a feature's opener.

import { showError, throwIfFailed, upload } from "../lib/api.js";
import { closest, query } from "../lib/dom.js";
import { onDrop, topOf, withoutFolder } from "../lib/dropping.js";
import { showToast } from "../lib/toast.js";
import { addCommands, openers } from "../state/hooks.js";
import { queueChange, showModel } from "../state/models.js";
import { view } from "../state/view.js";
import {
  endingOf,
  hasModel,
  isExpected,
  kernelDumps,
  MODEL,
  TENSORS,
  withoutProfilerFiles,
} from "./file_kinds.js";
import { openValues } from "./values.js";

const MAY_BE_WEIGHTS = /\.(pb|bin|raw)$/i;
const DATA_SET = /^(.*\/)?test_data_set[^/]*\//i;

const input = /** @type {HTMLInputElement} */ (query("#file"));

addCommands({ chooseFile: () => input.click() });

export function listenToFiles() {
  input.addEventListener("change", () => {
    openFiles([...(input.files ?? [])].map(withoutFolder)).catch(showError);
    input.value = ""; // so that the same file can be chosen again
  });
  onDrop((files, event) => {
    const setting = closest(event, "[data-command=chooseValues]")?.dataset.argument;
    return setting ? openValues(JSON.parse(setting), files) : openFiles(files);
  }, showError);
}

/**
 * The model comes first, as the other files are for it.
 * @param {ChosenFile[]} chosen
 */
async function openFiles(chosen) {
  const dumps = new Set(kernelDumps(chosen));
  const files = withoutProfilerFiles(chosen.filter((each) => !dumps.has(each)));
  const rest = files.filter((each) => !openerOf(each));
  const tensors = (await hasModel(rest)) ? await openModel(rest) : rest;
  for (const each of files) await openerOf(each)?.(each.file);
  await openTensors(tensors.filter(({ path }) => TENSORS.test(path)));
  if (dumps.size) await openValues("tensors", [...dumps]);
}

/** @param {ChosenFile} chosen */
function openerOf({ path }) {
  return openers.get(endingOf(path));
}

/**
 * Gives the files that are left for it to run on. Only the model knows which .bin files are its weights.
 * @param {ChosenFile[]} files
 */
async function openModel(files) {
  /** @param {ChosenFile} chosen */
  const isForLater = ({ path }) => DATA_SET.test(path) || (TENSORS.test(path) && !MAY_BE_WEIGHTS.test(path));
  const sent = files.filter((each) => MODEL.test(each.path) || !isForLater(each));
  const unused = await queueChange(async () => {
    const { unused, order, ...status } = throwIfFailed(await upload("upload", { model: view.model }, sent));
    showModel(status);
    if (order) showToast(`${order}. ⇄ swaps the two.`, "hint");
    return unused;
  });
  const used = sent.filter((_, index) => !unused.includes(index));
  /**
   * In a model's own folder, such as Hugging Face's, only ONNX's test data is known to be for it.
   * @param {ChosenFile} each
   */
  const isFree = (each) => !used.some((other) => topOf(other) === topOf(each));
  const free = files.filter((each) => isFree(each) && TENSORS.test(each.path));
  const [first] = files.flatMap(({ path }) => path.match(DATA_SET)?.[0] ?? []).sort();
  if (free.length || !first) return free;
  const inFirst = files.filter(({ path }) => path.startsWith(first));
  return inFirst.map(({ file }) => ({ file, path: `${first.split("/").at(-2)}/${file.name}` }));
}

/**
 * Files are told apart by their own names here, and by the names of the tensors in them by the server.
 * @param {ChosenFile[]} files
 */
async function openTensors(files, expected = files.filter(({ file }) => isExpected(file.name))) {
  const inputs = files.filter((each) => !expected.includes(each));
  /** @param {FileChoices | undefined} sets */
  const next = (sets) => expected.length && openValues("expected", expected, { sets });
  /** @param {ChosenFile[]} outputs @returns {Promise<unknown>} */
  const ifOutputs = (outputs) => openTensors(files, [...expected, ...outputs]);
  return inputs.length ? openValues("inputs", inputs, { next, ifOutputs }) : next(undefined);
}
