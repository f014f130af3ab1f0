// Serves the WIT's `step` interface from the transforms that a module exports.

import { type Binding, Event, isFailure } from "./event.ts";
import { parse } from "./parse.ts";
import { Plan } from "./plan.ts";
import { toJson } from "./stringify.ts";
import { type Apply, Transform } from "./transform.ts";
import { copied, frozen } from "./value.ts";
import type * as wit from "./wit.ts";

export function serve(project: object) {
  const transforms = catalog(project);
  const description = toJson({
    transforms: [...transforms.values()].map(({ name, description, settings }) => ({
      name,
      description,
      settings: settings.schema,
    })),
  });

  class Served extends Bound {
    static bind(name: string, config: string, table: wit.Table): Served {
      try {
        const found = transforms.get(name);
        if (found) return new Served(found, config, table);
        throw new Error(
          `the component has no transform named \`${name}\`; it has ${[...transforms.keys()].join(", ")}`,
        );
      } catch (error) {
        // The bindings make the `err` of the result from a thrown string.
        throw explain(error);
      }
    }
  }

  return { describe: () => description, Transform: Served };
}

function catalog(project: object): Map<string, Transform> {
  const transforms = new Map<string, Transform>();
  for (const found of new Set(Object.values(project))) {
    if (!(found instanceof Transform)) continue;
    if (transforms.has(found.name))
      throw new Error(`two transforms are named \`${found.name}\`; give one another name`);
    transforms.set(found.name, found);
  }
  if (transforms.size === 0) {
    throw new Error("the project exports no transform; write `export default weir.transform({ name, apply })`");
  }
  return transforms;
}

/** A transform bound to a table. */
class Bound {
  readonly #declared: wit.Plan;
  readonly #binding: Binding;
  readonly #apply: (event: Event) => unknown;

  constructor(transform: Transform, config: string, table: wit.Table) {
    frozen(table);
    const plan = new Plan(table);
    const settings = transform.settings.read(copied(parse(config.trim() || "null")) ?? {}, "");
    const apply = transform.bind(settings, plan);
    this.#declared = Plan.declared(plan);
    this.#apply = checkedApply(transform.name, apply, this.#declared.perEvent);
    const names = table.columns.map((column) => column.name);
    const reads = new Set(this.#declared.reads ?? names);
    this.#binding = { table, unread: new Set(names.filter((name) => !reads.has(name))) };
  }

  plan(): wit.Plan {
    return this.#declared;
  }

  apply(events: wit.Event[]): wit.Outcome[] {
    const apply = this.#apply;
    return events.map((input) => {
      try {
        const event = new Event(this.#binding, input);
        const returned = apply(event);
        if (returned !== undefined && returned !== event) throw ignored(returned);
        return Event.outcome(event);
      } catch (error) {
        return { tag: "fail", val: explain(error) };
      }
    });
  }
}

function checkedApply(name: string, apply: Apply | undefined, perEvent: boolean): Apply {
  if (typeof apply === "function") return apply;
  if (apply === undefined && !perEvent) return () => {};
  throw new Error(`\`bind\` of \`${name}\` must return the function that is called for each event`);
}

function ignored(returned: unknown): Error {
  if (returned instanceof Promise) return new Error("a transform cannot be async: the sandbox has nothing to wait for");
  return new Error("the transform returned a value, which would be ignored; change the event instead");
}

/** The message of a plain `Error`; for any other exception, also its type and line. */
function explain(error: unknown): string {
  try {
    // A lone surrogate cannot cross to the host, and would trap the whole batch.
    return (isFailure(error) ? String(error.message) : `${error}${place(error)}`).toWellFormed();
  } catch {
    return "the transform threw a value that has no text";
  }
}

function place(error: unknown): string {
  const line = error instanceof Error && /:(\d+):\d+\)?$/m.exec(error.stack ?? "")?.[1];
  return line ? ` (.weir/bundle.js, line ${line})` : "";
}
