#!/usr/bin/env bash
# Runs Dask or uavpipe so that it talks only to those who hold the same key, and only encrypted.
#   with-tls.sh --new KEY       makes the key; copy that file to every machine
#   with-tls.sh KEY COMMAND...  runs the command with it
set -euo pipefail
if [ $# -lt 2 ]; then
    echo "usage: $0 --new KEY | $0 KEY COMMAND..." >&2
    exit 2
fi
if [ "$1" = --new ]; then
    pem=$(openssl req -x509 -newkey rsa:3072 -nodes -days 3650 -subj /CN=uavpipe -keyout /dev/stdout 2>/dev/null)
    umask 077
    set -o noclobber
    echo "$pem" >"$2"
    exit
fi
key=$(realpath -e -- "$1")
shift
# One key serves every role, since any member of a Dask cluster can run code on the others anyway.
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME=tls
for setting in CA_FILE {SCHEDULER,WORKER,CLIENT}__CERT; do
    export "DASK_DISTRIBUTED__COMM__TLS__$setting=$key"
done
# Dask's web pages ask for no key.
export DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES='[]' DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'
exec "$@"
