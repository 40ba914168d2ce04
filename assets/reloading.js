// `--watch`: asks whether a file has been saved (app/editing/reloading.py), and follows it in place.

import { Refusal, request, tell } from "./api.js";
import { make } from "./dom.js";
import { onStart } from "./hooks.js";
import { lessonStamp, reloadLesson } from "./lesson.js";
import { adopt, view } from "./view.js";

const POLL_MS = 400;
const RETRY_MS = 3000;

const banner = make("div", { id: "broken-save", role: "alert", hidden: true });
let lessonMistake = "";

onStart(() => {
  document.getElementById("stage").append(banner);
  poll();
});

async function poll() {
  const { model, lesson } = view;
  const answer = await request("watch", { view, lesson }).catch(() => null); // others tell of a lost server
  if (answer && !answer.isWatching) return;
  if (answer && model === view.model && lesson === view.lesson) await follow(answer);
  setTimeout(poll, answer ? POLL_MS : RETRY_MS);
}

async function follow({ status, broken, lessonStamp: stamp }) {
  if (!view.lesson) lessonMistake = "";
  if (lessonStamp() && stamp && stamp !== lessonStamp()) {
    lessonMistake = await reloadLesson(stamp).then(() => "", mistakeOf);
  } else if (status) {
    adopt(status, { rewrite: 0 }, "same");
    tell("Saved, and compiled again.");
  }
  showMistake(broken || lessonMistake);
}

function mistakeOf(error) {
  if (error instanceof Refusal) return error.message;
  throw error;
}

function showMistake(message) {
  banner.hidden = !message;
  if (message && banner.lastChild?.textContent !== message)
    banner.replaceChildren(
      make("strong", {}, "The last save cannot be used, so this is the one before."),
      message,
    );
}
