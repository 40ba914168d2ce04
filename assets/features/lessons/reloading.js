// `--watch`: asks whether a file has been saved (app/editing/reloading.py), and follows it in place.

import { request } from "../../lib/api.js";
import { make, query } from "../../lib/dom.js";
import { UserError } from "../../lib/errors.js";
import { showToast } from "../../lib/toast.js";
import { onStart } from "../../state/hooks.js";
import { switchCompilation } from "../../state/status.js";
import { view } from "../../state/view.js";
import { lessonStamp, reloadLesson } from "./lesson.js";

const POLL_MS = 400;
const RETRY_MS = 3000;

const banner = make("div", { id: "broken-save", role: "alert", hidden: true });
let lessonMistake = "";

onStart(() => {
  query("#stage").append(banner);
  poll();
});

async function poll() {
  const { model, lesson } = view;
  const answer = await request("watch", { view, lesson }).catch(() => null); // others tell of a lost server
  if (answer && !answer.isWatching) return;
  if (answer && model === view.model && lesson === view.lesson) await follow(answer);
  setTimeout(poll, answer ? POLL_MS : RETRY_MS);
}

/** @param {Routes["watch"]} answer */
async function follow({ status, broken, lessonStamp: stamp }) {
  if (!view.lesson) lessonMistake = "";
  if (lessonStamp() && stamp && stamp !== lessonStamp()) {
    lessonMistake = await reloadLesson(stamp).then(() => "", mistakeOf);
  } else if (status) {
    switchCompilation(status, { rewrite: 0 }, "same");
    showToast("Saved, and compiled again.");
  }
  showMistake(broken || lessonMistake);
}

/** @param {unknown} error */
function mistakeOf(error) {
  if (error instanceof UserError) return error.message;
  throw error;
}

/** @param {string} message */
function showMistake(message) {
  banner.hidden = !message;
  if (message && banner.lastChild?.textContent !== message)
    banner.replaceChildren(
      make("strong", {}, "The last save cannot be used, so this is the one before."),
      message,
    );
}
