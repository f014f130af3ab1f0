// The conformance guest: every SDK has the same three transforms, and passes the same cases with them.

import * as weir from "weir";

function seen(doc: weir.Json): weir.Json {
  if (!weir.isObject(doc)) throw new Error("the value is not an object");
  return { ...doc, seen: true };
}

function next(n: weir.Json): weir.Json {
  if (typeof n === "bigint") return n + 1n;
  if (typeof n === "number") return n + 1;
  throw new Error("the value is not a number");
}

function splitItems(event: weir.Event): void {
  const items = event.exact("items");
  if (!Array.isArray(items)) throw new Error("column items is not an array");
  for (const [item, piece] of event.split(items)) {
    piece.set("item", item);
    piece.remove("items");
  }
}

export const rows = weir.transform({
  name: "rows",
  description: "Does what the column `do` says",
  discards: true,
  splits: true,
  apply(event) {
    switch (event.get("do")) {
      case "nested":
        return event.change("doc", seen);
      case "add":
        return event.set("added", '\u{1f600}"\n');
      case "copy":
        return event.has("doc") ? event.set("copy", event.exact("doc")) : undefined;
      case "remove":
        return event.remove("note");
      case "null":
        return event.change("note", () => null);
      case "count":
        return event.change("n", next);
      case "time":
        return event.set("micros", String(event.timestampMicros));
      case "discard":
        return event.discard();
      case "split":
        return splitItems(event);
      case "fail":
        event.set("added", 1);
        throw new Error("told to fail");
      case "crash":
        return event.set("added", (event.get("no such column") as string).length);
      default:
        return event.change(Object.keys(event.row), (value) => value);
    }
  },
});

export const parts = weir.transform({
  name: "parts",
  description: "Sets the topic, the partition and headers",
  settings: { suffix: weir.setting.string() },
  bind({ suffix }, plan) {
    if (suffix === "") throw new Error("suffix is empty");
    plan.readParts("topic", "key", "headers");
    plan.writeParts("topic", "partition", "headers");
    return (event) => {
      event.topic += suffix;
      event.partition = 0;
      event.addHeader("operation", event.operation);
      event.addHeader("key", weir.toJson(event.key ?? null));
      event.addHeader("none");
    };
  },
});

export const body = weir.transform({
  name: "body",
  description: "Sends the column `doc` in place of the envelope",
  bind(_, plan) {
    plan.read("doc");
    plan.writeParts("body");
    return (event) => {
      event.body = event.exact("doc") ?? null;
    };
  },
});
