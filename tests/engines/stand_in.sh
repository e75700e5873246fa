#!/bin/bash
# Linked as sbatch, squeue and scancel: a Slurm of files, which starts each job at once unless there is a file `hold`.
# A test makes it misbehave with lines in the files before-COMMAND and after-COMMAND.
command=$(basename "$0") state=$(dirname "$0") arguments=$*
echo "$command $arguments" >>"$state/calls"
hook() { if [[ -e $state/$1-$command ]]; then . "$state/$1-$command"; fi; }

hook before
case $command in
    sbatch)
        for argument; do [[ $argument == --job-name=* ]] && name=${argument#*=}; done
        id=$$ job=$state/jobs/$$
        if [[ -e $state/hold ]]; then
            echo "$id|$name|PENDING|Priority" >"$job"
        else
            echo "$id|$name|RUNNING|None" >"$job"
            setsid bash -c '"$1" & echo $! >"$2.pid"; wait; rm "$2"' - "$argument" "$job" &>/dev/null &
        fi
        hook after
        echo "$id"
        ;;
    squeue) cat "$state"/jobs/*[0-9] 2>/dev/null ;;
    scancel)
        for id; do
            if [[ -e $state/jobs/$id.pid ]]; then kill "$(<"$state/jobs/$id.pid")"; else rm -f "$state/jobs/$id"; fi
        done
        ;;
esac
exit 0
