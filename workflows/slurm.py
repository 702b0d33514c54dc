#!/usr/bin/env python3
"""Run a uavpipe command on workers that Slurm starts, and cancel them when it ends.

    python workflows/slurm.py --host login1 --jobs 4 --queue gpu --gpu batch /shared/flights --out /shared/results

Other users of a site can reach these ports, so all traffic is TLS, with a key made for this one command.
"""

import argparse
import math
import signal
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster
from distributed import Security

from uavpipe.cli import main as uavpipe

WORKER_THREADS = 4  # on processors; they share one copy of the model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=2, help="jobs to keep in the queue (default 2)")
    parser.add_argument("--cores", type=int, default=8, help="for each job (default 8)")
    parser.add_argument("--memory", default="16GB", help="for each job (default 16GB)")
    parser.add_argument("--walltime", default="04:00:00", help="a job that ends is replaced (default 04:00:00)")
    parser.add_argument("--gpu", action="store_true", help="ask for one card for each job")
    parser.add_argument("--queue", help="Slurm's partition")
    parser.add_argument("--account")
    parser.add_argument("--host", required=True, help="this machine's name or address, as the nodes reach it")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="a uavpipe command with its flags")
    given = parser.parse_args()
    if not given.command:
        parser.error("give a uavpipe command, such as: batch INBOX --out DIR")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` cancels the jobs too
    security = Security.temporary()
    keys = {"ca-file": security.tls_ca_file, "client.cert": security.tls_client_cert}
    keys["client.key"] = security.tls_client_key
    dask.config.set({f"distributed.comm.tls.{name}": key for name, key in keys.items()})
    with SLURMCluster(
        job_name="uavpipe",
        queue=given.queue,
        account=given.account,
        cores=given.cores,
        processes=1 if given.gpu else math.ceil(given.cores / WORKER_THREADS),
        memory=given.memory,
        walltime=given.walltime,
        job_extra_directives=["--gres=gpu:1"] if given.gpu else [],
        # docs/cluster.md gives the reasons for these two.
        job_script_prologue=["export MALLOC_TRIM_THRESHOLD_=268435456 MALLOC_MMAP_THRESHOLD_=33554432"],
        worker_extra_args=["--memory-limit", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        security=security,
        shared_temp_directory=str(Path.home()),  # the nodes read the key from here; only its owner can
        scheduler_options={"host": given.host, "dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        cluster.adapt(minimum_jobs=given.jobs, maximum_jobs=given.jobs)
        uavpipe([*given.command, "--scheduler", cluster.scheduler_address], "uavpipe")


if __name__ == "__main__":
    main()
