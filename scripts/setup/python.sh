# shellcheck shell=bash
# What builds and checks Python guests.

python_tools=(componentize-py==0.25.1 mypy==2.5.0 ruff==0.17.8)

is_guest_python() {
    "$1" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

# pip_install NAME PACKAGE...: makes NAME, in the cache folder, an environment with these packages.
pip_install() {
    local prefix=${cache:?}/$1
    shift
    if ! is_guest_python "$prefix/bin/python" || [[ $(cat "$prefix/pinned" 2>/dev/null) != "$*" ]]; then
        if is_guest_python python3; then
            python3 -m venv --clear "$prefix"
        elif ! conda_install "$prefix" python=3.14 pip; then
            { apt_install python3-venv && is_guest_python python3 && python3 -m venv --clear "$prefix"; } ||
                fail "install Python 3.11 or later, with venv, and run this again"
        fi
        say "installing $* with pip"
        "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2 ||
            fail "pip could not install $*"
        echo "$*" >"$prefix/pinned"
    fi
}

setup_python() {
    local tool
    pip_install python-tools "${python_tools[@]}"
    for tool in "${python_tools[@]%%=*}"; do
        link "$cache/python-tools/bin/$tool" "bin/$tool"
    done
}
