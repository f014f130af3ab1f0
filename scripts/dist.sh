#!/usr/bin/env bash
# Packs a built `runtime` as target/dist/weir-VERSION-MACHINE.tar.gz, which unpacks over a prefix such as /usr/local.
set -euo pipefail

runtime=$(realpath "${1:?usage: $0 RUNTIME}")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
machine=$(rustc -vV | sed -n 's/^host: //p')
name=weir-$("$runtime" --version | cut -d ' ' -f 2)-$machine
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
share=$scratch/$name/share

# The licences of what is linked in ask that their texts go along.
copy_licences() {
    local manifest folder linked
    linked=$(cargo tree --locked --package weir-runtime --edges normal --prefix none | awk '{ print $1 "-" substr($2, 2) }')
    cargo metadata --locked --format-version 1 --filter-platform "$machine" |
        grep -o '"manifest_path":"[^"]*"' | cut -d '"' -f 4 | while IFS= read -r manifest; do
        folder=${manifest%/*}
        grep -qxF "${folder##*/}" <<<"$linked" || continue
        (cd "${folder%/*}" && find "${folder##*/}" -maxdepth 2 -type f \
            \( -iname 'licen[sc]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cp --parents -t "$1" {} +)
    done
}

install -D "$runtime" "$scratch/$name/bin/runtime"
mkdir -p "$share"/{man/man1,doc/weir/licenses,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
"$runtime" completions bash >"$share/bash-completion/completions/runtime"
"$runtime" completions zsh >"$share/zsh/site-functions/_runtime"
"$runtime" completions fish >"$share/fish/vendor_completions.d/runtime.fish"
"$runtime" man-pages "$share/man/man1"
cp -R --parents LICENSE README.md docs wit examples/shop examples/deploy "$share/doc/weir"
copy_licences "$share/doc/weir/licenses"

mkdir -p target/dist
tar --create --gzip --owner=0 --group=0 --sort=name --file "target/dist/$name.tar.gz" --directory "$scratch" "$name"
echo "target/dist/$name.tar.gz"
