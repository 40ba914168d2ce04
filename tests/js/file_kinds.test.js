import assert from "node:assert/strict";
import { test } from "node:test";
import { hasModel, isExpected } from "../../assets/shell/file_kinds.js";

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
