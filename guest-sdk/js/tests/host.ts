// Calls a transform with the values of the WIT, as the host does.

import assert from "node:assert/strict";
import * as weir from "weir";
import { serve } from "../sdk/component.ts";
import type * as wit from "../sdk/wit.ts";

export function bind(transform: weir.Transform, config = "{}", names = ["a", "b"]) {
  const columns = names.map((name) => ({ name, kind: "json", nullable: false }));
  const table = { name: "shop.users", columns, key: [], complete: true, topic: null };
  return serve({ transform }).Transform.bind(transform.name, config, table);
}

export function event(data: string | null, oldData: string | null = null, rest: Partial<wit.Event> = {}): wit.Event {
  const parts = { key: null, topic: null, partition: null, headers: null, metadata: null, body: null };
  return { operation: "update", timestampMicros: 0n, data, oldData, ...parts, ...rest };
}

export function outcome(apply: weir.Apply, given: wit.Event): wit.Outcome {
  const [result] = bind(weir.transform({ name: "test", apply })).apply([given]);
  assert(result);
  return result;
}

export function patch(apply: weir.Apply, given: wit.Event): wit.Patch {
  const result = outcome(apply, given);
  assert(result.tag === "edit", JSON.stringify(result));
  return result.val;
}

export function failure(apply: weir.Apply, given: wit.Event): string {
  const result = outcome(apply, given);
  assert(result.tag === "fail", JSON.stringify(result));
  return result.val;
}
