// Text on its way to and from the host. QuickJS has no TextEncoder or TextDecoder.

/** Anything but well-formed text would trap on its way to the host, and take the batch with it. */
export function checkedText(text: unknown, what: string): string {
  if (typeof text !== "string") throw new Error(`${what} must be a string, not ${typeName(text)}`);
  if (!text.isWellFormed()) throw new Error(`${what} holds a lone surrogate, which UTF-8 cannot carry`);
  return text;
}

/** A value's type, for a message that must not quote the value. */
export function typeName(value: unknown): string {
  if (value === null) return "null";
  return typeof value === "object" ? Object.prototype.toString.call(value).slice("[object ".length, -1) : typeof value;
}

export function encodeUtf8(text: string): Uint8Array {
  // `unescape` turns each %XX into the character with that code, so there is one character for each byte.
  const codes = unescape(encodeURIComponent(checkedText(text, "text to encode")));
  const bytes = new Uint8Array(codes.length);
  for (let index = 0; index < codes.length; index++) bytes[index] = codes.charCodeAt(index);
  return bytes;
}

export function decodeUtf8(bytes: Uint8Array): string {
  const codes = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  try {
    return decodeURIComponent(escape(codes));
  } catch {
    throw new Error("the bytes are not UTF-8");
  }
}
