#!/usr/bin/env bash
# Lints and type-checks the C SDK, with the tools from `scripts/setup.sh c`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

flags=(--target=wasm32-wasi -std=c11 -Wall -Wextra -Wshadow -Werror -Isdk)
clang -fsyntax-only "${flags[@]}" ./*/*.c
# The check that is left out wants C11's Annex K, which wasi-libc lacks.
checks='-*,clang-analyzer-*,-clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling'
clang-tidy --quiet --checks="$checks" --warnings-as-errors='*' ./*/*.c -- "${flags[@]}"
