"""Telling what `--poses` names, and reading the solved cameras in it."""

import struct
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np

from uavpipe.errors import InputError
from uavpipe.survey.imported.colmap import find_models, is_model_file, read_colmap
from uavpipe.survey.imported.metashape import read_metashape
from uavpipe.survey.imported.opensfm import read_opensfm
from uavpipe.survey.imported.solution import Block

RECONSTRUCTIONS = ("opensfm/reconstruction.json", "reconstruction.json")
KINDS = "a COLMAP model, OpenDroneMap's reconstruction.json or geo.txt, or Metashape's camera XML"
OTHER_SUFFIXES = {".psx", ".psz", ".zip", ".db", ".bin", ".geojson", ".nvm", ".out", ".xlsx"}  # taken for poses
# What reading a file of the wrong structure raises. ValueError includes bad JSON and bad Unicode.
DAMAGE = (
    ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError, ParseError, struct.error,
)  # fmt: skip


def find_files(path: Path) -> list[Path]:
    """The file to read, or one for each of a COLMAP project's models."""
    if path.is_dir():
        for files in ([path / name for name in RECONSTRUCTIONS], find_models(path), [path / "geo.txt"]):
            if found := [file for file in files if file.is_file()]:
                return found if is_model_file(found[0]) else found[:1]
        raise InputError(f"{path}: no poses were found in this folder; give {KINDS}")
    if path.suffix.lower() == ".mrk":
        raise InputError(f"{path}: an MRK file needs no --poses; put it in the folder of its photos")
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder; check the path")
    if path.suffix.lower() in OTHER_SUFFIXES and not is_model_file(path):
        raise InputError(f"{path}: this kind of file is not read; give {KINDS}")
    return [path]


@np.errstate(over="raise", invalid="raise")  # as an ArithmeticError
def read_blocks(path: Path, files: list[Path]) -> list[Block] | None:
    """None for what can only be a geo.txt, which holds no solved cameras."""
    kind = "COLMAP model" if is_model_file(files[0]) else files[0].suffix.lower()
    try:
        if kind == "COLMAP model":
            blocks = read_colmap(files)
        elif kind == ".json":
            kind = "OpenSfM reconstruction"
            blocks = read_opensfm(files[0])
        elif kind == ".xml":
            kind = "Metashape camera export"
            blocks = read_metashape(files[0])
        else:
            return None
    except DAMAGE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())[:120]
        raise InputError(f"{path}: it is not a whole {kind} ({cause}); export or copy it again") from error
    if not blocks:
        raise InputError(f"{path}: it holds no solved camera; align the photos and export again")
    return blocks
