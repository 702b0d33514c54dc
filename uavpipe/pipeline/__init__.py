"""The stages in order, the cluster and the cache."""

from uavpipe.offline import keep_proj_offline

keep_proj_offline()  # every command, and every task on a worker, comes through this package
