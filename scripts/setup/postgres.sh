# shellcheck shell=bash
# PostgreSQL, as postgres-N/bin in the cache folder.

# is_postgres PREFIX VERSION
is_postgres() {
    [[ -x $1/bin/initdb && -x $1/bin/psql && -x $1/bin/pg_recvlogical ]] &&
        [[ $("$1/bin/postgres" --version 2>/dev/null) == "postgres (PostgreSQL) $2"[!0-9]* ]]
}

# link_installed_postgres VERSION: looks on PATH, and where Debian keeps its servers.
link_installed_postgres() {
    local prefix prefixes=("/usr/lib/postgresql/$1")
    have postgres && prefixes=("$(prefix_of postgres)" "${prefixes[@]}")
    for prefix in "${prefixes[@]}"; do
        if is_postgres "$prefix" "$1"; then
            link "$prefix" "postgres-$1"
            return
        fi
    done
    return 1
}

setup_postgres() {
    local version=$1
    [[ $version =~ ^1[4-8]$ ]] || fail "PostgreSQL $version is not supported: choose one of 14 to 18"
    local prefix=${cache:?}/postgres-$version
    is_postgres "$prefix" "$version" && return
    link_installed_postgres "$version" && return

    # PostgreSQL refuses to run as root, and the user that it runs as instead cannot enter root's home folder.
    if ((EUID == 0)); then
        prefix=/var/cache/weir/postgres-$version
    fi
    if is_postgres "$prefix" "$version" || (umask 022 && conda_install "$prefix" "postgresql=$version"); then
        link "$prefix" "postgres-$version"
        return
    fi
    apt_install "postgresql-$version" && link_installed_postgres "$version" && return
    fail "put the programs of PostgreSQL $version on PATH, or install micromamba, and run this again" \
        "(WEIR_TEST_POSTGRES=N chooses another version, from 14 to 18)"
}
