import assert from "node:assert/strict";
import { test } from "node:test";
import { withChanges } from "../../assets/state/view_changes.js";

const view = Object.freeze({
  step: "fuse_ops",
  rewrite: 2,
  opened: ["a", "b"],
  closed: ["c"],
  choices: { memory: "Run" },
});

test("a step starts at no rewrite, unless one is named", () => {
  assert.equal(withChanges(view, { step: "prune" }).rewrite, 0);
  assert.equal(withChanges(view, { step: "prune", rewrite: 5 }).rewrite, 5);
  assert.equal(withChanges(view, { node: "conv" }).rewrite, 2);
});

test("choices are merged", () => {
  assert.deepEqual(withChanges(view, { choices: { rule: "gelu" } }).choices, { memory: "Run", rule: "gelu" });
});

test("a group is open or closed, never both, and the latest comes first", () => {
  const groups = ({ opened, closed }) => [opened, closed];
  assert.deepEqual(groups(withChanges(view, { open: "c" })), [["c", "a", "b"], []]);
  assert.deepEqual(groups(withChanges(view, { open: "b" })), [["b", "a"], ["c"]]);
  assert.deepEqual(groups(withChanges(view, { close: "a" })), [["b"], ["a", "c"]]);
});
