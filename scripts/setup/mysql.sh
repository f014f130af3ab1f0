# shellcheck shell=bash
# MySQL as mysql-VERSION and MariaDB as mariadb in the cache folder. Each is a prefix with a server and its client.

# is_mysql PREFIX VERSION
is_mysql() {
    [[ -x $1/bin/mysql && $(PATH=$1/bin:$1/sbin mysqld --version 2>/dev/null) == *" Ver $2."* ]]
}

is_mariadb() {
    [[ -x $1/bin/mariadb && -x $1/bin/mariadb-install-db ]] && [[ -x $1/bin/mariadbd || -x $1/sbin/mariadbd ]]
}

setup_mysql() {
    local version=$1 found
    [[ $version =~ ^(8\.0|8\.4|9)$ ]] || fail "MySQL $version is not supported: choose 8.0, 8.4 or 9"
    local prefix=${cache:?}/mysql-$version
    is_mysql "$prefix" "$version" && return
    if found=$(prefix_of mysql) && is_mysql "$found" "$version"; then
        link "$found" "mysql-$version"
        return
    fi
    conda_install "$prefix" "mysql-server=$version" "mysql-client=$version" && return
    fail "put the server and client of MySQL $version on PATH, or install micromamba, and run this again" \
        "(WEIR_TEST_MYSQL chooses another version: 8.0, 8.4 or 9)"
}

link_installed_mariadb() {
    local found
    found=$(prefix_of mariadb) && is_mariadb "$found" && link "$found" mariadb
}

setup_mariadb() {
    is_mariadb "${cache:?}/mariadb" && return
    link_installed_mariadb && return
    # The core packages hold programs and no service. They conflict with a packaged MySQL, which must not be removed.
    apt_install --no-remove mariadb-server-core mariadb-client-core && link_installed_mariadb && return
    fail "put the server and client of MariaDB 10.5 or later on PATH, and run this again"
}
