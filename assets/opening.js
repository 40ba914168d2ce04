// Decides what each file that is opened or dropped is for: a model, its tensors, or a feature's opener.

import { accepted, report, upload } from "./api.js";
import { loose, onDrop, topOf } from "./dropping.js";
import { addCommands, openers } from "./hooks.js";
import { begin, inTurn } from "./models.js";
import { openValues } from "./values.js";
import { view } from "./view.js";

const MODEL = /\.onnx(te?xt)?$/i;
const TENSORS = /\.(npz|npy|pb|bin|raw|json)$/i;
const MAY_BE_WEIGHTS = /\.(pb|bin|raw)$/i;
const EXPECTED = /^(outputs?[_-]?\d*|expected.*)\.\w+$/i;
const DATA_SET = /^(.*\/)?test_data_set[^/]*\//i;

const input = document.getElementById("file");

addCommands({ chooseFile: () => input.click() });

export function listenToFiles() {
  input.addEventListener("change", () => {
    openFiles([...input.files].map(loose)).catch(report);
    input.value = ""; // so that the same file can be chosen again
  });
  onDrop((files, target) => {
    const setting = target.closest?.("[data-command=chooseValues]")?.dataset.argument;
    return setting ? openValues(JSON.parse(setting), files) : openFiles(files);
  });
}

// The model comes first, as the other files are for it.
async function openFiles(files) {
  const openerOf = ({ path }) => !path.includes("/") && openers.get(path.match(/\.\w+$/)?.[0].toLowerCase());
  const rest = files.filter((each) => !openerOf(each));
  const tensors = (await hasModel(rest)) ? await openModel(rest) : rest;
  for (const each of files.filter(openerOf)) await openerOf(each)(each.file);
  await openTensors(tensors.filter(({ path }) => TENSORS.test(path)));
}

// What nothing else can be is tried as a model, as the server can then say what it is.
async function hasModel(files) {
  if (files.some(({ path }) => MODEL.test(path))) return true;
  if (files.length === 1 && /model\.bin$/i.test(files[0].path)) return true; // such as PyTorch's
  if (files.length === 1 && /^[^/]*\.pb$/i.test(files[0].path)) return !(await isTensorProto(files[0].file));
  const tops = new Set(files.filter(({ path }) => TENSORS.test(path)).map(topOf));
  return files.some((each) => !tops.has(topOf(each)));
}

// A tensor's field 2, its type, is a number. A model's is text, if it has one.
async function isTensorProto(file) {
  const bytes = new Uint8Array(await file.slice(0, 256).arrayBuffer());
  let at = bytes[0] === 0x0a ? 2 + bytes[1] : 0; // its sizes, packed
  while (bytes[at] === 0x08) at = bytes.findIndex((byte, index) => index > at && byte < 0x80) + 1 || Infinity;
  return bytes[at] === 0x10;
}

// Gives the files that are left for it to run on. Only the model knows which .bin files are its weights.
async function openModel(files) {
  const isForLater = ({ path }) => DATA_SET.test(path) || (TENSORS.test(path) && !MAY_BE_WEIGHTS.test(path));
  const sent = files.filter((each) => MODEL.test(each.path) || !isForLater(each));
  const unused = await inTurn(async () => {
    const { unused, ...status } = accepted(
      await upload(`upload?model=${encodeURIComponent(view.model)}`, sent),
    );
    begin(status);
    return unused;
  });
  const used = sent.filter((_, index) => !unused.includes(index));
  // In a model's own folder, such as Hugging Face's, only ONNX's test data is known to be for it.
  const isFree = (each) => !used.some((other) => topOf(other) === topOf(each));
  const free = files.filter((each) => isFree(each) && TENSORS.test(each.path));
  const [first] = files.flatMap(({ path }) => path.match(DATA_SET)?.[0] ?? []).sort();
  if (free.length || !first) return free;
  const inFirst = files.filter(({ path }) => path.startsWith(first));
  return inFirst.map(({ file }) => ({ file, path: `${first.split("/").at(-2)}/${file.name}` }));
}

function openTensors(files) {
  const expected = files.filter(({ file }) => EXPECTED.test(file.name));
  const inputs = files.filter((each) => !expected.includes(each));
  const openExpected = (sets) => expected.length && openValues("expected", expected, { sets });
  return inputs.length ? openValues("inputs", inputs, { next: openExpected }) : openExpected();
}
