#!/bin/bash
# Writes format-N.tar.gz: a small home that every later version must open. Run it once for each new format, as root,
# with a regular install of Jobyard in /tmp/jobyard. It borrows a host name, so that the home says nothing of this one.
set -euo pipefail
[[ $(hostname) == old ]] || exec unshare --uts bash -c 'hostname old; exec "$@"' bash "$0" "$@"
archive=$(realpath "$(dirname "$0")")/format-$1.tar.gz
export JOBYARD_HOME=/tmp/old-home
rm -rf $JOBYARD_HOME /tmp/old-copy
cd /
jobyard() { env -i PATH=/usr/bin:/bin JOBYARD_HOME=$JOBYARD_HOME /tmp/jobyard/bin/jobyard "$@"; }

jobyard queue add night --weight 2 --preemptible
printf 'sample,code\nS1,0\nS2,3\n' | jobyard run --name table --project p --each-row - --key sample -- \
    sh -c 'echo {sample}; echo oops >&2; exit {code}' || true
jobyard run --cache -- seq 20000 >/dev/null
jobyard submit --hold --queue night --array 1-3 -- echo '{task}'
jobyard submit --after 3 -- echo last
jobyard service add clock -- sleep 600
jobyard reservation add --cpus 0.5 --start 2099-01-01T00:00 --for 1h
jobyard backup /tmp/old-copy
jobyard server stop
tar --create --gzip --file "$archive" --directory /tmp/old-copy --owner 0 --group 0 .
rm -rf $JOBYARD_HOME /tmp/old-copy
