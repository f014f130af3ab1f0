// Writes JSON, spelling what came from an event as it was spelled there.

import { typeName } from "./text.ts";
import { type Container, deeper, ExactNumber, isContainer, MAX_DEPTH, own, spellings } from "./value.ts";

/** Compact JSON text. Unlike `JSON.stringify`, it takes a `bigint`, keeps digits, and refuses what has no JSON form. */
export function toJson(value: unknown): string {
  return write(value, undefined, MAX_DEPTH);
}

/** The JSON text of a value that takes the place of a column of `row`. */
export function columnJson(value: unknown, row: Container, column: string): string {
  return spelled(value, spellings.get(row)?.numbers?.get(column)) ?? write(value, own(row, column), MAX_DEPTH);
}

function spelled(value: unknown, text: string | undefined): string | undefined {
  return text !== undefined && Object.is(value, Number(text)) ? text : undefined;
}

/** `earlier` is what stood in this place. It lends its spelling to a container that the author made anew. */
function write(value: unknown, earlier: unknown, room: number): string {
  switch (typeof value) {
    case "string":
      return JSON.stringify(value);
    case "number":
      if (!Number.isFinite(value)) throw new Error('JSON has no NaN or infinity; use null, or a string such as "NaN"');
      return String(value);
    case "boolean":
    case "bigint":
      return String(value);
  }
  if (value === null || value instanceof ExactNumber) return String(value);
  if (value instanceof Date && Number.isNaN(value.getTime())) throw new Error("an invalid Date has no JSON form");
  if (isContainer(value)) {
    const { toJSON } = value;
    if (typeof toJSON === "function") return write(toJSON.call(value), earlier, deeper(room));
    if (Array.isArray(value) || typeName(value) === "Object") {
      return writeContainer(value, isContainer(earlier) ? earlier : undefined, deeper(room));
    }
  }
  throw new Error(`a value of type ${typeName(value)} has no JSON form; convert it first, or use null`);
}

function writeContainer(value: Container, earlier: Container | undefined, room: number): string {
  const spelling = spellings.get(value) ?? (earlier && spellings.get(earlier));
  const member = (name: string | number) =>
    spelled(value[name], spelling?.numbers?.get(name)) ?? write(value[name], earlier && own(earlier, name), room);
  if (Array.isArray(value)) return `[${Array.from(value, (_, index) => member(index)).join(",")}]`;
  const names = spelling?.order ? [...new Set([...spelling.order, ...Object.keys(value)])] : Object.keys(value);
  const present = names.filter((name) => own(value, name) !== undefined);
  return `{${present.map((name) => `${JSON.stringify(name)}:${member(name)}`).join(",")}}`;
}
