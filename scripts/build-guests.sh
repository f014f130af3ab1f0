#!/usr/bin/env bash
# Builds target/guests/mask.wasm, and the benchmark's plain.wasm, with the pinned guest toolchain.
#   --update  also rewrites transforms/standard.wasm
#   --check   also fails unless transforms/standard.wasm is what its sources build
set -euo pipefail

fail() {
    echo "error: $*" >&2
    exit 1
}

mode=${1:-}
if [[ $# -gt 1 || ! $mode =~ ^(--update|--check)?$ ]]; then
    echo "usage: $0 [--update | --check]" >&2
    exit 2
fi

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
toolchain=${WEIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}/rust-wasm
[[ -x $toolchain/bin/cargo ]] || fail "the guest toolchain is not installed; run scripts/setup.sh wasm"
toolchain=$(cd "$toolchain" && pwd -P)
runtime=$(realpath -m "${CARGO_TARGET_DIR:-$root/target}/debug/runtime")
[[ -x $runtime ]] || fail "runtime is not built; run make guests"
work=${CARGO_TARGET_DIR:-$root/target}/guest-build
mkdir -p "$work" "$root/target/guests"
work=$(cd "$work" && pwd -P)
cd "$root"

# Settings in the environment would change the bytes that come out.
for name in "${!CARGO_PROFILE_@}" CARGO_INCREMENTAL CARGO_BUILD_INCREMENTAL CARGO_BUILD_TARGET; do
    unset "$name"
done

guest_cargo() {
    RUSTC=$toolchain/bin/rustc "$toolchain/bin/cargo" "$@"
}

# Panic messages hold source paths. Each gets a name that is the same on every machine.
path_flags() {
    local commit folder
    commit=$("$toolchain/bin/rustc" -vV | sed -n 's/^commit-hash: //p')
    printf '%s' "--remap-path-prefix=$root=/weir"
    printf '\x1f%s' "--remap-path-prefix=$toolchain/lib/rustlib/src/rust=/rustc/$commit"
    # Where the dependencies are unpacked depends on CARGO_HOME, and on any mirror or vendoring.
    guest_cargo metadata --locked --format-version 1 --filter-platform wasm32-unknown-unknown |
        grep -o '"manifest_path":"[^"]*/wit-bindgen\(-[0-9][^/"]*\)\{0,1\}/Cargo.toml"' | cut -d '"' -f 4 |
        while IFS= read -r folder; do
            printf '\x1f%s' "--remap-path-prefix=${folder%/*/Cargo.toml}=/crates"
        done
}

# compile PACKAGE
compile() {
    CARGO_ENCODED_RUSTFLAGS=$flags guest_cargo rustc --locked --package "$1" --lib --crate-type cdylib \
        --profile guest --target wasm32-unknown-unknown --target-dir "$work/wasm"
}

# build PACKAGE COMPONENT
build() {
    compile "$1"
    "$runtime" transform build "$work/wasm/wasm32-unknown-unknown/guest/${1//-/_}.wasm" --output "$2"
}

flags=$(path_flags)
build weir-example-mask target/guests/mask.wasm
compile weir-plain-mask
cp "$work/wasm/wasm32-unknown-unknown/guest/weir_plain_mask.wasm" target/guests/plain.wasm
[[ -n $mode ]] || exit 0

build weir-transforms "$work/standard.wasm"
cmp -s "$work/standard.wasm" transforms/standard.wasm && exit 0
[[ $mode == --update ]] ||
    fail "transforms/standard.wasm is not what its sources build; run make guests ARGS=--update and commit it"
cp "$work/standard.wasm" transforms/standard.wasm
