// One event, as a transform reads and changes it.

import { Image } from "./image.ts";
import { parse } from "./parse.ts";
import type { Names } from "./plan.ts";
import { toJson } from "./stringify.ts";
import { checkedText, encodeUtf8 } from "./text.ts";
import { copied, frozen, type Json, type ReadonlyJson, type Row } from "./value.ts";
import type * as wit from "./wit.ts";

const MAX_PARTITION = 2 ** 31 - 1;
const KEEP: wit.Outcome = { tag: "keep" };
const DISCARD: wit.Outcome = { tag: "discard" };

/** What all events of a table share. */
export interface Binding {
  readonly table: wit.Table;
  /** The table's columns that the plan does not read. */
  readonly unread: ReadonlySet<string>;
}

/**
 * A change to a row. A change to a column reaches both images.
 *
 * Reading gives the event as changed so far, and only the columns and parts that the plan reads.
 */
export class Event {
  readonly #binding: Binding;
  readonly #input: wit.Event;
  // Each image is parsed when it is first needed.
  #data: Image | undefined;
  #old: Image | undefined;
  #removed: readonly string[] | undefined;
  #parts: Partial<wit.Parts> | undefined;
  #discarded = false;
  #pieces: Event[] | undefined;

  constructor(binding: Binding, input: wit.Event) {
    this.#binding = binding;
    this.#input = input;
  }

  get table(): wit.Table {
    return this.#binding.table;
  }

  get operation(): wit.Operation {
    return this.#input.operation;
  }

  /** The commit time, in microseconds since 1970 in UTC. */
  get timestampMicros(): bigint {
    return this.#input.timestampMicros;
  }

  /** The commit time, rounded down to a millisecond. */
  get timestamp(): Date {
    const micros = this.timestampMicros;
    return new Date(Number((micros < 0n ? micros - 999n : micros) / 1000n));
  }

