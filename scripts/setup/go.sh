# shellcheck shell=bash
# What builds and checks Go guests.

# `go:wasmexport` came with 1.24.
is_guest_go() {
    [[ $("$1" version 2>/dev/null) =~ go1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 24))
}

setup_go() {
    provide go is_guest_go "go-nocgo>=1.24" golang-go
}
