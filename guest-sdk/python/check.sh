#!/usr/bin/env bash
# Lints, type-checks and tests the Python SDK, with the tools from `scripts/setup.sh python`.
set -euo pipefail

cache=${WEIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}
PATH=$cache/bin:$PATH
cd "$(dirname "${BASH_SOURCE[0]}")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

ruff check --quiet --no-cache
ruff format --quiet --no-cache --diff

componentize-py --quiet -d ../../wit -w transformer \
    --export-interface-name weir:transform/step@1.0.0=weir_step bindings "$scratch/bindings"
export MYPYPATH=sdk:$scratch/bindings PYTHONPATH=sdk:$scratch/bindings PYTHONDONTWRITEBYTECODE=1

# The template and the probe are both the module `transform`, so they cannot share a run.
mypy --cache-dir "$scratch/mypy" --follow-imports silent sdk tests template
mypy --cache-dir "$scratch/mypy" --follow-imports silent probe

"$cache/python-tools/bin/python" -m unittest discover --quiet --start-directory tests
