#!/bin/sh
# For a crontab that names this script: count-flights.sh INBOX RESULTS [flags] is `uavpipe batch INBOX --out RESULTS`.
# Set UAVPIPE to the program's path if it is not on PATH.
inbox=${1:?give the inbox} results=${2:?give the folder for results}
shift 2
exec "${UAVPIPE:-uavpipe}" batch "$inbox" --out "$results" "$@"
