import assert from "node:assert/strict";
import test from "node:test";
import * as weir from "weir";
import { event, failure, outcome, patch } from "./host.ts";

const NUMBERS = ["1.10", "-0", "-0.0", "1e5", "1E400", "1e-400", "9007199254740993", "7".repeat(5000)];
const TEXTS = [
  ...NUMBERS,
  '"\u{1f600}\\ud800\\\\"',
  '{"b":[1.0,{}],"2":0.10,"1":null}',
  '{"__proto__":{"x":1.0},"toJSON":1}',
  "[".repeat(128) + "]".repeat(128),
];

function read(text: string): unknown {
  const values: unknown[] = [];
  outcome((event) => void values.push(event.get("a")), event(`{"a":${text}}`));
  return values[0];
}

function changed(text: string, change: (value: weir.Json) => unknown): string | null {
  return patch((event) => event.change("a", change), event(`{"a":${text}}`)).data;
}

test("a number is a plain number unless that would change its value", () => {
  assert.equal(read("1.10"), 1.1);
  assert.equal(read("0.00"), 0);
  assert.equal(read("1e21"), 1e21);
  assert.equal(read("9007199254740991"), 9007199254740991);
  assert.equal(read("9007199254740992"), 9007199254740992n);
  assert.deepEqual(read("[-9007199254740993]"), [-9007199254740993n]);
  for (const text of ["1.00000000000000000001", "1E400", "1e-400"]) {
    assert(read(text) instanceof weir.ExactNumber);
    assert.equal(String(read(text)), text);
  }
});

test("an exact copy keeps digits and order", () => {
  for (const text of TEXTS) {
    assert.equal(patch((event) => event.set("b", event.exact("a")), event(`{"a":${text}}`)).data, `{"b":${text}}`);
  }
});

test("a container that is moved whole keeps digits and order", () => {
  for (const text of TEXTS.slice(0, -1)) {
    const given = event(`{"z":${text},"1":[${text}]}`);
    assert.equal(patch((event) => event.set("b", event.row), given).data, `{"b":${given.data}}`);
  }
});

test("a value that is handed back is not an edit", () => {
  for (const text of [...TEXTS, '["\\u00e9", 1 ]', '{"x":1.10,"x":1.1}']) {
    assert.equal(outcome((event) => event.change("a", (value) => value), event(`{"a":${text}}`)).tag, "keep");
  }
});

test("what stays in its place keeps its digits and order in a new container", () => {
  const spread = (doc: weir.Json) => weir.isObject(doc) && { ...doc, x: 2, y: undefined, 0: true };
  assert.equal(changed('{"z":1.10,"5":[2.0],"x":1.0,"y":1}', spread), '{"a":{"z":1.10,"5":[2.0],"x":2,"0":true}}');
  const mapped = (list: weir.Json) => Array.isArray(list) && list.map((item) => (item === 2 ? 3 : item));
  assert.equal(changed("[1.10,2.0]", mapped), '{"a":[1.10,3]}');
});

test("a value that is too deep fails only when it is read", () => {
  for (const depth of [129, 130, 100_000]) {
    const given = event(`{"a":${"[".repeat(depth)}"]"${"]".repeat(depth)},"b":1.0}`);
    assert.match(
      failure((event) => void event.get("a"), given),
      /more than 128 levels/,
    );
    assert.match(
      failure((event) => event.change("a", (a) => a), given),
      /more than 128 levels/,
    );
    assert.equal(patch((event) => event.change("b", (n) => Number(n) + 1), given).data, '{"b":2}');
    assert.equal(patch((event) => event.set("a", null), given).data, '{"a":null}');
  }
});

test("a change in place is refused", () => {
  assert.match(
    failure((event) => void Object.assign(event.get("a") ?? {}, { x: 2 }), event('{"a":{"x":1}}')),
    /^TypeError/,
  );
});

test("a value with no JSON form fails", () => {
  const cycle: unknown[] = [];
  cycle.push(cycle);
  for (const value of [undefined, [undefined], NaN, new Map(), new Uint8Array(1), new Date(NaN), () => 1, cycle]) {
    assert.match(
      failure((event) => event.set("a", value), event("{}")),
      /no JSON form|no NaN|holds itself/,
    );
  }
  assert.equal(weir.toJson([new Date(0), new weir.ExactNumber("1.50")]), '["1970-01-01T00:00:00.000Z",1.50]');
  assert.throws(() => new weir.ExactNumber('1,"x":2'), /JSON number/);
});

test("a name that every object inherits is not a column", () => {
  const apply: weir.Apply = (event) => event.set("a", [event.has("constructor"), typeof event.get("__proto__")]);
  assert.equal(patch(apply, event("{}")).data, '{"a":[false,"undefined"]}');
});

test("text goes to UTF-8 and back", () => {
  const text = "a%41\0é\u{1f600}";
  assert.deepEqual(weir.encodeUtf8(text), new TextEncoder().encode(text));
  assert.equal(weir.decodeUtf8(weir.encodeUtf8(text)), text);
  assert.throws(() => weir.decodeUtf8(Uint8Array.of(0xff)), /not UTF-8/);
});
