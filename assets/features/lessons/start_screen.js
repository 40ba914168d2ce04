// The start screen: every lesson, bug and sample, with a line on what it is for.

import { request, showError } from "../../lib/api.js";
import { button, iconButton, make, queryAll } from "../../lib/dom.js";
import { addCommands, addKeys, commands, onStart } from "../../state/hooks.js";
import { status } from "../../state/status.js";
import { view, watch } from "../../state/view.js";
import { isSolved } from "./exercise.js";
import { closeLesson, openLesson } from "./lesson.js";

const screen = make("dialog", { id: "start-screen", role: "dialog", ariaLabel: "Start screen" });

addCommands({ showStart });
addKeys({ l: showStart }, "The start screen: lessons, bugs and samples");

document.body.append(screen);
screen.onclick = (event) => event.target === screen && screen.close();

onStart(() => {
  if (status.name === "tour" && !view.model && !view.lesson && !view.node) welcome();
});

/** It stands where the inspector is empty, and takes no keys. */
function welcome() {
  /** @type {HTMLElement} */
  const offer = make(
    "div",
    { id: "welcome" },
    make("strong", {}, "New here?"),
    iconButton("close", "Dismiss", () => offer.remove()),
    make(
      "p",
      {},
      "This is a sample, and → steps through its compilation. " +
        "There are lessons, bugs to hunt and more samples.",
    ),
    button("button.primary", "Open the start screen", showStart),
  );
  document.body.append(offer);
  watch(() => (view.model || view.node || view.lesson || view.step !== status.steps[0]) && offer.remove());
}

async function showStart() {
  await new Promise((resolve) => onStart(() => resolve(null)));
  const listed = await request("start", {}).catch(showError);
  if (!listed) return;
  /** @param {LessonEntry["kind"]} kind */
  const ofKind = (kind) => listed.lessons.filter((each) => each.kind === kind && each.number);
  const own = listed.lessons.filter((each) => !each.number);
  const filter = make("input", {
    type: "search",
    placeholder: "Filter",
    ariaLabel: "Filter",
    oninput: () => narrow(filter.value),
  });
  filter.onkeydown = (event) => event.key === "Enter" && queryAll(".entry:not([hidden])", screen)[0]?.click();
  screen.replaceChildren(
    make(
      "header",
      {},
      make("span.logo"),
      make("h2", {}, "Where to start"),
      filter,
      button(
        "button",
        "Open your own model…",
        leaving(() => commands.chooseFile()),
      ),
      iconButton("close", "Close (Esc)", () => screen.close()),
    ),
    make(
      "div.catalog",
      {},
      own.length > 0 && section("This course", "Your teacher’s own lessons and bugs.", own.map(lessonEntry)),
      section(
        "Lessons",
        "Read along while the page moves, then try it yourself.",
        ofKind("lesson").map(lessonEntry),
      ),
      section("Bugs", "A symptom to hunt down before you see its cause.", ofKind("bug").map(lessonEntry)),
      section("Samples", "Small graphs to step through, edit and break.", listed.samples.map(sampleEntry)),
    ),
  );
  if (!screen.open) screen.showModal();
}

/** @param {string} title @param {string} about @param {HTMLElement[]} entries */
function section(title, about, entries) {
  const heading = make("h3", {}, title, make("span.tag", {}, String(entries.length)));
  return make("section", {}, heading, make("p.muted", {}, about), make("div.entries", {}, entries));
}

/** @param {LessonEntry} lesson */
function lessonEntry({ name, kind, number, title, summary }) {
  const sign = isSolved(name) ? "✓" : kind === "bug" ? "?" : String(number ?? "•");
  const mark = make(`span.sign.${isSolved(name) ? "is-solved" : `is-${kind}`}`, {}, sign);
  return entry(name, mark, title, summary, () => {
    screen.close();
    openLesson(name);
  });
}

/** @param {{name: string, summary: string}} sample */
function sampleEntry({ name, summary }) {
  return entry(
    name,
    null,
    name,
    summary,
    leaving(() => commands.openSample(name)),
  );
}

/**
 * @param {string} name
 * @param {Child} mark
 * @param {string} title
 * @param {string} summary
 * @param {() => unknown} open
 */
function entry(name, mark, title, summary, open) {
  const made = button(
    "entry",
    [mark, make("span", {}, make("strong", {}, title), make("small", {}, summary))],
    open,
  );
  made.dataset.name = name;
  return made;
}

/** @param {() => unknown} action */
function leaving(action) {
  return () => {
    screen.close();
    closeLesson();
    action();
  };
}

/** @param {string} filter */
function narrow(filter) {
  const words = filter.toLowerCase().split(/\s+/);
  for (const each of queryAll(".entry", screen))
    each.hidden = !words.every((word) => each.textContent.toLowerCase().includes(word));
}
