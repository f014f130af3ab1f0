// Write a Weir transform in JavaScript or TypeScript: export what `transform` returns.

export type { Event } from "./event.ts";
export type { Effect, Names, Plan } from "./plan.ts";
export { type Setting, setting } from "./settings.ts";
export { toJson } from "./stringify.ts";
export { decodeUtf8, encodeUtf8 } from "./text.ts";
export { type Apply, type Transform, transform } from "./transform.ts";
export { ExactNumber, isObject, type Json, type JsonObject, type ReadonlyJson, type Row } from "./value.ts";
export type { Column, Header, Operation, Part, Table } from "./wit.ts";
