# shellcheck shell=sh
# Usage: janitor.sh FOLDER GROUP. When standard input closes, ends the process group and removes the folder.
trap '' HUP INT TERM
read -r _

# Killed outright, PostgreSQL would leave its shared memory behind.
lock=$1/data/postmaster.pid
if [ -f "$lock" ] && read -r postmaster <"$lock" && kill -s QUIT "$postmaster"; then
    tries=0
    while [ -f "$lock" ] && [ $((tries += 1)) -le 500 ]; do sleep 0.02; done
fi
kill -s KILL -- "-$2"

# A dying process may still add a file.
tries=0
until rm -rf "$1" || [ $((tries += 1)) -gt 50 ]; do sleep 0.1; done
