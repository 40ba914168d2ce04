import assert from "node:assert/strict";
import { test } from "node:test";
import { addressOf, readAddress } from "../../assets/state/address.js";
import { addField, shareChoices } from "../../assets/state/hooks.js";

addField("opened", []);
addField("node", "");
addField("tab", "");
addField("rewrite", 0);
addField("split", false);
shareChoices("memory");

const initial = readAddress("");

test("a view comes back from its address", () => {
  const view = {
    opened: ["a&b", "c,d"],
    node: "/x?y=#",
    tab: "memory",
    rewrite: 3,
    split: true,
    choices: { memory: "Run" },
  };
  assert.deepEqual(readAddress(String(addressOf(view))), view);
});

test("initial values and private choices stay out of the address", () => {
  assert.equal(String(addressOf({ ...initial, choices: { triageStamp: "7" } })), "");
});

test("nonsense in an address is read as the initial value", () => {
  assert.deepEqual(readAddress("?rewrite=x&split=maybe&opened=&unknown=1"), initial);
  assert.equal(readAddress("?rewrite=-4").rewrite, 0);
});

test("a long list is cut short, and costs no other field its place", () => {
  const opened = Array.from({ length: 5000 }, (_, number) => `group:${number}`);
  const address = addressOf({ ...initial, opened, node: "conv" });
  assert.ok(String(address).length < 6100);
  assert.deepEqual([address.get("node"), address.get("opened")], ["conv", "group:0"]);
});