  #newImage(): Image {
    this.#data ??= new Image(this.#input.data ?? "{}");
    return this.#data;
  }

  #oldImage(): Image {
    this.#old ??= new Image(this.#input.oldData ?? "{}");
    return this.#old;
  }

  #mainImage(): Image {
    return this.#input.operation === "delete" && this.#input.oldData !== null ? this.#oldImage() : this.#newImage();
  }

  /** The row after the change, read-only, if it came with any column that the plan reads. */
  get data(): Row | undefined {
    return this.#input.data === null ? undefined : this.#newImage().view();
  }

  /** The same for the before image. */
  get oldData(): Row | undefined {
    return this.#input.oldData === null ? undefined : this.#oldImage().view();
  }

  /** The row that the event is about, read-only: for a delete the before image if present, otherwise `data`. */
  get row(): Row {
    return this.#mainImage().view();
  }

  /** A column of `row`, read-only. Undefined means that it is absent, which differs from null. */
  get(column: string): ReadonlyJson | undefined {
    return frozen(this.#mainImage().peek(column));
  }

  /** A copy of a column, in which a number such as 1.10 is an `ExactNumber` and so keeps its digits wherever it goes. */
  exact(column: string): Json | undefined {
    return this.#mainImage().exact(column);
  }

  has(column: string): boolean {
    return this.#mainImage().has(column);
  }

  /** Sets a column in both images. The host adds no image to an event that has none. */
  set(column: string, value: unknown): void {
    this.#open();
    checkedText(column, "a column's name");
    const { operation, oldData } = this.#input;
    if (operation === "truncate") return;
    this.#newImage().set(column, value);
    // A before image may exist although it has no column that the plan reads.
    if (operation === "update" || operation === "delete" || oldData !== null) this.#oldImage().set(column, value);
    this.#removed &&= this.#removed.filter((name) => name !== column);
  }

  /** Takes a column out of both images, if it is there. */
  remove(column: string): void {
    this.#open();
    checkedText(column, "a column's name");
    const images = [this.#newImage(), this.#oldImage()];
    for (const image of images) image.remove(column);
    const mayBeThere = images.some((image) => image.cameWith(column)) || this.#binding.unread.has(column);
    if (mayBeThere && !this.#removed?.includes(column)) this.#removed = [...(this.#removed ?? []), column];
  }

  /**
   * In both images, replaces each column's value by what `change` returns. Null and absent stay.
   *
   * An object or array is handed over as a copy, which may be changed in place and returned.
   */
  change(columns: Names, change: (value: NonNullable<Json>) => unknown): void {
    this.#open();
    const data = this.#input.data === null ? this.#data : this.#newImage();
    const old = this.#input.oldData === null ? this.#old : this.#oldImage();
    for (const column of typeof columns === "string" ? [columns] : columns) {
      if (this.#binding.unread.has(column)) {
        throw new Error(`the plan does not read column ${column}; name it in \`plan.change\``);
      }
      if (data) changeIn(data, column, change);
      if (old) changeIn(old, column, change);
    }
  }

  #open(): void {
    // Going on would lose the change, which could be a mask.
    if (this.#pieces) throw new Error("the transform changed an event after splitting it");
  }

  #part<Name extends keyof wit.Parts>(name: Name): wit.Parts[Name] {
    return this.#parts?.[name] ?? this.#input[name];
  }

  #setParts(parts: Partial<wit.Parts>): void {
    this.#open();
    this.#parts = { ...this.#parts, ...parts };
  }

  /** The message's key: a JSON value, bytes, or null. */
  get key(): ReadonlyJson | Uint8Array | undefined {
    return fromPayload(this.#part("key"));
  }

  set key(key: unknown) {
    this.#setParts({ key: toPayload(key) });
  }

  /** The message's value, where it is not a row: a JSON value, bytes, or null for a tombstone. */
  get body(): ReadonlyJson | Uint8Array | undefined {
    return fromPayload(this.#part("body"));
  }

  set body(body: unknown) {
    this.#setParts({ body: toPayload(body) });
  }

  /** The topic, as earlier steps left it. */
  get topic(): string {
    const topic = this.#part("topic");
    if (topic === null) throw new Error('the plan does not read the topic; call `plan.readParts("topic")`');
    return topic;
  }

  set topic(topic: string) {
    this.#setParts({ topic: checkedText(topic, "the topic") });
  }

  /** The partition, if one was chosen. */
  get partition(): number | undefined {
    return this.#part("partition") ?? undefined;
  }

  set partition(partition: number) {
    if (!Number.isInteger(partition) || partition < 0 || partition > MAX_PARTITION) {
      throw new Error(`the partition must be a whole number from 0 to ${MAX_PARTITION}`);
    }
    this.#setParts({ partition: partition | 0 });
  }

  /** The headers that steps have set. A plan that writes them but does not read them replaces them. */
  get headers(): readonly wit.Header[] {
    return Object.freeze((this.#part("headers") ?? []).map(({ name, value }) => header(name, value)));
  }

  set headers(headers: Iterable<{ name: string; value: string | Uint8Array | null }>) {
    this.#setParts({ headers: Array.from(headers, ({ name, value }) => header(name, value)) });
  }

  /** Appends a header. A string is sent as UTF-8. */
  addHeader(name: string, value: string | Uint8Array | null = null): void {
    this.#setParts({ headers: [...(this.#part("headers") ?? []), header(name, value)] });
  }

  /** The source position, the transaction and the like. */
  get metadata(): Row | undefined {
    const { metadata } = this.#input;
    return metadata === null ? undefined : (frozen(parse(metadata)) as Row);
  }

  /** Sends nothing for this event. */
  discard(): void {
    this.#discarded = true;
  }

  /**
   * Sends one event for each item in place of this one, and returns each item with its event.
   *
   * Each starts with the changes made so far, and may be changed or discarded. If none is left, that is a discard.
   */
  split<Item>(items: Iterable<Item>): [Item, Event][] {
    this.#open();
    const pairs = [...items].map((item): [Item, Event] => {
      const piece = new Event(this.#binding, this.#input);
      piece.#data = this.#newImage().fork();
      piece.#old = this.#oldImage().fork();
      piece.#removed = this.#removed;
      piece.#parts = this.#parts;
      return [item, piece];
    });
    this.#pieces = pairs.map(([, piece]) => piece);
    return pairs;
  }

  static outcome(event: Event): wit.Outcome {
    if (event.#discarded || event.#pieces) {
      const patches = event.#patches();
      return patches.length > 0 ? { tag: "split", val: patches } : DISCARD;
    }
    const patch = event.#patch();
    return patch.data || patch.oldData || patch.remove || event.#parts ? { tag: "edit", val: patch } : KEEP;
  }

  #patches(): wit.Patch[] {
    if (this.#discarded) return [];
    return this.#pieces?.flatMap((piece) => piece.#patches()) ?? [this.#patch()];
  }

  #patch(): wit.Patch {
    const parts = this.#parts;
    return {
      data: this.#data?.patch() ?? null,
      oldData: this.#old?.patch() ?? null,
      remove: this.#removed?.length ? this.#removed : null,
      key: parts?.key ?? null,
      topic: parts?.topic ?? null,
      partition: parts?.partition ?? null,
      headers: parts?.headers ?? null,
      body: parts?.body ?? null,
      extra: null,
    };
  }
}

function changeIn(image: Image, column: string, change: (value: NonNullable<Json>) => unknown): void {
  try {
    const value = copied(image.peek(column));
    if (value !== null && value !== undefined) image.set(column, change(value));
  } catch (error) {
    throw isFailure(error) ? new Error(`column ${column}: ${error.message}`) : error;
  }
}

/** A plain `Error` is a failure that somebody meant. Any other exception is a mistake, and is reported with its place. */
export function isFailure(error: unknown): error is Error {
  return error instanceof Error && error.name === "Error";
}

function header(name: string, value: string | Uint8Array | null): wit.Header {
  checkedText(name, "a header's name");
  if (value === null || value instanceof Uint8Array) return Object.freeze({ name, value: value?.slice() ?? null });
  return Object.freeze({ name, value: encodeUtf8(checkedText(value, "a header's value, if not bytes or null,")) });
}

function fromPayload(payload: wit.Payload | null): ReadonlyJson | Uint8Array | undefined {
  if (payload === null) return undefined;
  if (payload.tag === "null") return null;
  return payload.tag === "json" ? frozen(parse(payload.val)) : payload.val.slice();
}

function toPayload(value: unknown): wit.Payload {
  if (value === null) return { tag: "null" };
  return value instanceof Uint8Array ? { tag: "bytes", val: value.slice() } : { tag: "json", val: toJson(value) };
}
