# shellcheck shell=bash
# Apache Kafka and Debezium, as folders of jars that Maven resolves from the NAME.pom.xml files beside this one.

is_java_17() {
    [[ $("$1" -version 2>&1) =~ version\ \"([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

# fetch_jars NAME: fills NAME/ in the cache folder, unless it was filled from the same pom.
fetch_jars() {
    local pom=${here:?}/setup/$1.pom.xml folder=${cache:?}/$1 staging
    provide java is_java_17 openjdk=17 default-jre-headless
    cmp -s "$pom" "$folder/pom.xml" && return
    provide mvn is_executable maven maven

    say "fetching the jars of $1"
    staging=$(mktemp -d "$folder.XXXXXX")
    cp "$pom" "$staging/pom.xml"
    if ! PATH=$cache/bin:$PATH mvn --batch-mode --quiet --file "$staging/pom.xml" -Dmaven.repo.local="$cache/maven" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$staging/libs" >&2; then
        rm -rf "$staging"
        fail "Maven could not fetch the jars of $1: see its message above"
    fi
    rm -rf "$folder"
    mv "$staging" "$folder"
}

setup_kafka() {
    fetch_jars kafka
}

setup_debezium() {
    setup_kafka
    fetch_jars debezium
}
