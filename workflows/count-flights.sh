#!/usr/bin/env bash
# Counts each folder of INBOX as one flight, into RESULTS/<its name>. Photos counted before come from the cache.
#   count-flights.sh INBOX RESULTS [flags for uavpipe run]
# Set UAVPIPE to the program's path if it is not on PATH. Exits with 1 if any flight gave no result.
set -u
inbox=${1:?give the inbox} results=${2:?give the folder for results}
shift 2
status=0
for flight in "$inbox"/*/; do
    [ -d "$flight" ] || continue
    name=$(basename "$flight")
    echo "== $name"
    "${UAVPIPE:-uavpipe}" run "$flight" --out "$results/$name" "$@"
    case $? in 0 | 3) ;; *) status=1 ;; esac
done
exit $status
