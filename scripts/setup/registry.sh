# shellcheck shell=bash
# An OCI registry, and the tools that bundles must work with.

# Debian's package starts a service, so it is only unpacked.
unpack_registry() {
    local folder=${cache:?}/registry
    apt_install ca-certificates || return 1
    rm -rf "$folder"
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq docker-registry >&2 && dpkg-deb --extract ./*.deb .) &&
        link "$folder/usr/bin/docker-registry" bin/docker-registry
}

setup_registry() {
    provide cosign is_executable "cosign=3" cosign
    provide oras is_executable oras oras
    is_executable "$cache/bin/docker-registry" && return
    if have docker-registry; then
        link "$(command -v docker-registry)" bin/docker-registry
    else
        unpack_registry || fail "install the CNCF Distribution registry as docker-registry, and run this again"
    fi
}
