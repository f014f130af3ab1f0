// What a transform declares when it is bound to a table. The host holds it to this.

import { pattern } from "./names.ts";
import { checkedText } from "./text.ts";
import type * as wit from "./wit.ts";
import { PARTS, type Part, type Table } from "./wit.ts";

/** One name, or several. */
export type Names = string | Iterable<string>;

/** What a change does to a column, beyond giving it new values. */
export interface Effect {
  /** The kind of the new values, if it differs. */
  kind?: string;
  /** The new values may be null. */
  nullable?: boolean;
  /** The source value cannot be read from the result. */
  hides?: boolean;
  /** Different values give different results. Only such a change may touch a key column. */
  keepsDistinct?: boolean;
}

const EFFECTS = ["kind", "nullable", "hides", "keepsDistinct"];
const PROMISE_LOST = "a plan with `writeAny` cannot promise `hides` or `keepsDistinct`; declare each column instead";

/** What a transform will do to the events of one table. It starts out doing nothing. */
export class Plan {
  readonly table: Table;
  readonly #declared: wit.Plan = {
    reads: [],
    writes: [],
    readsParts: {},
    writesParts: {},
    discards: false,
    splits: false,
    perEvent: true,
    appendOnly: false,
    unmatched: [],
    key: null,
    tableInKey: false,
    topic: null,
    removes: [],
    keeps: null,
    renames: [],
    extra: null,
  };

  constructor(table: Table) {
    this.table = table;
  }

  static declared(plan: Plan): wit.Plan {
    return plan.#declared;
  }

  /** The columns that `[TABLE:]COLUMN` names match, in the table's order. The host hears of any that miss. */
  find(names: Names): string[] {
    const columns = this.table.columns.map((column) => column.name);
    const found = listed(names).flatMap((name) => {
      const means = pattern(name);
      const matching = columns.filter((column) => means(this.table.name, column));
      if (matching.length === 0) this.#declared.unmatched = union(this.#declared.unmatched, [name]);
      return matching;
    });
    const wanted = new Set(found);
    return columns.filter((column) => wanted.has(column));
  }

  /** Asks for the values of the named columns, and returns their exact names. */
  read(names: Names): string[] {
    const columns = this.find(names);
    this.#declared.reads &&= union(this.#declared.reads, columns);
    return columns;
  }

  /** Asks for the values of all granted columns. */
  readAll(): void {
    this.#declared.reads = null;
  }

  /** Declares that the named columns are read and written, and returns their exact names for `Event.change`. */
  change(names: Names, effect: Effect = {}): string[] {
    const columns = this.read(names);
    const wanted = new Set(columns);
    for (const { name, nullable } of this.table.columns) {
      if (wanted.has(name)) this.write(name, { ...effect, nullable: nullable || Boolean(effect.nullable) });
    }
    return columns;
  }

  /** Declares that the column with exactly this name is added, overwritten, or removed from some events. */
  write(name: string, effect: Effect = {}): void {
    checkOptions(effect, EFFECTS, "an effect");
    const { writes } = this.#declared;
    if (writes === null) {
      if (effect.hides || effect.keepsDistinct) throw new Error(PROMISE_LOST);
      return;
    }
    const earlier = writes.find((write) => write.column.name === name);
    const known = earlier?.column ?? this.table.columns.find((column) => column.name === name);
    const write = {
      column: {
        name: checkedText(name, "a column's name"),
        kind: checkedText(effect.kind ?? known?.kind ?? "any", "a kind"),
        nullable: Boolean((effect.nullable ?? true) || earlier?.column.nullable),
      },
      // Two changes to one column promise only what both do.
      hides: Boolean(effect.hides) && (earlier?.hides ?? true),
      keepsDistinct: Boolean(effect.keepsDistinct) && (earlier?.keepsDistinct ?? true),
      paths: [],
    };
    if (earlier) Object.assign(earlier, write);
    else writes.push(write);
  }

  /** Allows any granted or new column to be set or removed. Later steps then know no full schema. */
  writeAny(): void {
    if (this.#declared.writes?.some((write) => write.hides || write.keepsDistinct)) throw new Error(PROMISE_LOST);
    this.#declared.writes = null;
  }

  /** Asks for parts of the event besides its columns. */
  readParts(...parts: Part[]): void {
    for (const part of parts) this.#declared.readsParts[checkedPart(part)] = true;
  }

  /** Declares that parts of the event besides its columns are set. */
  writeParts(...parts: Part[]): void {
    for (const part of parts) this.#declared.writesParts[checkedPart(part)] = true;
  }

  /** Allows `Event.discard`. */
  mayDiscard(): void {
    this.#declared.discards = true;
  }

  /** Allows `Event.split`. */
  maySplit(): void {
    this.#declared.splits = true;
  }

  /** Promises that only inserts and snapshot rows get past this step. */
  appendOnly(): void {
    this.#declared.appendOnly = true;
  }

  /** Has the host remove the named columns from every event, after this transform has seen it. */
  remove(names: Names): void {
    this.#declared.removes = union(this.#declared.removes, this.find(names));
  }

  /** Has the host remove all granted columns but the named ones. */
  keepOnly(names: Names): void {
    this.#declared.keeps = this.find(names);
  }

  /** Has the host rename the column with exactly this name. */
  rename(from: string, to: string): void {
    this.#declared.renames.push([checkedText(from, "a column's name"), checkedText(to, "a column's name")]);
  }

  /** Has the host make the key from the columns with exactly these names, in this order. */
  setKey(columns: Names): void {
    this.#declared.key = listed(columns);
  }

  /** Has the host put `__table` first in the key, so that tables can share a topic. */
  tableInKey(): void {
    this.#declared.tableInKey = true;
  }

  /** Has the host send all events of the table to this topic. */
  setTopic(topic: string): void {
    this.#declared.topic = checkedText(topic, "the topic");
  }

  /** Says that the plan is all there is to do for this table, so that no event is handed over. */
  skipApply(): void {
    this.#declared.perEvent = false;
  }
}

/** Without a type checker, a misspelt option would be dropped in silence. */
export function checkOptions(options: object, known: readonly string[], what: string): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`${what} has no \`${unknown}\`; it takes ${known.join(", ")}`);
}

function listed(names: Names): string[] {
  return (typeof names === "string" ? [names] : [...names]).map((name) => checkedText(name, "a column's name"));
}

function union(names: string[], more: string[]): string[] {
  return [...new Set([...names, ...more])];
}

function checkedPart(part: Part): Part {
  if (!PARTS.includes(part))
    throw new Error(`\`${part}\` is not a part of an event; the parts are ${PARTS.join(", ")}`);
  return part;
}
