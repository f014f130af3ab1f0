#!/usr/bin/env bash
# Lints, type-checks and tests the JavaScript SDK, with the tools from `scripts/setup.sh js`.
set -euo pipefail

cache=${WEIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}
PATH=$cache/bin:$PATH
cd "$(dirname "${BASH_SOURCE[0]}")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

biome ci --error-on-warnings --colors=off

for tool in componentize-qjs esbuild; do
    pinned=$(node -p "require('./template/package.json').devDependencies['$tool']")
    grep -qF "$tool@$pinned " ../../scripts/setup/js.sh || {
        echo "template/package.json and scripts/setup/js.sh name different versions of $tool" >&2
        exit 1
    }
done

# Each source is checked as an author has it: alone in a project, with the template's settings.
for source in template/transform.js template/transform.ts probe/transform.ts; do
    project=$scratch/$source
    mkdir -p "$project/.weir"
    cp -RL sdk "$project/.weir/"
    cp template/*.json "$source" "$project/"
    tsc --project "$project"
done

tsc --project tests --typeRoots "$cache/js-tools/node_modules/@types"
esbuild tests/*.test.ts --bundle --platform=node --target=es2023 --log-level=warning --outdir="$scratch/tests"
node --test --test-reporter=dot "$scratch"/tests/*.js
