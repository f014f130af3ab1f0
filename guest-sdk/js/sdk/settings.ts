// Settings: each is declared once, and gives a JSON Schema, a type, and a reader whose errors quote no value.

import { ExactNumber, isObject, type Json, type JsonObject, own } from "./value.ts";

type Schema = Record<string, unknown>;

export class Setting<Value> {
  readonly schema: Schema;
  /** Converts the setting at `path`. It is handed undefined only if it is not required. */
  readonly read: (given: Json | undefined, path: string) => Value;
  readonly required: boolean;

  constructor(schema: Schema, read: Setting<Value>["read"], required = true) {
    this.schema = schema;
    this.read = read;
    this.required = required;
  }

  describe(description: string): Setting<Value> {
    return new Setting({ ...this.schema, description }, this.read, this.required);
  }

  /** Lets the setting be left out. */
  optional(): Setting<Value | undefined> {
    return this.#orElse(undefined, this.schema);
  }

  /** Gives the setting a value for when it is left out. */
  default(value: Value): Setting<Value> {
    return this.#orElse(value, { ...this.schema, default: value });
  }

  #orElse<Other>(other: Other, schema: Schema): Setting<Value | Other> {
    return new Setting(schema, (given, path) => (given === undefined ? other : this.read(given, path)), false);
  }
}

export type Fields = Record<string, Setting<unknown>>;
export type Values<Declared extends Fields> = { [Name in keyof Declared]: ReturnType<Declared[Name]["read"]> };

function refuse(path: string, expected: string): never {
  throw new Error(path ? `the setting \`${path}\` must be ${expected}` : "the settings are not an object");
}

function checked<Value>(setting: Setting<Value>): Setting<Value> {
  if (setting instanceof Setting) return setting;
  throw new Error("a setting must be made with `weir.setting`, as in `weir.setting.string()`");
}

function string(): Setting<string> {
  return new Setting({ type: "string" }, (given, path) =>
    typeof given === "string" ? given : refuse(path, "of type string"),
  );
}

/** `[TABLE:]COLUMN`, with `*` in either part, for the methods of a `Plan`. */
function columnName(): Setting<string> {
  return new Setting({ type: "string", format: "column-name" }, string().read);
}

function boolean(): Setting<boolean> {
  return new Setting({ type: "boolean" }, (given, path) =>
    typeof given === "boolean" ? given : refuse(path, "of type boolean"),
  );
}

function number(): Setting<number> {
  return new Setting({ type: "number" }, (given, path) => {
    const isNumber = typeof given === "number" || typeof given === "bigint" || given instanceof ExactNumber;
    return isNumber && Number.isFinite(Number(given)) ? Number(given) : refuse(path, "of type number");
  });
}

function integer(): Setting<number> {
  return new Setting({ type: "integer" }, (given, path) =>
    Number.isSafeInteger(given) ? Number(given) : refuse(path, "of type integer, within ±(2^53 − 1)"),
  );
}

function oneOf<const Choice extends string>(...choices: Choice[]): Setting<Choice> {
  return new Setting(
    { type: "string", enum: choices },
    (given, path) => choices.find((choice) => choice === given) ?? refuse(path, `one of ${choices.join(", ")}`),
  );
}

/** Any JSON value. */
function json(): Setting<Json> {
  return new Setting({}, (given) => given ?? null);
}

/** A list. One of strings may also be given as text with commas. */
function list<Item>(item: Setting<Item>): Setting<Item[]> {
  const { schema, read } = checked(item);
  return new Setting({ type: "array", items: schema }, (given, path) => {
    const items = typeof given === "string" && schema.type === "string" ? atCommas(given) : given;
    if (!Array.isArray(items)) refuse(path, "of type array");
    return items.map((value, index) => read(value, `${path}[${index}]`));
  });
}

function atCommas(text: string): string[] {
  const items = text.split(",").map((item) => item.trim());
  return items.filter((item) => item !== "");
}

/** An object whose names are the user's own. */
function record<Item>(item: Setting<Item>): Setting<Record<string, Item>> {
  const { schema, read } = checked(item);
  return new Setting({ type: "object", additionalProperties: schema }, (given, path) => {
    if (!isObject(given)) refuse(path, "of type object");
    const entries = Object.entries(given).map(([name, value]) => [name, read(value, `${path}.${name}`)]);
    // With no prototype, looking up a value from a row, such as "constructor", finds only what the user wrote.
    return Object.setPrototypeOf(Object.fromEntries(entries), null);
  });
}

/** An object with these members and no others. */
function object<Declared extends Fields>(fields: Declared): Setting<Values<Declared>> {
  const entries = Object.entries(fields);
  const schema = {
    type: "object",
    properties: Object.fromEntries(entries.map(([name, field]) => [name, checked(field).schema])),
    required: entries.filter(([, field]) => field.required).map(([name]) => name),
    additionalProperties: false,
  };
  return new Setting(schema, (given, path) => {
    if (!isObject(given)) refuse(path, "of type object");
    return readObject(fields, given, path && `${path}.`) as Values<Declared>;
  });
}

function readObject(fields: Fields, given: JsonObject, prefix: string): Record<string, unknown> {
  const unknown = Object.keys(given).find((name) => !Object.hasOwn(fields, name));
  if (unknown !== undefined) {
    const known = Object.keys(fields).join(", ") || "none";
    throw new Error(`there is no setting \`${prefix}${unknown}\`; the settings are: ${known}`);
  }
  const values = Object.entries(fields).map(([name, field]) => {
    const value = own(given, name) as Json | undefined;
    if (value === undefined && field.required) throw new Error(`the setting \`${prefix}${name}\` is required`);
    return [name, field.read(value, prefix + name)];
  });
  return Object.fromEntries(values);
}

/** The types that a setting can have. */
export const setting = { string, columnName, boolean, number, integer, oneOf, json, list, record, object };
