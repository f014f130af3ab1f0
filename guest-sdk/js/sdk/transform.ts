// How an author defines a transform.

import type { Event } from "./event.ts";
import { checkOptions, type Plan } from "./plan.ts";
import { type Fields, type Setting, setting, type Values } from "./settings.ts";
import { checkedText } from "./text.ts";

/** Changes one event. An exception fails that event alone. */
export type Apply = (event: Event) => void;

interface Titled<Declared extends Fields> {
  name: string;
  description?: string;
  settings?: Declared;
}

/** A function on one event. It is handed all granted columns, and may change or add any. */
export interface Simple<Declared extends Fields> extends Titled<Declared> {
  /** Allows `Event.discard`. */
  discards?: boolean;
  /** Allows `Event.split`. */
  splits?: boolean;
  apply(event: Event, settings: Values<Declared>): void;
  bind?: never;
}

export interface Planned<Declared extends Fields> extends Titled<Declared> {
  /** Runs for each table, fills in the plan, and returns the function on one event, or nothing after `skipApply`. */
  bind(settings: Values<Declared>, plan: Plan): Apply | undefined;
  apply?: never;
}

/** Each one that the project's main file exports is in the component. */
export class Transform {
  readonly name: string;
  readonly description: string;
  readonly settings: Setting<Values<Fields>>;
  readonly bind: Planned<Fields>["bind"];

  constructor(definition: Simple<Fields> | Planned<Fields>) {
    this.name = checkedText(definition.name, "a transform's `name`");
    this.description = checkedText(definition.description ?? "", "a transform's `description`");
    this.settings = setting.object(definition.settings ?? {});
    const titled = ["name", "description", "settings"];
    if (typeof definition.bind === "function") {
      checkOptions(definition, [...titled, "bind"], "a transform with `bind`");
      this.bind = (settings, plan) => definition.bind(settings, plan);
    } else if (typeof definition.apply === "function") {
      checkOptions(definition, [...titled, "apply", "discards", "splits"], "a transform with `apply`");
      this.bind = (settings, plan) => {
        plan.readAll();
        plan.writeAny();
        if (definition.discards) plan.mayDiscard();
        if (definition.splits) plan.maySplit();
        return (event) => definition.apply(event, settings);
      };
    } else {
      throw new Error(`\`${this.name}\` needs a function \`apply\` or \`bind\``);
    }
  }
}

/** Defines a transform, by either `apply` or `bind`. */
export function transform<Declared extends Fields>(definition: Simple<Declared> | Planned<Declared>): Transform {
  return new Transform(definition);
}
