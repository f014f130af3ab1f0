// What globals.js adds to the language's own objects.

declare var console: import("./console.ts").Console;
