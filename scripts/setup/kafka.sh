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

# Runs a broker once and saves the classes that it loads, which halves the time that every later one takes to start.
# Tests work without the archive, so a failure here, such as a taken port, is only reported.
archive_classes() (
    folder=$(cd "$cache/kafka" && pwd -P)
    [[ $folder/classes.jsa -nt $cache/bin/java ]] && exit
    say "preparing Kafka for quick starts"
    work=$(mktemp -d "$folder/training.XXXXXX")
    trap 'jobs -p | xargs kill -KILL 2>/dev/null || true; rm -rf "$work"' EXIT
    cd "$work" || exit
    port=$((10000 + RANDOM % 1999))
    cat >server.properties <<PROPERTIES
process.roles=broker,controller
node.id=1
log.dirs=data
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1))
controller.quorum.voters=1@127.0.0.1:$((port + 1))
PROPERTIES
    java=("$cache/bin/java" -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$folder/libs/*")
    "${java[@]}" kafka.tools.StorageTool format --cluster-id WeirClassArchive00000A --config server.properties >log 2>&1 ||
        fail "Kafka does not run: $(cat log)"
    "${java[@]}" -XX:ArchiveClassesAtExit=classes.jsa -Dlog4j2.level=INFO kafka.Kafka server.properties >log 2>&1 &
    deadline=$((SECONDS + 120))
    while kill -0 $! 2>/dev/null && ((SECONDS < deadline)); do
        if grep -q "Kafka Server started" log; then
            kill $!
            wait $! || true
            mv classes.jsa "$folder" && exit
        fi
        sleep 0.2
    done
    say "could not save Kafka's classes; brokers will start more slowly"
)

setup_kafka() {
    fetch_jars kafka
    archive_classes
}

setup_debezium() {
    setup_kafka
    fetch_jars debezium
}
