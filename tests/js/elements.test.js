import assert from "node:assert/strict";
import { test } from "node:test";
import { edgeData } from "../../assets/canvas/elements.js";

const source = { x: 50, y: 10, width: 80, height: 20 };
const target = { x: 50, y: 130, width: 80, height: 20 };
const through = (control) =>
  edgeData({ points: [[50, 20], control, [50, 120]], label_at: [56, 70] }, source, target);

test("a route that barely strays is drawn straight", () => {
  const { isCurved, distances } = through([51, 70]);
  assert.deepEqual([isCurved, distances], [false, [0]]);
});

test("a control point is given along and across the line between the ends", () => {
  const { isCurved, weights, distances } = through([20, 45]);
  assert.deepEqual([isCurved, weights, distances], [true, [0.25], [30]]);
});

test("the ends and the label are relative to their nodes", () => {
  const { start, end, labelX, labelY } = through([50, 70]);
  assert.deepEqual([start, end, labelX, labelY], ["0% 50%", "0% -50%", 6, 60]);
});
