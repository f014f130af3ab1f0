import { parse, parseRoughly, refine } from "./parse.ts";
import { columnJson } from "./stringify.ts";
import { type Container, copied, ExactNumber, frozen, type Json, own, type Row, spellings } from "./value.ts";

/** One of an event's two rows, and the columns of it that have really changed. */
export class Image {
  readonly #text: string;
  #original: Container;
  /** Most transforms touch only text, and so never pay for exact numbers. */
  #isExact: boolean;
  /** The JSON text of each column that differs from the original, or null if it was removed. */
  #edits: Map<string, string | null> | undefined;

  constructor(text: string) {
    const rough = parseRoughly(text);
    this.#text = text;
    this.#isExact = rough === undefined;
    this.#original = (rough ?? refine(text, rough)) as Container;
  }

  #exactOriginal(): Container {
    if (!this.#isExact) {
      this.#original = refine(this.#text, this.#original) as Container;
      this.#isExact = true;
    }
    return this.#original;
  }

  /** The value as it now stands, or undefined. It must be frozen or copied before an author gets it. */
  peek(column: string): unknown {
    const edit = this.#edits?.get(column);
    if (edit !== undefined) return edit === null ? undefined : parse(edit);
    const value = own(this.#original, column);
    const mayBeRough = typeof value === "number" || (typeof value === "object" && value !== null);
    return mayBeRough ? this.#exactOriginal()[column] : value;
  }

  exact(column: string): Json | undefined {
    const value = this.peek(column);
    if (typeof value !== "number") return copied(value, true);
    const text = this.#edits?.get(column) ?? columnJson(value, this.#original, column);
    return text === String(value) ? value : new ExactNumber(text);
  }

  has(column: string): boolean {
    const edit = this.#edits?.get(column);
    return edit === undefined ? this.cameWith(column) : edit !== null;
  }

  cameWith(column: string): boolean {
    return Object.hasOwn(this.#original, column);
  }

  /** The whole row as it now stands, read-only. */
  view(): Row {
    const original = this.#exactOriginal();
    const spelling = spellings.get(original);
    const all = new Set([...(spelling?.order ?? Object.keys(original)), ...(this.#edits?.keys() ?? [])]);
    const order = [...all].filter((column) => this.has(column));
    const row = Object.fromEntries(order.map((column) => [column, frozen(this.peek(column))]));
    const numbers = new Map(spelling?.numbers);
    for (const [column, edit] of this.#edits ?? []) {
      if (edit !== null && typeof row[column] === "number") numbers.set(column, edit);
    }
    spellings.set(row, { numbers, order });
    return Object.freeze(row);
  }

  set(column: string, value: unknown): void {
    const isText = typeof value === "string";
    const text = isText ? JSON.stringify(value) : columnJson(value, this.#exactOriginal(), column);
    if (isText ? value === own(this.#original, column) : this.#cameAs(column, text)) {
      this.#edits?.delete(column);
    } else {
      this.#edits ??= new Map();
      this.#edits.set(column, text);
    }
  }

  #cameAs(column: string, text: string): boolean {
    if (!this.cameWith(column)) return false;
    try {
      return columnJson(this.#original[column], this.#original, column) === text;
    } catch {
      // It is too deep to write, and so differs from anything that was written.
      return false;
    }
  }

  remove(column: string): void {
    this.#edits ??= new Map();
    this.#edits.set(column, null);
  }

  /** An image that starts with this one's changes. The original is shared, since a split can have many pieces. */
  fork(): Image {
    const twin = new Image("{}");
    twin.#original = this.#exactOriginal();
    twin.#isExact = true;
    twin.#edits = new Map(this.#edits);
    return twin;
  }

  /** An object of the columns that were set, or null if there are none. */
  patch(): string | null {
    let members = "";
    this.#edits?.forEach((text, column) => {
      if (text !== null) members += `${members && ","}${JSON.stringify(column)}:${text}`;
    });
    return members ? `{${members}}` : null;
  }
}
