# shellcheck shell=bash
# What builds and checks C guests.

can_build_c_guest() {
    have clang && have clang-tidy &&
        clang --target=wasm32-wasi -mexec-model=reactor -include stdlib.h -x c /dev/null -o "${cache:?}/empty.wasm" 2>/dev/null
}

# conda-forge has no C library for WASI.
setup_c() {
    can_build_c_guest && return
    apt_install clang clang-tidy lld wasi-libc libclang-rt-dev-wasm32 && can_build_c_guest && return
    fail "install clang, clang-tidy, lld, wasi-libc and clang's runtime for wasm32, and run this again"
}
