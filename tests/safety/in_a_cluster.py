"""Starts a local cluster, and prints the addresses that its processes listen on. A worker then springs the trap."""

import json

import psutil

from uavpipe.pipeline.cluster import Cluster
from uavpipe.settings import DetectorSettings


def spring():
    """Straight at the C library. With no socket, and with names not to be resolved, these could reach nothing."""
    import ctypes
    import os
    import socket
    import struct

    libc, nowhere = ctypes.CDLL(None), struct.pack("H26x", socket.AF_INET)
    libc.connect(-1, nowhere, len(nowhere))
    libc.sendto(-1, b"", 0, 0, nowhere, len(nowhere))
    libc.getaddrinfo(b"no name", None, struct.pack("i44x", socket.AI_NUMERICHOST), ctypes.byref(ctypes.c_void_p()))
    return os.getpid()


with Cluster(DetectorSettings(workers=1, device="cpu")) as cluster:
    cluster.wait_for_workers(None)
    client = cluster.roster().client
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    hosts = [each.laddr.ip for process in processes for each in process.net_connections() if not each.raddr]
    [(address, pid)] = client.run(spring).items()
    print(json.dumps({"hosts": hosts, "address": address, "pid": pid}))
