#!/usr/bin/env bash
# Lints and type-checks the Go SDK, with the tools from `scripts/setup.sh go`.
set -euo pipefail

cache=${WEIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}
PATH=$("$cache/bin/go" env GOROOT)/bin:$PATH
cd "$(dirname "${BASH_SOURCE[0]}")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export GOOS=wasip1 GOARCH=wasm CGO_ENABLED=0 GOWORK=off GOTOOLCHAIN=local GOFLAGS=-trimpath

unformatted=$(gofmt -d .)
[[ -z $unformatted ]] || {
    echo "$unformatted" >&2
    exit 1
}

(cd sdk && go vet ./...)
# Each source is checked as an author has it: alone in a project.
mkdir "$scratch/.weir"
cp -R sdk "$scratch/.weir/"
for source in template probe; do
    cp template/go.mod "$source/transform.go" "$scratch/"
    (cd "$scratch" && go vet .)
done
