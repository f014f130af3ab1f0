# shellcheck shell=bash
# What builds and checks Python guests.

python_tools=(componentize-py==0.25.1 mypy==2.5.0 ruff==0.17.8)

is_guest_python() {
    "$1" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

setup_python() {
    local prefix=${cache:?}/python-tools tool
    if ! is_guest_python "$prefix/bin/python" || [[ $(cat "$prefix/pinned" 2>/dev/null) != "${python_tools[*]}" ]]; then
        if is_guest_python python3; then
            python3 -m venv --clear "$prefix"
        elif ! conda_install "$prefix" python=3.14 pip; then
            { apt_install python3-venv && is_guest_python python3 && python3 -m venv --clear "$prefix"; } ||
                fail "install Python 3.11 or later, with venv, and run this again"
        fi
        say "installing ${python_tools[*]} with pip"
        "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check "${python_tools[@]}" >&2 ||
            fail "pip could not install ${python_tools[*]}"
        echo "${python_tools[*]}" >"$prefix/pinned"
    fi
    for tool in "${python_tools[@]%%=*}"; do
        link "$prefix/bin/$tool" "bin/$tool"
    done
}
