// The lesson pane (app/server/lesson_routes.py). The paragraph in hand decides what the rest of the page
// shows.

import { camera } from "../../canvas/camera.js";
import { request, showError } from "../../lib/api.js";
import { defined } from "../../lib/assert.js";
import { button, closest, iconButton, make, queryAll } from "../../lib/dom.js";
import { pause } from "../../shell/stepping.js";
import { addCommands, addField, addKeys, commands, onStart } from "../../state/hooks.js";
import { switchCompilation } from "../../state/status.js";
import { freshView, update, view, watch } from "../../state/view.js";
import { exerciseBox } from "./exercise.js";

const SMALL_TABS = ["changes", "problems"]; // the others get more of the window

const pane = make("aside", { id: "lesson", ariaLabel: "Lesson", hidden: true });
const text = make("div.lesson-text");
const foot = make("footer");

/** @type {Lesson | null} */
let lesson = null;
let wanted = ""; // the name of the one that is shown, or on its way
let marked = 0;
let moves = 0; // so that an answer that comes late is dropped
/** @type {string | null} The compilation that the lesson last led to. */
let statedModel = null;
/** @type {Set<number>} The numbers of the paragraphs that the user has come to. */
const visited = new Set();
/** @type {HTMLButtonElement | undefined} */
let onward;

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

/** @param {string} name */
export async function openLesson(name) {
  if (await show(name)) goTo(1);
}

export function closeLesson() {
  if (view.lesson) update({ lesson: "", paragraph: 0 });
}

export function lessonStamp() {
  return lesson?.stamp;
}

/**
 * After a save. If the lesson is broken now, this throws, and the pane stays as it is.
 * @param {string} stamp
 */
export async function reloadLesson(stamp) {
  defined(lesson).stamp = stamp;
  const saved = await request("lesson/text", { lesson: wanted });
  if (saved.name !== wanted) return;
  const { scrollTop } = text;
  draw(saved);
  text.scrollTop = scrollTop;
  if (view.model === statedModel) await goTo(Math.min(view.paragraph, saved.paragraphs.length));
}

/** The address may change by itself, as with the browser's Back. */
async function follow() {
  if (view.lesson === (lesson?.name ?? "")) return mark();
  if (!view.lesson) return hide();
  if (view.lesson === wanted) return;
  const hasPlace = view.model || (view.source && !view.version);
  if (!(await show(view.lesson))) return closeLesson();
  const number = Math.max(1, Math.min(view.paragraph, defined(lesson).paragraphs.length));
  if (hasPlace) update({ paragraph: number }, "same");
  else goTo(number);
}

