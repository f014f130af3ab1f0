// The types of transform.wit, as componentize-qjs passes them.

/** `read` is a row of a snapshot. `truncate` has no row. */
export type Operation = "insert" | "update" | "delete" | "read" | "truncate";

export const PARTS = ["key", "topic", "partition", "headers", "metadata", "body"] as const;
/** A part of an event besides its columns. */
export type Part = (typeof PARTS)[number];

export interface Column {
  readonly name: string;
  readonly kind: string;
  readonly nullable: boolean;
}

/** A table as earlier steps left it, with the columns that this step was granted. */
export interface Table {
  readonly name: string;
  readonly columns: readonly Column[];
  readonly key: readonly string[];
  /** False if other events of this table may have other columns. Those get their own `bind`. */
  readonly complete: boolean;
  readonly topic: string | null;
}

export interface Write {
  column: Column;
  keepsDistinct: boolean;
  hides: boolean;
  paths: string[];
}

export interface Plan {
  reads: string[] | null;
  writes: Write[] | null;
  readsParts: Partial<Record<Part, boolean>>;
  writesParts: Partial<Record<Part, boolean>>;
  discards: boolean;
  splits: boolean;
  perEvent: boolean;
  appendOnly: boolean;
  unmatched: string[];
  key: string[] | null;
  tableInKey: boolean;
  topic: string | null;
  removes: string[];
  keeps: string[] | null;
  renames: [string, string][];
  extra: null;
}

export interface Header {
  readonly name: string;
  readonly value: Uint8Array | null;
}

export type Payload = { tag: "json"; val: string } | { tag: "bytes"; val: Uint8Array } | { tag: "null" };

export interface Event {
  operation: Operation;
  timestampMicros: bigint;
  data: string | null;
  oldData: string | null;
  key: Payload | null;
  topic: string | null;
  partition: number | null;
  headers: readonly Header[] | null;
  metadata: string | null;
  body: Payload | null;
}

/** The fields that an event and a patch share. */
export type Parts = Pick<Event, "key" | "topic" | "partition" | "headers" | "body">;

export interface Patch extends Parts {
  data: string | null;
  oldData: string | null;
  remove: readonly string[] | null;
  extra: null;
}

export type Outcome =
  | { tag: "keep" | "discard" }
  | { tag: "edit"; val: Patch }
  | { tag: "split"; val: Patch[] }
  | { tag: "fail"; val: string };
