"""Parsing users' XML, so that it can neither expand entities nor name other files."""

from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import DefusedXMLParser

from uavpipe.errors import InputError

MAX_TAGS = 10_000_000  # opening and closing ones; 30,000 trees with 30 columns have a quarter of this as KML
MAX_DEPTH = 64  # KML in many folders nests 20 deep. A search takes a time that grows with a power of the depth


class _Parser(DefusedXMLParser):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__(forbid_dtd=True)

    def defused_start_doctype_decl(self, name: str, system: str, public: str, declares: bool) -> None:
        """A bare DOCTYPE does nothing. Besides entities, a full one can give every element a long default attribute."""
        if declares:
            raise InputError(f"{self.path}: its DOCTYPE has declarations, which are not read; export it without them")


def parse_xml(path: Path, content: bytes | str) -> Element:
    """The root of that file's content. If it is not XML, raises ParseError, or for its encoding ValueError."""
    if (content.count("<") if isinstance(content, str) else content.count(b"<")) > MAX_TAGS:
        raise InputError(f"{path}: over the limit of {MAX_TAGS:,} XML tags; export it in parts")
    parser = _Parser(path)
    parser.feed(content)
    root: Element = parser.close()
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in parent]
    if level:
        raise InputError(f"{path}: its XML is nested deeper than the limit of {MAX_DEPTH}; export it again")
    return root
