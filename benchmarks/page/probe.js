// Runs in the page before its own scripts, and notes what benchmarks/page/timings.py reports.

/** @returns {Promise<number>} */
const nextFrame = () => new Promise(requestAnimationFrame);

const probe = {
  /** @type {[string | undefined, number][]} Each step, and its milliseconds from key to first frame. */
  steps: [],
  /** @type {number[]} The length of each frame of an animation. */
  frames: [],
  longest: 0,
  pressed: 0,

  /** Cytoscape draws in the next frame, and a task queued from that frame runs once it is painted. */
  painted: () => new Promise((done) => requestAnimationFrame(() => setTimeout(done))),

  /** @param {string} selector */
  async shows(selector) {
    while (!document.querySelector(selector)) await new Promise((done) => setTimeout(done, 10));
    await probe.painted();
  },

  watchSteps() {
    new MutationObserver(async ([{ oldValue }]) => {
      const step = document.body.dataset.step;
      if (step === oldValue) return;
      await probe.painted();
      probe.steps.push([step, performance.now() - probe.pressed]);
    }).observe(document.body, { attributeFilter: ["data-step"], attributeOldValue: true });
    let last = 0;
    /** @param {number} now */
    const frame = (now) => {
      if (last) probe.frames.push(now - last);
      last = document.body.dataset.moving ? now : 0;
      requestAnimationFrame(frame);
    };
    requestAnimationFrame(frame);
  },

  async idleRate() {
    const start = await nextFrame();
    for (let count = 1; count < 60; count++) await nextFrame();
    return 60_000 / ((await nextFrame()) - start);
  },
};

Object.assign(window, { probe });

new PerformanceObserver((list) => {
  for (const task of list.getEntries()) probe.longest = Math.max(probe.longest, task.duration);
}).observe({ type: "longtask", buffered: true });

addEventListener(
  "keydown",
  (event) => {
    probe.pressed = event.timeStamp;
  },
  { capture: true },
);
