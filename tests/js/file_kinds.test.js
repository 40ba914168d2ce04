import assert from "node:assert/strict";
import { test } from "node:test";
import {
  endingOf,
  hasModel,
  isExpected,
  kernelDumps,
  withoutProfilerFiles,
} from "../../assets/shell/file_kinds.js";

const chosen = (path, ...bytes) => ({ path, file: new Blob([new Uint8Array(bytes)]) });

const CASES = [
  ["a model among tensors", true, [chosen("x.npy"), chosen("net.ONNX")]],
  ["tensors alone", false, [chosen("x.npy"), chosen("y.bin")]],
  ["a folder of tensors with a note in it", false, [chosen("set/x.npy"), chosen("set/README")]],
  ["a file of no known kind", true, [chosen("notes.pdf")]],
  ["a ModelProto in a .pb", true, [chosen("a.pb", 0x08, 0x07, 0x12, 0x01, 0x61)]],
  [
    "a TensorProto with a size of two bytes",
    false,
    [chosen("a.pb", 0x08, 0xe0, 0x01, 0x08, 0x03, 0x10, 0x01)],
  ],
  ["a TensorProto with packed sizes", false, [chosen("a.pb", 0x0a, 0x02, 0x01, 0x03, 0x10, 0x01)]],
  ["a .pb that ends inside a number", true, [chosen("a.pb", 0x08, 0xff)]],
];

for (const [name, expected, files] of CASES)
  test(`${name} is ${expected ? "" : "not "}opened as a model`, async () => {
    assert.equal(await hasModel(files), expected);
  });

test("outputs are told from inputs by a word of the file's name", () => {
  const outputs = ["output_0.pb", "model_outputs.npz", "golden.npy", "expectedLogits.npy", "OUT.bin"];
  const inputs = ["input_0.pb", "golden_inputs.npz", "x.npy", "layout.npy", "dropout_mask.npy"];
  assert.deepEqual([...outputs, ...inputs].filter(isExpected), outputs);
});

test("a chip's files are known by their names", () => {
  const chosen = (...paths) => paths.map((path) => ({ path, file: new Blob() }));
  const paths = (files) => files.map(({ path }) => path);
  const dumps = ["d/0/Conv2D.a_b.3.2.1704081600000000", "d/0/42", "d/0/mapping.csv"];
  assert.deepEqual(paths(kernelDumps(chosen("m.onnx", ...dumps, "d/notes.txt"))), dumps);
  assert.deepEqual(kernelDumps(chosen("m.onnx", "42")), []);
  const profiled = chosen("m.om", "PROF/out/op_summary_1.csv", "PROF/out/msprof.json");
  assert.deepEqual(paths(withoutProfilerFiles(profiled)), ["m.om", "PROF/out/op_summary_1.csv"]);
  const endings = ["a/fusion_result.json", "a/op_summary_1.csv", "a/labels.csv", "x.CSV"].map(endingOf);
  assert.deepEqual(endings, ["fusion_result.json", ".csv", "", ".csv"]);
});
