// Uploads inputs, expected outputs and calibration data (app/page/values.py), and asks what each file is for.

import { accepted, hush, pick, report, tell, upload } from "./api.js";
import { button, make } from "./dom.js";
import { loose, topOf } from "./dropping.js";
import { addCommands } from "./hooks.js";
import { inTurn } from "./models.js";
import { adopt, view } from "./view.js";

const TITLES = { inputs: "inputs", expected: "expected outputs", calibration: "calibration data" };
const FOR_THE_COMMAND = /; (give each file as NAME=FILE.*|choose it as in '.*?#0')/; // this dialog does that

addCommands({ chooseValues: (setting) => choose((files) => openValues(setting, files)) });

function choose(open) {
  pick("", (...files) => open(files.map(loose)), { multiple: true });
}

// `ports` and `sets` hold what the user has said of each chosen file or folder. `next` follows a success.
export async function openValues(setting, files, { ports = new Map(), sets = new Map(), next } = {}) {
  const said = (answers) => files.map((each) => answers.get(keyOf(each)) ?? "");
  const answer = await inTurn(async () => {
    const query = new URLSearchParams({ model: view.model, reader: view.reader, setting });
    const answer = await upload(`values?${query}`, files, { ports: said(ports), sets: said(sets) });
    if (!answer.error) adopt(answer, { rewrite: 0, tab: view.tab });
    return answer;
  });
  if (answer.ports && files.some((each) => mayNeedName(each, answer.ports) || mayHoldSets(each, setting)))
    return ask(setting, files, answer, { ports, sets, next });
  accepted(answer);
  const names = [...new Set(files.map(topOf))];
  tell(`${names.join(", ")} now ${names.length > 1 ? "give" : "gives"} the ${TITLES[setting]}.`);
  await next?.(sets);
}

// Loose files may have the same name.
function keyOf(each) {
  return each.path.includes("/") ? topOf(each) : each.file;
}

function mayNeedName({ path }, ports) {
  return ports.length > 1 && !/\.npz$/i.test(path);
}

function mayHoldSets({ path }, setting) {
  return setting !== "calibration" && /\/|\.json$/i.test(path);
}

function ask(setting, files, refusal, answers) {
  hush();
  const dialog = make("dialog", { id: "values-dialog", role: "dialog", onclose: () => dialog.remove() });
  const side = setting === "expected" ? "output" : "input";
  const rows = [...new Map(files.map((each) => [keyOf(each), each])).values()].map((each) =>
    row(each, setting, refusal.ports, answers),
  );
  function again(more = []) {
    dialog.close();
    return openValues(setting, [...files, ...more], answers).catch(report);
  }
  const actions = [
    button("button", "Add files…", () => choose(again)),
    button("button", "Cancel", () => dialog.close()),
    button("button.primary", "Use them", () => again()),
  ];
  dialog.append(
    make("h2", {}, refusal.ports.length > 1 ? `Which ${side} is each file for?` : "Which values are meant?"),
    make("p.warning", { role: "alert" }, refusal.error.replace(FOR_THE_COMMAND, "")),
    make("div.rows", {}, rows),
    make("div.button-row", {}, actions),
  );
  document.body.append(dialog);
  dialog.showModal();
}

function row(each, setting, names, { ports, sets }) {
  const [key, name] = [keyOf(each), topOf(each)];
  const options = [["", "as the file says"], ...names.map((port) => [port, port])].map(([value, text]) =>
    make("option", { value, selected: value === (ports.get(key) ?? "") }, text),
  );
  const port = make("select", { ariaLabel: name, onchange: () => ports.set(key, port.value) }, options);
  const set = make("input", {
    type: "number",
    min: 0,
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
