import assert from "node:assert/strict";
import test from "node:test";
import * as weir from "weir";
import { serve } from "../sdk/component.ts";
import { bind, event } from "./host.ts";

const hide = weir.transform({
  name: "hide",
  settings: {
    columns: weir.setting.list(weir.setting.columnName()),
    keep: weir.setting.integer().default(1).describe("How many"),
    side: weir.setting.oneOf("left", "right").optional(),
  },
  bind(settings, plan) {
    settings satisfies { columns: string[]; keep: number; side: "left" | "right" | undefined };
    plan.change(settings.columns, { kind: "text", hides: true });
    return (event) => event.change("b", String);
  },
});

function planned(declare: (plan: weir.Plan) => unknown) {
  return bind(weir.transform({ name: "test", bind: (_, plan) => void declare(plan) })).plan();
}

test("a name is a glob with an optional table", () => {
  const expected = {
    a: ["a"],
    "a*a": ["aba"],
    "*b*": ["aba", "b*"],
    "shop.*:a": ["a"],
    "other:a": [],
    "b\\*": ["b*"],
    "x\\:y\\/z": ["x:y/z"],
  };
  for (const [name, columns] of Object.entries(expected)) {
    const { reads, unmatched } = bind(hide, JSON.stringify({ columns: [name] }), ["a", "aba", "b*", "x:y/z"]).plan();
    assert.deepEqual([reads, unmatched], [columns, columns.length > 0 ? [] : [name]]);
  }
});

test("a malformed name or a path is refused", () => {
  for (const name of ["", ":a", "t:", "a:b:c", "a/b", "a".repeat(1025)]) {
    assert.throws(() => bind(hide, JSON.stringify({ columns: [name] })), /column/);
  }
});

test("a change declares its effect", () => {
  const write = (name: string) => ({
    column: { name, kind: "text", nullable: false },
    hides: true,
    keepsDistinct: false,
    paths: [],
  });
  assert.deepEqual(bind(hide, '{"columns":"b, a"}').plan().writes, [write("a"), write("b")]);
});

test("changing a column that is not read fails", () => {
  assert.deepEqual(bind(hide, '{"columns":["a"]}').apply([event('{"a":1}')]), [
    { tag: "fail", val: "the plan does not read column b; name it in `plan.change`" },
  ]);
});

test("only a plan that skips apply needs no function", () => {
  const { renames, key, keeps, perEvent } = planned((plan) => {
    plan.rename("a", "c");
    plan.setKey(["b", "a"]);
    plan.keepOnly("*");
    plan.skipApply();
  });
  assert.deepEqual([renames, key, keeps, perEvent], [[["a", "c"]], ["b", "a"], ["a", "b"], false]);
  assert.throws(() => planned((plan) => plan.readAll()), /must return the function/);
});

test("a promise is not lost to writeAny or a misspelling", () => {
  assert.throws(() => planned((plan) => [plan.write("a", { hides: true }), plan.writeAny()]), /cannot promise/);
  assert.throws(() => planned((plan) => plan.change("a", { hide: true } as weir.Effect)), /has no `hide`/);
});

test("the schema follows the settings", () => {
  const [{ settings }] = JSON.parse(serve({ hide, default: hide }).describe()).transforms;
  assert.deepEqual(settings.required, ["columns"]);
  assert.deepEqual(settings.properties, {
    columns: { type: "array", items: { type: "string", format: "column-name" } },
    keep: { type: "integer", default: 1, description: "How many" },
    side: { type: "string", enum: ["left", "right"] },
  });
});

test("a wrong setting is named and not quoted", () => {
  for (const [config, message] of Object.entries({
    "{}": "the setting `columns` is required",
    "[]": "the settings are not an object",
    '{"columns":[7]}': "the setting `columns[0]` must be of type string",
    '{"columns":[],"keep":1.5}': "the setting `keep` must be of type integer, within ±(2^53 − 1)",
    '{"columns":[],"side":"secret"}': "the setting `side` must be one of left, right",
    '{"colums":[]}': "there is no setting `colums`; the settings are: columns, keep, side",
  })) {
    assert.throws(
      () => bind(hide, config),
      (thrown) => thrown === message,
    );
  }
});

test("a project needs a transform, and each needs its own name", () => {
  assert.throws(() => serve({ helper() {} }), /exports no transform/);
  assert.throws(() => serve({ hide, twin: weir.transform({ name: "hide", apply() {} }) }), /two transforms/);
});
