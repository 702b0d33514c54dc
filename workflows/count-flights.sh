#!/bin/sh
# For a crontab that names this script: count-flights.sh INBOX RESULTS [flags] is `uavpipe batch INBOX --out RESULTS`.
# Set UAVPIPE to the program's path if it is not on PATH. Exits with 1 if any flight gave no result.
inbox=${1:?give the inbox} results=${2:?give the folder for results}
shift 2
"${UAVPIPE:-uavpipe}" batch "$inbox" --out "$results" "$@"
case $? in
0) ;;
3) ! grep -Eq '^("([^"]|"")*"|[^",]*),(failed|waiting),' "$results/flights.csv" ;; # skipped photos are no failure
*) exit 1 ;;
esac
