"""Writing so that no failure, kill or power cut leaves half a file, a mix of two results, or lasting litter."""

from uavpipe.storage.files import (
    NO_ROOM,
    free_name,
    read_checked,
    replacing,
    set_aside,
    sync,
    write_checked,
)
from uavpipe.storage.folders import DRAFTS, LOCK, cache_folder, claiming, drafting, model_cache

__all__ = [
    "DRAFTS",
    "LOCK",
    "NO_ROOM",
    "cache_folder",
    "claiming",
    "drafting",
    "free_name",
    "model_cache",
    "read_checked",
    "replacing",
    "set_aside",
    "sync",
    "write_checked",
]
