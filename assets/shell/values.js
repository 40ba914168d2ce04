// Uploads inputs, expected outputs, recorded tensors and calibration data (app/session/uploaded_values.py),
// and asks what each file is for.

import { isFailure, showError, throwIfFailed, upload } from "../lib/api.js";
import { button, make } from "../lib/dom.js";
import { topOf, withoutFolder } from "../lib/dropping.js";
import { pickFiles } from "../lib/files.js";
import { hideToast, showToast } from "../lib/toast.js";
import { addCommands } from "../state/hooks.js";
import { queueChange } from "../state/models.js";
import { switchCompilation } from "../state/status.js";
import { view } from "../state/view.js";

/** @typedef {keyof typeof TITLES} Setting */
/**
 * @typedef {object} Answers
 * @property {FileChoices} ports
 * @property {FileChoices} sets
 * @property {(sets: FileChoices) => unknown} [next] follows a success
 * @property {(files: ChosenFile[]) => unknown} [ifOutputs] takes over if some of the files are no inputs
 */

const TITLES = {
  inputs: "inputs",
  expected: "expected outputs",
  tensors: "recorded tensors",
  calibration: "calibration data",
};

addCommands({ chooseValues: (setting) => choose((files) => openValues(setting, files)) });

/** @param {(files: ChosenFile[]) => Promise<unknown>} open */
function choose(open) {
  pickFiles("", (...files) => open(files.map(withoutFolder)), { multiple: true });
}

/**
 * `ports` and `sets` hold what the user has said of each chosen file or folder.
 * @param {Setting} setting
 * @param {ChosenFile[]} files
 * @param {Partial<Answers>} [answers]
 * @returns {Promise<void>}
 */
export async function openValues(
  setting,
  files,
  { ports = new Map(), sets = new Map(), next, ifOutputs } = {},
) {
  /** @param {FileChoices} answers */
  const said = (answers) => files.map((each) => answers.get(keyOf(each)) ?? "");
  const answer = await queueChange(async () => {
    const parameters = {
      model: view.model,
      client: view.client,
      setting,
      ...(ifOutputs && { dropped: "yes" }),
    };
    const answer = await upload("values", parameters, files, { ports: said(ports), sets: said(sets) });
    if (!isFailure(answer)) switchCompilation(answer);
    return answer;
  });
  const outputs = isFailure(answer) ? files.filter((_, index) => answer.outputs?.includes(index)) : [];
  if (outputs.length && ifOutputs) return void (await ifOutputs(outputs));
  if (isFailure(answer) && answer.ports) {
    const failure = { error: answer.error, ports: answer.ports };
    if (files.some((each) => mayNeedName(each, failure.ports) || mayHoldSets(each, setting)))
      return ask(setting, files, failure, { ports, sets, next });
  }
  throwIfFailed(answer);
  const names = [...new Set(files.map(topOf))];
  showToast(`${names.join(", ")} now ${names.length > 1 ? "give" : "gives"} the ${TITLES[setting]}.`);
  await next?.(sets);
}

/**
 * Loose files may have the same name.
 * @param {ChosenFile} each
 */
function keyOf(each) {
  return each.path.includes("/") ? topOf(each) : each.file;
}

/** @param {ChosenFile} chosen @param {string[]} ports */
function mayNeedName({ path }, ports) {
  return ports.length > 1 && !/\.npz$/i.test(path);
}

/** @param {ChosenFile} chosen @param {Setting} setting */
function mayHoldSets({ path }, setting) {
  if (setting === "tensors") return /^[^/]*\.json$/i.test(path);
  return setting !== "calibration" && /\/|\.json$/i.test(path);
}

/**
 * @param {Setting} setting
 * @param {ChosenFile[]} files
 * @param {{error: string, ports: string[]}} failure
 * @param {Answers} answers
 */
function ask(setting, files, failure, answers) {
  hideToast();
  const dialog = make("dialog", { id: "values-dialog", role: "dialog", onclose: () => dialog.remove() });
  const side = setting === "expected" ? "output" : "input";
  const rows = [...new Map(files.map((each) => [keyOf(each), each])).values()].map((each) =>
    row(each, setting, failure.ports, answers),
  );
  /** @param {ChosenFile[]} [more] */
  function again(more = []) {
    dialog.close();
    return openValues(setting, [...files, ...more], answers).catch(showError);
  }
  const actions = [
    button("button", "Add files…", () => choose(again)),
    button("button", "Cancel", () => dialog.close()),
    button("button.primary", "Use them", () => again()),
  ];
  dialog.append(
    make("h2", {}, failure.ports.length > 1 ? `Which ${side} is each file for?` : "Which values are meant?"),
    make("p.warning", { role: "alert" }, failure.error),
    make("div.rows", {}, rows),
    make("div.button-row", {}, actions),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {ChosenFile} each @param {Setting} setting @param {string[]} names @param {Answers} answers */
function row(each, setting, names, { ports, sets }) {
  const [key, name] = [keyOf(each), topOf(each)];
  const options = [["", "as the file says"], ...names.map((port) => [port, port])].map(([value, text]) =>
    make("option", { value, selected: value === (ports.get(key) ?? "") }, text),
  );
  const port = make("select", { ariaLabel: name, onchange: () => ports.set(key, port.value) }, options);
  const set = make("input", {
    type: "number",
    min: "0",
    placeholder: "set #",
    ariaLabel: `The set in ${name}`,
  });
  Object.assign(set, { value: sets.get(key) ?? "", oninput: () => sets.set(key, set.value) });
  return make(
    "div",
    {},
    make("span.clipped", { title: name }, name),
    names.length > 1 && port,
    mayHoldSets(each, setting) && set,
  );
}
