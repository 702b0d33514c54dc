"""Users' zip files, which may unpack to a million times their size."""

from collections.abc import Iterable
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from uavpipe.errors import InputError


def check_members(path: Path, members: Iterable[ZipInfo], limit_mb: int, remedy: str) -> None:
    """Raises InputError unless these members of the archive are safe to unpack."""
    size_bytes = 0
    for member in members:
        # Python unpacks the other methods without regard to the size that a member states.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise InputError(f"{path}: packed by another method than the usual Deflate; {remedy}")
        size_bytes += member.file_size
    if size_bytes > limit_mb << 20:
        raise InputError(f"{path}: it unpacks to over the limit of {limit_mb:,} MB; {remedy}")


def read_member(archive: ZipFile, name: str) -> bytes:
    """`ZipFile.read` would first unpack a gigabyte of a member that understates its size."""
    with archive.open(name) as stream:
        return stream.read(archive.getinfo(name).file_size)
