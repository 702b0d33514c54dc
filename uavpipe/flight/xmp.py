"""XMP as a flat table of text.

Drones write malformed XML often enough that an XML parser would lose whole packets. This scanner loses only the
broken tag, and knows no entities to expand.
"""

import re

MAX_XMP_BYTES = 1 << 20  # cameras write under 64 kB; what lies past this is not read
MAX_DEPTH = 16  # camera tags nest five deep
NAME = r"[\w.-]{1,64}:[\w.-]{1,64}"
ELEMENT = re.compile(rf"<(/?)({NAME})([^<>]*)>([^<]*)")
ATTRIBUTE = re.compile(rf"""\s({NAME})\s*=\s*(?:"([^"]*)"|'([^']*)')""")
# An editor may rename a prefix, so the namespace decides where it is known.
PREFIXES = {
    "http://www.dji.com/drone-dji/1.0": "drone-dji",
    "http://pix4d.com/camera/1.0": "Camera",
    "http://ns.sensefly.com/Camera/1.0": "Camera",
}


def parse_xmp(packet: bytes) -> dict[str, str]:
    """Values by `prefix:Name`, or `prefix:Name/Field` in a structure. A list is joined by commas."""
    values: dict[str, list[str]] = {}
    renamed: dict[str, str] = {}
    parents: list[str] = []

    def keep(names: list[str], value: str) -> None:
        path = [name.split(":") for name in names if not name.startswith(("rdf:", "x:", "xml:"))]
        if path and value.strip():
            key = renamed.get(path[0][0], path[0][0]) + ":" + "/".join(field for _, field in path)
            if key not in values or names[-1] == "rdf:li":
                values.setdefault(key, []).append(value.strip())

    for closes, name, inside, text in ELEMENT.findall(packet[:MAX_XMP_BYTES].decode(errors="replace")):
        if closes:
            while name in parents:
                if parents.pop() == name:
                    break
            continue
        attributes = [(key, double or single) for key, double, single in ATTRIBUTE.findall(inside)]
        for key, value in attributes:
            if key.startswith("xmlns:") and value.rstrip("/") in PREFIXES:
                renamed[key.removeprefix("xmlns:")] = PREFIXES[value.rstrip("/")]
        for key, value in attributes:
            if not key.startswith(("xmlns:", "rdf:", "x:", "xml:")):
                keep([*parents, name, key], value)
        if inside.endswith("/"):
            continue
        if text.strip():  # a value has no children, so a missing end tag does not swallow the next one
            keep([*parents, name], text)
        elif len(parents) < MAX_DEPTH:
            parents.append(name)
    return {key: ",".join(items) for key, items in values.items()}
