// Runs in the page before its own scripts, and notes what benchmarks/page.py reports.

window.probe = { steps: [], frames: [], longest: 0, pressed: null };

new PerformanceObserver((list) => {
  for (const task of list.getEntries()) probe.longest = Math.max(probe.longest, task.duration);
}).observe({ type: "longtask", buffered: true });

// Cytoscape draws in the next animation frame, and a task queued from that frame runs once it is painted.
probe.painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));

probe.shows = async (selector) => {
  while (!document.querySelector(selector)) await new Promise((done) => setTimeout(done, 10));
  await probe.painted();
};

probe.watchSteps = () => {
  new MutationObserver(async ([{ oldValue }]) => {
    const step = document.body.dataset.step;
    if (step === oldValue) return;
    await probe.painted();
    probe.steps.push([step, performance.now() - probe.pressed]);
  }).observe(document.body, { attributeFilter: ["data-step"], attributeOldValue: true });
  let last = null;
  const frame = (now) => {
    if (last) probe.frames.push(now - last);
    last = document.body.dataset.moving ? now : null;
    requestAnimationFrame(frame);
  };
  requestAnimationFrame(frame);
};

probe.idleRate = async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const start = await frame();
  for (let count = 1; count < 60; count++) await frame();
  return 60_000 / ((await frame()) - start);
};

addEventListener("keydown", (event) => (probe.pressed = event.timeStamp), { capture: true });
