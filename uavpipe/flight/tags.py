"""A photo's EXIF and XMP in one table, read so that a malformed value is only a missing one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

MAX_VALUE_CHARS = 512  # the longest value that is used, DewarpData, has about 150


@dataclass(frozen=True)
class Tags:
    """Text by name: `FocalLength` for EXIF, `drone-dji:RelativeAltitude` for XMP."""

    values: Mapping[str, str]

    def text(self, *names: str) -> str:
        """The first of the named tags that is not blank, or an empty string."""
        texts = (self.values.get(name, "")[:MAX_VALUE_CHARS].split("\0")[0].strip() for name in names)
        return next(filter(None, texts), "")

    def numbers(self, name: str) -> list[float]:
        """The finite numbers or fractions in a tag, after any `date;`. Empty if one of them is anything else."""
        words = self.text(name).rpartition(";")[2].replace(",", " ").split()
        try:
            fractions = (word.strip("()").partition("/") for word in words)
            numbers = [float(above) / float(below or 1) for above, _, below in fractions]
        except (ValueError, ZeroDivisionError):
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def number(self, *names: str, within: tuple[float, float]) -> float | None:
        """The first of the named tags that holds one number in the closed range."""
        for name in names:
            numbers = self.numbers(name)
            if len(numbers) == 1 and within[0] <= numbers[0] <= within[1]:
                return numbers[0]
        return None

    @property
    def make(self) -> str:
        return self.text("Make", "tiff:Make")

    @property
    def model(self) -> str:
        return self.text("Model", "tiff:Model")
