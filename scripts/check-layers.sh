#!/usr/bin/env bash
# Fails if a crate depends on what docs/architecture.md keeps from it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tree() {
    "${CARGO:-cargo}" tree --locked --edges normal --prefix none "$@" | cut -d ' ' -f 1 | sort -u
}

dependencies=$(tree --package weir-engine --package weir-chain)
if edges=$(grep -E 'kafka|postgres|mysql|^weir-(database|formats|files)$' <<<"$dependencies"); then
    echo "error: the engine and the chain must know only the contracts, and they depend on: ${edges//$'\n'/ }" >&2
    exit 1
fi

users=$(tree --package weir-runtime --invert rdkafka --depth 1)
if [[ $users != $'rdkafka\nweir-kafka' ]]; then
    echo "error: only weir-kafka may use rdkafka, and its users are: ${users//$'\n'/ }" >&2
    exit 1
fi
