// QuickJS has no `console`. This one writes to standard error, and is in place before the project's code runs.

import stderr from "wasi:cli/stderr@0.2.12";
import { consoleOn } from "./console.ts";

// The most that WASI takes in one blocking write.
const CHUNK = 4096;

globalThis.console = consoleOn((bytes) => {
  // A stream that was kept would be in the build's snapshot, where its handle means nothing.
  const stream = stderr.getStderr();
  try {
    for (let start = 0; start < bytes.length; start += CHUNK) {
      stream.blockingWriteAndFlush(bytes.slice(start, start + CHUNK));
    }
  } finally {
    stream[Symbol.dispose]();
  }
});
