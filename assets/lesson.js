// The lesson pane (app/teaching/routes.py). The paragraph in hand decides what the rest of the page shows.

import { report, request } from "./api.js";
import { button, iconButton, make } from "./dom.js";
import { exerciseBox } from "./exercise.js";
import { addCommands, addField, addKeys, commands, onStart } from "./hooks.js";
import { pause } from "./stepping.js";
import { adopt, freshView, update, view, watch } from "./view.js";

const SMALL_TABS = ["changes", "problems"]; // the others get more of the window

const pane = make("aside", { id: "lesson", ariaLabel: "Lesson", hidden: true });
const text = make("div.lesson-text");
const foot = make("footer");

let lesson = null; // as the server sent it
let wanted = ""; // the name of the one that is shown, or on its way
let marked = 0;
let moves = 0; // so that an answer that comes late is dropped
let statedModel = null; // the compilation that the lesson last led to
const revealed = new Set(); // the numbers of the hints and causes that the reader has asked for

addField("lesson", "");
addField("paragraph", 0);
addKeys({ j: () => turn(1), k: () => turn(-1) }, "Next paragraph of a lesson, and back");
addCommands({ resumeLesson: () => goTo(view.paragraph || 1) });

onStart(() => {
  document.body.append(pane);
  text.onclick = onClick;
  watch(follow);
  follow();
});

export function openLesson(name) {
  show(name).then((isShown) => isShown && goTo(1));
}

export function closeLesson() {
  if (view.lesson) update({ lesson: "", paragraph: 0 });
}

export function lessonStamp() {
  return lesson?.stamp;
}

// After a save. If the lesson is broken now, this throws, and the pane stays as it is.
export async function reloadLesson(stamp) {
  lesson.stamp = stamp;
  const saved = await request("lesson/text", { lesson: wanted });
  if (saved.name !== wanted) return;
  const { scrollTop } = text;
  draw(saved);
  text.scrollTop = scrollTop;
  if (view.model === statedModel) await goTo(Math.min(view.paragraph, saved.paragraphs.length));
}

// The address may change by itself, as with the browser's Back.
async function follow() {
  if (view.lesson === (lesson?.name ?? "")) return mark();
  if (!view.lesson) return hide();
  if (view.lesson === wanted) return;
  const hasPlace = view.model || view.source;
  if (!(await show(view.lesson))) return closeLesson();
  const number = Math.max(1, Math.min(view.paragraph, lesson.paragraphs.length));
  if (hasPlace) update({ paragraph: number }, "same");
  else goTo(number);
}

async function show(name) {
  wanted = name;
  document.body.classList.add("busy");
  const sent = await request("lesson/text", { lesson: name }).catch(report);
  document.body.classList.remove("busy");
  if (wanted !== name) return false;
  if (!sent) return void (wanted = lesson?.name ?? "");
  revealed.clear();
  text.scrollTo({ top: 0, behavior: "instant" }); // before `draw`, which goes to the paragraph in hand
  draw(sent);
  if (view.lesson !== name) update({ lesson: name, paragraph: 1 });
  return true;
}

function hide() {
  [lesson, wanted, pane.hidden] = [null, "", true];
  moves++;
  document.body.classList.remove("in-lesson", "tall-tabs");
  delete document.body.dataset.paragraph;
}

function draw(sent) {
  [lesson, marked] = [sent, 0];
  const kind = make("h3", {}, sent.kind === "bug" ? "Bug hunt" : "Lesson");
  const close = iconButton("close", "Close the lesson", closeLesson);
  pane.replaceChildren(
    make("header", {}, make("div", {}, kind, make("h2", {}, sent.title)), close),
    text,
    foot,
  );
  text.replaceChildren(...sent.paragraphs.map(drawParagraph));
  pane.hidden = false;
  document.body.classList.add("in-lesson");
  if (view.lesson === sent.name) mark();
}

