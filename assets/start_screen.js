// The start screen: every lesson, bug and sample, with a line on what it is for.

import { report, request } from "./api.js";
import { button, iconButton, make } from "./dom.js";
import { isSolved } from "./exercise.js";
import { addCommands, addKeys, commands, onStart } from "./hooks.js";
import { closeLesson, openLesson } from "./lesson.js";
import { status, view, watch } from "./view.js";

const screen = make("dialog", { id: "start-screen", role: "dialog", ariaLabel: "Start screen" });

addCommands({ showStart });
addKeys({ l: showStart }, "The start screen: lessons, bugs and samples");

onStart(() => {
  document.body.append(screen);
  screen.onclick = (event) => event.target === screen && screen.close();
  if (status.name === "tour" && !view.model && !view.lesson && !view.node) welcome();
});

// It stands where the inspector is empty, and takes no keys.
function welcome() {
  const card = make(
    "div",
    { id: "welcome" },
    make("strong", {}, "New here?"),
    iconButton("close", "Dismiss", () => card.remove()),
    make(
      "p",
      {},
      "This is a sample, and → steps through its compilation. There are lessons, bugs to hunt and more samples.",
    ),
    button("button.primary", "Open the start screen", showStart),
  );
  document.body.append(card);
  watch(() => (view.model || view.node || view.lesson || view.step !== status.steps[0]) && card.remove());
}

async function showStart() {
  const listed = await request("start", {}).catch(report);
  if (!listed) return;
  const ofKind = (kind) => listed.lessons.filter((each) => each.kind === kind);
  const filter = make("input", {
    type: "search",
    placeholder: "Filter",
    ariaLabel: "Filter",
    oninput: narrow,
  });
  filter.onkeydown = (event) =>
    event.key === "Enter" && screen.querySelector(".entry:not([hidden])")?.click();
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
      "div.shelves",
      {},
      shelf(
        "Lessons",
        "Read along while the page moves, then try it yourself.",
        ofKind("lesson").map(lessonEntry),
      ),
      shelf("Bugs", "A symptom to hunt down before you see its cause.", ofKind("bug").map(lessonEntry)),
      shelf("Samples", "Small graphs to step through, edit and break.", listed.samples.map(sampleEntry)),
    ),
  );
  if (!screen.open) screen.showModal();
}

function shelf(title, about, entries) {
  const heading = make("h3", {}, title, make("span.tag", {}, String(entries.length)));
  return make("section", {}, heading, make("p.muted", {}, about), make("div.entries", {}, entries));
}

function lessonEntry({ name, kind, title, summary }, index) {
  const sign = isSolved(name) ? "✓" : kind === "bug" ? "?" : String(index + 1);
  const mark = make(`span.sign.${isSolved(name) ? "is-solved" : `is-${kind}`}`, {}, sign);
  return entry(name, mark, title, summary, () => (screen.close(), openLesson(name)));
}

function sampleEntry({ name, summary }) {
  return entry(
    name,
    null,
    name,
    summary,
    leaving(() => commands.openSample(name)),
  );
}

function entry(name, mark, title, summary, open) {
  const made = button(
    "entry",
    [mark, make("span", {}, make("strong", {}, title), make("small", {}, summary))],
    open,
  );
  made.dataset.name = name;
  return made;
}

function leaving(action) {
  return () => {
    screen.close();
    closeLesson();
    action();
  };
}

function narrow({ target }) {
  const words = target.value.toLowerCase().split(/\s+/);
  for (const each of screen.querySelectorAll(".entry"))
    each.hidden = !words.every((word) => each.textContent.toLowerCase().includes(word));
}