/** @param {string} name */
async function show(name) {
  wanted = name;
  document.body.classList.add("busy");
  const sent = await request("lesson/text", { lesson: name }).catch(showError);
  document.body.classList.remove("busy");
  if (wanted !== name) return false;
  if (!sent) {
    wanted = lesson?.name ?? "";
    return false;
  }
  visited.clear();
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

/** @param {Lesson} sent */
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

/** @param {Paragraph} paragraph @param {number} index @param {Paragraph[]} paragraphs */
function drawParagraph({ kind, html, exercise }, index, paragraphs) {
  const number = index + 1;
  const hints = paragraphs.slice(0, number).filter((each) => each.kind === "hint").length;
  const isFirstCause = kind === "cause" && paragraphs[index - 1].kind !== "cause";
  const label = kind === "hint" ? `Hint ${hints}` : isFirstCause && "The cause";
  const actions = { reset: () => goTo(number), solve: () => move("solve", number), hold: () => hold(number) };
  const section = make(
    `section.${kind}`,
    {},
    label && make("button.cover", { type: "button" }, label),
    make("div.words", { innerHTML: html }, exercise && exerciseBox(defined(lesson), number, actions)),
  );
  section.dataset.number = String(number);
  return section;
}

function mark() {
  if (!lesson || marked === view.paragraph || !lesson.paragraphs[view.paragraph - 1]) return;
  marked = view.paragraph;
  visited.add(marked);
  const sections = queryAll(":scope > section", text);
  for (const [index, section] of sections.entries()) {
    section.ariaCurrent = String(index + 1 === marked);
    section.classList.toggle("covered", isCovered(lesson, index + 1));
  }
  const current = sections[marked - 1];
  const room = Math.max(0, Math.min(48, text.clientHeight - current.offsetHeight));
  text.scrollTo({ top: current.offsetTop - room });
  drawFoot(lesson);
}

/**
 * Each hint is uncovered by itself, and the paragraphs of the cause together.
 * @param {Lesson} lesson
 * @param {number} number
 */
function isCovered({ paragraphs }, number) {
  const { kind } = paragraphs[number - 1];
  if (kind === "cause") return ![...visited].some((each) => paragraphs[each - 1]?.kind === "cause");
  return kind === "hint" && !visited.has(number);
}

/** @param {Lesson} shown */
function onwardButton(shown) {
  const [coming, next] = [shown.paragraphs[marked], shown.next];
  if (coming) {
    const uncover = coming.kind === "hint" ? "Show a hint" : "Show the cause";
    const label = isCovered(shown, marked + 1) ? uncover : "Next";
    return button("button.primary", label, () => turn(1), "Next paragraph (J)");
  }
  if (next) return button("button.primary", `Next ${next.kind}`, () => openLesson(next.name), next.title);
  return button("button.primary", "Start screen", () => commands.showStart());
}

/** @param {Lesson} shown */
function drawFoot(shown) {
  const total = shown.paragraphs.length;
  const back = button("button", "Back", () => turn(-1), "Previous paragraph (K)");
  back.disabled = marked === 1;
  const hadFocus = document.activeElement === onward;
  onward = onwardButton(shown);
  const place = [
    make("progress", { max: total, value: marked }),
    make("span.muted", {}, `${marked} of ${total}`),
  ];
  foot.replaceChildren(back, ...place, onward);
  if (hadFocus) onward.focus();
}

/** @param {MouseEvent} event */
async function onClick(event) {
  const number = Number(closest(event, "section")?.dataset.number);
  const { link, node } = closest(event, "[data-link], [data-node]")?.dataset ?? {};
  if (link) {
    event.preventDefault();
    return move("go", number, { link: Number(link) });
  }
  if (node && (number === view.paragraph || (await goTo(number)))) return update({ node }, "same");
  if (!number || closest(event, "a, form") || String(getSelection())) return;
  const isBeingTried = number === view.paragraph && lesson?.paragraphs[number - 1].exercise;
  if (!isBeingTried) goTo(number); // a stray click must not undo the user's work
}

/** @param {number} by */
function turn(by) {
  if (lesson?.paragraphs[view.paragraph + by - 1]) goTo(view.paragraph + by);
}

/**
 * Makes a paragraph the one in hand, and leaves the page as the user has it.
 * @param {number} number
 */
function hold(number) {
  update({ paragraph: number });
}

/** @param {number} number */
function goTo(number) {
  return move("go", number);
}

/** @param {"go" | "solve"} route @param {number} number @param {{link?: number}} [more] */
async function move(route, number, more = {}) {
  const serial = ++moves;
  const isNewParagraph = view.paragraph !== number;
  pause();
  delete document.body.dataset.paragraph;
  hold(number);
  const asked = { view, lesson: view.lesson, paragraph: number, ...more };
  const answer = await request(`lesson/${route}`, asked).catch(showError);
  if (!answer || "waiting" in answer || serial !== moves) return null;
  document.body.classList.toggle("tall-tabs", !SMALL_TABS.includes(answer.view.tab ?? ""));
  camera.resize(); // now, so that the camera aims at the room that is left
  const changes = { ...(answer.isSameGraph ? {} : freshView()), ...answer.view };
  const entry = isNewParagraph ? "same" : "auto"; // `hold` has made one
  statedModel = route === "go" ? answer.status.model : null;
  if (answer.status.model === view.model) update(changes, entry);
  else switchCompilation(answer.status, changes, entry);
  document.body.dataset.paragraph = String(number);
  dispatchEvent(new Event("lesson-moved"));
  return answer;
}
