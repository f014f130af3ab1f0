// Reads JSON without losing a digit or the order of members. The host has checked the text, so it is valid.

import { type Container, define, ExactNumber, MAX_DEPTH, type Spelling, spellings, UNPARSED } from "./value.ts";

// The built-in parser recurses, and this many levels are safe on a guest's stack.
const SAFE_DEPTH = 512;
// Converting an integer costs time quadratic in its length.
const MAX_BIGINT_DIGITS = 4300;
const LONG_NUMBER = /\d{16}/;
const INTEGER = /^-?\d+$/;
const SCALAR = /[^\s,\]}]+/y;

export function parse(text: string): unknown {
  return refine(text, parseRoughly(text));
}

/** The built-in parser's quick reading, in which only strings, booleans and nulls are sure to be right. */
export function parseRoughly(text: string): unknown {
  const mayBeDeep = text.length > 2 * SAFE_DEPTH && count(text, "[") + count(text, "{") > SAFE_DEPTH;
  return mayBeDeep ? undefined : JSON.parse(text);
}

/** The exact value of `text`, given what `parseRoughly` made of it. */
export function refine(text: string, rough: unknown): unknown {
  const isExact = rough !== undefined && JSON.stringify(rough) === text && !LONG_NUMBER.test(text);
  // The levels beyond the limit are for the row itself, and for the one at which a walk is refused.
  return isExact ? rough : new Parser(text).value(MAX_DEPTH + 2);
}

/** Stops counting where more makes no difference. */
function count(text: string, bracket: string): number {
  let found = 0;
  for (let at = text.indexOf(bracket); at >= 0 && found <= SAFE_DEPTH; at = text.indexOf(bracket, at + 1)) found++;
  return found;
}

class Parser {
  readonly #text: string;
  #at = 0;
  /** The text of the last number read. */
  #digits = "";

  constructor(text: string) {
    this.#text = text;
  }

  value(room: number): unknown {
    const first = this.#peek();
    if (first === '"') return this.#string();
    if (first === "{" || first === "[") return room === 0 ? this.#skip() : this.#container(first === "[", room - 1);
    SCALAR.lastIndex = this.#at;
    const token = SCALAR.exec(this.#text)?.[0] ?? "";
    this.#at += token.length;
    if (first === "n") return null;
    if (first === "t" || first === "f") return first === "t";
    this.#digits = token;
    return number(token);
  }

  /** The next character that is not white space. */
  #peek(): string {
    for (; this.#at < this.#text.length; this.#at++) {
      const next = this.#text[this.#at] as string;
      if (next > " ") return next;
    }
    throw new Error("the JSON text ends early");
  }

  #string(): string {
    const text = this.#text;
    const start = this.#at;
    let end = start;
    let backslashes: number;
    do {
      end = text.indexOf('"', end + 1);
      for (backslashes = 0; text[end - backslashes - 1] === "\\"; ) backslashes++;
    } while (backslashes % 2 === 1);
    this.#at = end + 1;
    return JSON.parse(text.slice(start, end + 1));
  }

  #container(isArray: boolean, room: number): Container {
    const container = (isArray ? [] : {}) as Container;
    const names: string[] = [];
    const spelling: Spelling = {};
    this.#at++;
    for (let index = 0; this.#peek() !== (isArray ? "]" : "}"); index++) {
      if (index > 0) this.#at++;
      const name = isArray ? index : this.#name();
      if (typeof name === "string") {
        names.push(name);
        if (name >= "0" && name < ":") spelling.order = names;
      }
      const member = this.value(room);
      define(container, name, member);
      if (typeof member === "number" && String(member) !== this.#digits) {
        spelling.numbers ??= new Map();
        spelling.numbers.set(name, this.#digits);
      } else {
        // Of two members with one name, the last counts.
        spelling.numbers?.delete(name);
      }
    }
    this.#at++;
    if (spelling.numbers || spelling.order) spellings.set(container, spelling);
    return container;
  }

  #name(): string {
    this.#peek();
    const name = this.#string();
    this.#peek();
    this.#at++;
    return name;
  }

  /** Passes over what lies so deep that nobody may read it, so that the row's other columns stay usable. */
  #skip(): unknown {
    let depth = 0;
    do {
      const next = this.#peek();
      if (next === '"') {
        this.#string();
        continue;
      }
      if (next === "[" || next === "{") depth++;
      if (next === "]" || next === "}") depth--;
      this.#at++;
    } while (depth > 0);
    return UNPARSED;
  }
}

function number(text: string): number | bigint | ExactNumber {
  const nearest = Number(text);
  if (Number.isSafeInteger(nearest) && String(nearest) === text) return nearest;
  if (INTEGER.test(text) && text !== "-0") {
    return text.length <= MAX_BIGINT_DIGITS ? BigInt(text) : new ExactNumber(text);
  }
  const fits = Number.isFinite(nearest) && significant(String(nearest)) === significant(text);
  return fits ? nearest : new ExactNumber(text);
}

/** A number's digits, without sign, point, exponent and the zeros at either end. */
function significant(text: string): string {
  const digits = text.replace(/[eE].*|[-.]/g, "");
  let start = 0;
  let end = digits.length;
  while (digits[start] === "0") start++;
  while (end > start && digits[end - 1] === "0") end--;
  return digits.slice(start, end);
}
