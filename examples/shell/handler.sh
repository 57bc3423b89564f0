#!/bin/sh
# A command handler for canaryq: it appends each job to the file it is given.
#
#   CANARYQ_HANDLER_COMMAND='./handler.sh jobs.log' canaryq worker
#
# The job is one line of JSON on standard input. Exit 0 is done, 65 is dead, and
# anything else is retried. Standard error is kept as the job's log, and its end as the error.
set -eu
job=$(cat)
case $job in
*'"payload":{}}') echo "the job has no payload" >&2; exit 65 ;;
esac
printf '%s\n' "$job" >>"$1"
