import assert from "node:assert/strict";
import test from "node:test";
import * as weir from "weir";
import { bind, event, failure, outcome, patch } from "./host.ts";

test("each image is changed from its own value, and null stays", () => {
  const given = event('{"a":1,"b":null}', '{"a":5}');
  const { data, oldData } = patch((event) => event.change(["a", "b"], (n) => Number(n) + 1), given);
  assert.deepEqual([data, oldData], ['{"a":2}', '{"a":6}']);
});

test("an insert gains no before image, and a truncate no row", () => {
  const apply: weir.Apply = (event) => event.set("a", 1);
  assert.equal(patch(apply, event("{}", null, { operation: "insert" })).oldData, null);
  assert.equal(outcome(apply, event(null, null, { operation: "truncate" })).tag, "keep");
});

test("the last of set and remove counts, and reads see it", () => {
  const apply: weir.Apply = (event) => {
    event.set("a", 3);
    event.remove("a");
    event.remove("b");
    event.set("b", new weir.ExactNumber("4.0"));
    event.body = event.row;
  };
  const { data, remove, body } = patch(apply, event('{"a":1,"b":2}'));
  assert.deepEqual([data, remove, body], ['{"b":4.0}', ["a"], { tag: "json", val: '{"b":4.0}' }]);
});

test("pieces start with earlier changes and do not share later ones", () => {
  const apply: weir.Apply = (event) => {
    event.set("a", 0);
    for (const [item, piece] of event.split([1, 2, 3])) {
      if (item === 1) piece.set("b", 1);
      if (item === 2) piece.discard();
    }
  };
  const result = outcome(apply, event("{}"));
  assert(result.tag === "split");
  assert.deepEqual(
    result.val.map((piece) => piece.data),
    ['{"a":0,"b":1}', '{"a":0}'],
  );
});

test("a change after a split fails", () => {
  const apply: weir.Apply = (event) => {
    event.split([1]);
    event.set("a", "***");
  };
  assert.match(failure(apply, event("{}")), /after splitting/);
});

test("a time before 1970 is rounded down", () => {
  const given = event("{}", null, { timestampMicros: -1n });
  assert.equal(patch((event) => event.set("a", event.timestamp), given).data, '{"a":"1969-12-31T23:59:59.999Z"}');
});

test("whatever is thrown fails its event alone", () => {
  const thrown = [new Error("\ud800"), "text", Object.create(null)];
  const apply: weir.Apply = (event) => {
    if (event.has("a")) throw thrown[Number(event.get("a"))];
  };
  const events = ['{"a":0}', "{}", '{"a":1}', '{"a":2}'].map((data) => event(data));
  assert.deepEqual(bind(weir.transform({ name: "test", apply })).apply(events), [
    { tag: "fail", val: "\ufffd" },
    { tag: "keep" },
    { tag: "fail", val: "text" },
    { tag: "fail", val: "the transform threw a value that has no text" },
  ]);
});

test("a returned value is not ignored", () => {
  assert.match(
    failure(() => false, event("{}")),
    /returned a value/,
  );
  assert.match(
    failure(async () => {}, event("{}")),
    /cannot be async/,
  );
});

test("a part that cannot cross to the host fails", () => {
  for (const parts of [
    { partition: -1 },
    { partition: "1" },
    { topic: "\ud800" },
    { headers: [{ name: "h", value: 1 }] },
  ]) {
    assert.match(
      failure((event) => void Object.assign(event, parts), event("{}")),
      /partition|topic|header/,
    );
  }
});
