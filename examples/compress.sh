#!/bin/bash
# Compresses 3,000 logs, of which a few fail in three ways, and asks Jobyard why. It uses a home of its own.
set -euo pipefail

folder=$(mktemp -d)
export JOBYARD_HOME=$folder/home
trap 'jobyard server stop --force >/dev/null 2>&1; rm -rf "$folder"' EXIT
cd "$folder"

show() {
    printf '\n$ %s\n' "$1"
    eval "$1"
}

expect() {
    [[ $2 == "$3" ]] || { echo "The demo went wrong: $1 should be $3, but is $2." >&2; exit 1; }
}

mkdir logs
for number in {0001..3000}; do
    printf "sensor $number read %s\n" {1..200} >"logs/$number.log"
done
printf '%s\n' logs/*.log >logs.txt

# Since the list was made, 12 logs were deleted, 6 were compressed by someone else, and 3 became folders.
rm logs/{0100..2850..250}.log
gzip --keep logs/{0333..2833..500}.log
rm logs/{0777..2777..1000}.log
mkdir logs/{0777..2777..1000}.log

code=0
show 'jobyard run --name compress --each-line logs.txt -- gzip --keep {item}' || code=$?
expect "the exit code" $code 1

show 'jobyard status last'
expect "the number that succeeded" "$(jobyard tasks last --state succeeded --json | wc -l)" 2979
expect "the number that failed" "$(jobyard tasks last --state failed --json | wc -l)" 21
expect "the number of lines compressed" "$(zcat logs/*.gz | wc -l)" $(((2979 + 6) * 200))
expect "the number of problems found" "$(jobyard why last --json | grep -o '"cause":"exit"' | wc -l)" 3

show 'jobyard why last'
