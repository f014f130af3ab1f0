// Column names in settings: `[TABLE:]COLUMN`, with `*` in either part and a backslash to escape.

import { encodeUtf8 } from "./text.ts";

const MAX_NAME_BYTES = 1024;

/** The literal text around the stars. */
type Glob = string[];

/** Reads a name, and gives the test for whether it means a column. */
export function pattern(text: string): (table: string, column: string) => boolean {
  if (encodeUtf8(text).length > MAX_NAME_BYTES) throw new Error(`a column name is longer than ${MAX_NAME_BYTES} bytes`);
  let column: Glob = [""];
  const parts = [column];
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === "/") {
      throw new Error(
        `\`${text}\` is a path into a column, and this transform takes whole columns; ` +
          "name the column alone, or put a backslash before a literal `/`",
      );
    }
    if (character === ":") {
      column = [""];
      parts.push(column);
    } else if (character === "*") {
      column.push("");
    } else {
      column.push(`${column.pop()}${character === "\\" ? (text[++at] ?? "\\") : character}`);
    }
  }
  if (parts.length > 2 || parts.some((part) => part.length === 1 && part[0] === "")) {
    throw new Error(
      `\`${text}\` is not a column name; write [TABLE:]COLUMN, with a backslash before a literal \`:\`, \`/\` or \`*\``,
    );
  }
  const table = parts.at(-2) ?? ["", ""];
  return (tableName, columnName) => matches(column, columnName) && matches(table, tableName);
}

function matches([first = "", ...middle]: Glob, name: string): boolean {
  const last = middle.pop();
  if (last === undefined) return name === first;
  if (first.length + last.length > name.length || !name.startsWith(first) || !name.endsWith(last)) return false;
  let rest = name.slice(first.length, name.length - last.length);
  for (const piece of middle) {
    const found = rest.indexOf(piece);
    if (found < 0) return false;
    rest = rest.slice(found + piece.length);
  }
  return true;
}