function drawParagraph({ kind, html, exercise }, index) {
  const number = index + 1;
  const hints = lesson.paragraphs.slice(0, number).filter((each) => each.kind === "hint").length;
  const isFirstCause = kind === "cause" && lesson.paragraphs[index - 1].kind !== "cause";
  const label = kind === "hint" ? `Hint ${hints}` : isFirstCause && "The cause";
  const actions = { reset: () => goTo(number), solve: () => move("solve", number), hold: () => hold(number) };
  const section = make(
    `section.${kind}`,
    {},
    label && make("button.cover", { type: "button" }, label),
    make("div.words", { innerHTML: html }, exercise && exerciseBox(lesson, number, actions)),
  );
  section.dataset.number = number;
  return section;
}

function mark() {
  if (!lesson || marked === view.paragraph || !lesson.paragraphs[view.paragraph - 1]) return;
  marked = view.paragraph;
  const { kind } = lesson.paragraphs[marked - 1];
  revealed.add(kind === "cause" ? "cause" : marked);
  for (const [index, section] of [...text.children].entries()) {
    const own = lesson.paragraphs[index].kind;
    section.ariaCurrent = String(index + 1 === marked);
    section.classList.toggle("covered", own !== "plain" && !revealed.has(own === "cause" ? own : index + 1));
  }
  const current = text.children[marked - 1];
  const room = Math.max(0, Math.min(48, text.clientHeight - current.offsetHeight));
  text.scrollTo({ top: current.offsetTop - room });
  drawFoot();
}

function drawFoot() {
  const total = lesson.paragraphs.length;
  const coming = text.children[marked];
  const covered = coming?.matches(".covered") && (coming.matches(".hint") ? "Show a hint" : "Show the cause");
  const back = button("button", "Back", () => turn(-1), "Previous paragraph (K)");
  back.disabled = marked === 1;
  const { next } = lesson;
  const onward = coming
    ? button("button.primary", covered || "Next", () => turn(1), "Next paragraph (J)")
    : next
      ? button("button.primary", `Next ${next.kind}`, () => openLesson(next.name), next.title)
      : button("button.primary", "Start screen", () => commands.showStart());
  const hadFocus = foot.contains(document.activeElement) && document.activeElement.matches(".primary");
  const place = [
    make("progress", { max: total, value: marked }),
    make("span.muted", {}, `${marked} of ${total}`),
  ];
  foot.replaceChildren(back, ...place, onward);
  if (hadFocus) onward.focus();
}

async function onClick(event) {
  const number = Number(event.target.closest("section")?.dataset.number);
  const { link, node } = event.target.closest("[data-link], [data-node]")?.dataset ?? {};
  if (link) {
    event.preventDefault();
    return move("go", number, { link: Number(link) });
  }
  if (node && (number === view.paragraph || (await goTo(number)))) return update({ node }, "same");
  if (!number || event.target.closest("a, form") || String(getSelection())) return;
  const isBeingTried = number === view.paragraph && lesson.paragraphs[number - 1].exercise;
  if (!isBeingTried) goTo(number); // a stray click must not undo the reader's work
}

function turn(by) {
  if (lesson?.paragraphs[view.paragraph + by - 1]) goTo(view.paragraph + by);
}

// Makes a paragraph the one in hand, and leaves the page as the reader has it.
function hold(number) {
  update({ paragraph: number });
}

function goTo(number) {
  return move("go", number);
}

async function move(route, number, more = {}) {
  const serial = ++moves;
  const isNewParagraph = view.paragraph !== number;
  pause();
  delete document.body.dataset.paragraph;
  hold(number);
  const asked = { view, lesson: view.lesson, paragraph: number, ...more };
  const answer = await request(`lesson/${route}`, asked).catch(report);
  if (!answer || serial !== moves) return null;
  document.body.classList.toggle("tall-tabs", !SMALL_TABS.includes(answer.view.tab));
  window.cy.resize(); // now, so that the camera aims at the room that is left
  const changes = { ...(answer.isSameGraph ? {} : freshView()), ...answer.view };
  const entry = isNewParagraph ? "same" : "auto"; // `hold` has made one
  statedModel = route === "go" ? answer.status.model : null;
  if (answer.status.model === view.model) update(changes, entry);
  else adopt(answer.status, changes, entry);
  document.body.dataset.paragraph = number;
  dispatchEvent(new Event("lesson-moved"));
  return answer;
}
