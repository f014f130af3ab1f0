# shellcheck shell=bash
# What builds and checks JavaScript and TypeScript guests.

# The template's package.json names the same versions of the first two; guest-sdk/js/check.sh compares them.
js_tools=(componentize-qjs@0.5.0 esbuild@0.28.2 typescript@7.1.2 @biomejs/biome@2.6.11 @types/node@20.19.43)

is_guest_node() {
    "$1" -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null
}

setup_js() {
    local prefix=${cache:?}/js-tools tool
    provide node is_guest_node "nodejs>=20" nodejs
    if [[ $(cat "$prefix/pinned" 2>/dev/null) != "${js_tools[*]}" ]]; then
        (
            PATH=$(prefix_of "$cache/bin/node")/bin:$PATH
            have npm || apt_install npm || fail "install npm and run this again"
            say "installing ${js_tools[*]} with npm"
            rm -rf "$prefix"
            mkdir -p "$prefix"
            npm install --prefix "$prefix" --save-exact --ignore-scripts --no-audit --no-fund --loglevel error \
                "${js_tools[@]}" >&2
        ) || fail "npm could not install ${js_tools[*]}"
        echo "${js_tools[*]}" >"$prefix/pinned"
    fi
    for tool in componentize-qjs esbuild tsc biome; do
        link "$prefix/node_modules/.bin/$tool" "bin/$tool"
    done
}
