// JSON values as an author sees them, and what has to be remembered beside them to write them back unchanged.

/** An integer beyond ±(2^53 − 1) is a `bigint`. Any other number that a double would round is an `ExactNumber`. */
export type Json = null | boolean | string | number | bigint | ExactNumber | Json[] | JsonObject;
export type JsonObject = { [name: string]: Json };

export type ReadonlyJson = Exclude<Json, Json[] | JsonObject> | readonly ReadonlyJson[] | Row;
export type Row = { readonly [name: string]: ReadonlyJson };

const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;

/** A number that is written with exactly these digits. In arithmetic it becomes the nearest double. */
export class ExactNumber {
  readonly #text: string;

  constructor(text: string) {
    if (typeof text !== "string" || !NUMBER.test(text)) {
      throw new Error('an ExactNumber takes the text of a JSON number, such as "1.50"');
    }
    this.#text = text;
  }

  valueOf(): number {
    return Number(this.#text);
  }

  toString(): string {
    return this.#text;
  }

  /** `JSON.stringify` cannot write the digits as a number, so it gets them as a string. */
  toJSON(): string {
    return this.#text;
  }
}

/** Whether a value is a JSON object: not null, an array or an `ExactNumber`. */
export function isObject(value: Json | undefined): value is JsonObject;
export function isObject(value: unknown): value is Row;
export function isObject(value: unknown): boolean {
  return isContainer(value) && !Array.isArray(value);
}

/** An object or an array, with an array's indexes taken as names. */
export type Container = Record<string | number, unknown>;

export function isContainer(value: unknown): value is Container {
  return typeof value === "object" && value !== null && !(value instanceof ExactNumber);
}

/** What JavaScript forgets about the text of an object or array. */
export interface Spelling {
  /** The members that would be written differently, such as 1.10. */
  numbers?: Map<string | number, string>;
  /** The order of the members, if some have names like "2", which JavaScript puts first. */
  order?: string[];
}

export const spellings = new WeakMap<object, Spelling>();

export const MAX_DEPTH = 128;

/** Stands for what lies too deep to be parsed. The limit stops every walk before it gets there. */
export const UNPARSED = Object.freeze([]);

export function deeper(room: number): number {
  if (room === 0) throw new Error(`a value is nested more than ${MAX_DEPTH} levels deep, or holds itself`);
  return room - 1;
}

export function own(container: Container, name: string | number): unknown {
  return Object.hasOwn(container, name) ? container[name] : undefined;
}

export function define(container: Container, name: string | number, value: unknown): void {
  if (name === "__proto__") {
    Object.defineProperty(container, name, { value, enumerable: true, writable: true, configurable: true });
  } else {
    container[name] = value;
  }
}

/** Makes a parsed value read-only: a change in place would reach neither the patch nor the other image. */
export function frozen(value: unknown, room = MAX_DEPTH): ReadonlyJson {
  if (isContainer(value)) {
    const inner = deeper(room);
    if (!Object.isFrozen(value)) {
      for (const member of Object.values(value)) if (typeof member === "object") frozen(member, inner);
      Object.freeze(value);
    }
  }
  return value as ReadonlyJson;
}

/** A copy of a parsed value that may be changed. With `exact`, a number such as 1.10 becomes an `ExactNumber`. */
export function copied(value: unknown, exact = false, room = MAX_DEPTH): Json {
  if (!isContainer(value)) return value as Json;
  const inner = deeper(room);
  const spelling = spellings.get(value);
  const member = (name: string | number) => {
    const text = exact ? spelling?.numbers?.get(name) : undefined;
    return text === undefined ? copied(value[name], exact, inner) : new ExactNumber(text);
  };
  const copy = Array.isArray(value)
    ? value.map((_, index) => member(index))
    : Object.fromEntries(Object.keys(value).map((name) => [name, member(name)]));
  if (spelling) spellings.set(copy, spelling);
  return copy;
}
