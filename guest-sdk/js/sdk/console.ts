import { toJson } from "./stringify.ts";
import { encodeUtf8 } from "./text.ts";

export type Console = Record<"log" | "info" | "warn" | "error" | "debug", (...values: unknown[]) => void>;

/** A `console` that hands each line to `write`. */
export function consoleOn(write: (bytes: Uint8Array) => void): Console {
  const log = (...values: unknown[]) => write(encodeUtf8(`${values.map(show).join(" ").toWellFormed()}\n`));
  return { log, info: log, warn: log, error: log, debug: log };
}

function show(value: unknown): string {
  if (value instanceof Error) return `${value}\n${value.stack ?? ""}`.trimEnd();
  if (typeof value !== "object") return String(value);
  try {
    return toJson(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}
