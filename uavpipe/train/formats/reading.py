"""Telling a label file's format from its content."""

import json
import re
from collections.abc import Container
from pathlib import Path
from xml.etree.ElementTree import ParseError

from uavpipe.errors import InputError
from uavpipe.markup import parse_xml
from uavpipe.train.formats.json_files import json_sheets
from uavpipe.train.formats.sheets import Sheet
from uavpipe.train.formats.xml_files import xml_sheets

MAX_FILE_MB = 256  # takes about 2 GB once parsed
LABEL_WORDS = re.compile(rb'<annotations?\b|"(?:shapes|annotations|categories|images)"')


def read_sheets(path: Path, photo_stems: Container[str]) -> list[Sheet]:
    """Those of an XML or JSON file. A broken file is an error if it looks like labels, or is named after a photo."""
    if path.stat().st_size > MAX_FILE_MB * 2**20:
        raise InputError(f"{path}: larger than {MAX_FILE_MB} MB; export the labels in parts, or move the file away")
    data, kind = path.read_bytes(), path.suffix[1:].upper()
    try:
        content = parse_xml(path, data.lstrip()) if kind == "XML" else json.loads(data)
    except (ParseError, ValueError, LookupError, RecursionError) as error:
        if path.stem.casefold() in photo_stems or LABEL_WORDS.search(data):
            raise InputError(f"{path}: not valid {kind} ({error}); export it again, or save it as UTF-8") from None
        return []
    try:
        return xml_sheets(content, path) if kind == "XML" else json_sheets(content, path)
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: the labels cannot be read ({cause}); mend the file, or export it again") from None
